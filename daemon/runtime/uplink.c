#include "daemon/runtime/uplink.h"

#include <poll.h>
#include <sched.h>

#include "daemon/runtime/poller.h"
#include "daemon/runtime/runtime.h"

#define POLL_NS (300 * NS_PER_US)
#define CHECK_INTERVAL_NS (25 * NS_PER_MS)

typedef struct {
    List link;
    uint32_t number;
    Packet *answer;
    int fd;
    atomic_bool answered;
    pthread_cond_t wake;
} Call;

void uplink_send(const Packet *packet, int fd) {
    while (channel_send(WORKER_CHANNEL_FD, packet, fd) == CHANNEL_AGAIN)
        poll(&(struct pollfd){WORKER_CHANNEL_FD, POLLOUT, 0}, 1, -1);
}

/* Only a build is given up early. Any other call changes what the worker holds. */
static bool call_is_wanted(Task *task, const Packet *request, Error *error) {
    if (request->type != PACKET_BUILD)
        return ending_check(&task->runtime->ending, error);
    uint64_t now = now_ns();
    if (task_is_abandoned(task, now) && !task->lasting)
        return fail(error, ERR_CANCELLED, "the client has left");
    return task_check(task, now, error);
}

bool uplink_call(Task *task, Packet *packet, int fd, int *answer_fd, Error *error) {
    Uplink *uplink = &task->runtime->uplink;
    task_flush(task);
    Packet request = *packet;
    Call call = {.answer = packet, .fd = -1, .wake = PTHREAD_COND_INITIALIZER};
    pthread_mutex_lock(&uplink->lock);
    uplink->last_number = uplink->last_number % UINT32_MAX + 1;
    request.call = call.number = uplink->last_number;
    list_append(&uplink->calls, &call.link);
    pthread_mutex_unlock(&uplink->lock);

    uplink_send(&request, fd);
    /* Most answers come sooner than a sleeping thread wakes. */
    for (uint64_t start = now_ns(), now = start;
         !call.answered && now - start < POLL_NS && poller_acquire(task, now); now = now_ns())
        sched_yield();
    if (!call.answered)
        poller_release(task);

    pthread_mutex_lock(&uplink->lock);
    while (!call.answered && call_is_wanted(task, &request, error)) {
        struct timespec until = timespec_from(now_ns() + CHECK_INTERVAL_NS);
        pthread_cond_clockwait(&call.wake, &uplink->lock, CLOCK_MONOTONIC, &until);
    }
    list_remove(&call.link);
    pthread_mutex_unlock(&uplink->lock);
    pthread_cond_destroy(&call.wake);
    if (!call.answered && request.type == PACKET_BUILD)
        uplink_send(&(Packet){.type = PACKET_ABANDON, .size = call.number}, -1);

    if (answer_fd)
        *answer_fd = fd_take(&call.fd);
    fd_close(&call.fd);
    if (!call.answered || !packet_check(packet, error))
        return false;
    return !answer_fd || *answer_fd >= 0 ||
           fail(error, ERR_LIMIT, "the worker is out of file descriptors");
}

void uplink_deliver(Uplink *uplink, const Packet *answer, int fd) {
    pthread_mutex_lock(&uplink->lock);
    list_for_each(Call, call, &uplink->calls, link) {
        if (call->number != answer->call)
            continue;
        *call->answer = *answer;
        call->fd = fd_take(&fd);
        call->answered = true;
        pthread_cond_signal(&call->wake);
        break;
    }
    pthread_mutex_unlock(&uplink->lock);
    fd_close(&fd);
}

void uplink_abandon(Uplink *uplink) {
    pthread_mutex_lock(&uplink->lock);
    list_for_each(Call, call, &uplink->calls, link)
        pthread_cond_signal(&call->wake);
    pthread_mutex_unlock(&uplink->lock);
}
