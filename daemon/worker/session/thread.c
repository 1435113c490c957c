#include "daemon/worker/session/thread.h"

#include <poll.h>
#include <pthread.h>
#include <sched.h>
#include <sys/socket.h>

#include "daemon/runtime/poller.h"
#include "daemon/worker/objects/stream.h"
#include "daemon/worker/session/dispatch.h"
#include "daemon/worker/session/greeting.h"
#include "daemon/worker/session/move.h"
#include "daemon/worker/session/reply.h"
#include "daemon/worker/session/roster.h"

#define POLL_NS (100 * NS_PER_US)
/* After a short gap another is likely: a real-time loop, or the chunks of a large transfer. */
#define PACED_POLL_NS (2 * NS_PER_MS)
#define THREAD_STACK_SIZE (4 * MIB)
enum { REAP_INTERVAL_MS = 50, ORDERS_INTERVAL_MS = 2 };

static void client_announce_polling(Client *client, bool polling) {
    RingMemory *ring = client->link.memory;
    RingPolling word = !polling                             ? RING_ASLEEP
                       : poller_should_yield(&client->task) ? RING_YIELDING
                                                            : RING_POLLING;
    if (ring && atomic_load_explicit(&ring->polling, memory_order_relaxed) != word)
        atomic_store(&ring->polling, word);
}

/* Does what is due while no message waits, and says how long the thread may sleep. */
static Course client_rest(Client *client, int *sleep_ms) {
    Course course = COURSE_STAY;
    if (client_has_orders(client)) {
        atomic_store(&client->busy, true);
        course = client_attend(client, (Str){0}, false);
        if (course == COURSE_STAY && client_is_ending(client))
            client_end(client, NULL, false);
        atomic_store(&client->busy, false);
    }
    if (course != COURSE_STAY)
        return course;
    objects_reap(client);
    task_flush(&client->task);
    *sleep_ms = client_has_orders(client) && !client->stranded ? ORDERS_INTERVAL_MS
                : list_is_empty(&client->objects.freed)        ? -1
                                                               : REAP_INTERVAL_MS;
    return course;
}

/*
 * While the driver limits the rate of launches, more threads would only take cores from those that
 * poll. So a contended client without a permit is not served until its turn.
 */
static bool client_may_poll(Client *client, uint64_t now) {
    Task *task = &client->task;
    if (poller_acquire(task, now) || !pace_is_contended(&task->pace, now))
        return task->polling;
    client_announce_polling(client, false);
    bool permitted = poller_await(task, now);
    pace_skip(&task->pace, now_ns() - now);
    return permitted;
}

/* Polls for the next message for a moment, if this thread may, and then sleeps. */
static Course client_receive(Client *client, LinkStatus *status, Str *frame, Error *error) {
    uint64_t patience = client->paced ? PACED_POLL_NS : POLL_NS;
    uint64_t since = 0;
    uint64_t now = 0;
    while ((*status = link_receive(&client->link, frame, error)) == LINK_EMPTY) {
        client_flush(client);
        task_flush(&client->task);
        now = now_ns();
        since = since ? since : now;
        bool permitted = now - since < patience && client_may_poll(client, now);
        client_announce_polling(client, permitted);
        if (permitted) {
            /* A socket's wake-ups tend to put both ends on one core. */
            if (client->link.memory)
                poller_pause(&client->task);
            else
                sched_yield();
            continue;
        }
        poller_release(&client->task);
        int sleep_ms = -1;
        Course course = client_rest(client, &sleep_ms);
        if (course != COURSE_STAY)
            return course;
        link_sleep(&client->link, sleep_ms);
        now = now_ns();
    }
    if (since)
        client->paced = now - since < PACED_POLL_NS;
    return COURSE_STAY;
}

static Course client_loop(Client *client) {
    /* Once a descriptor has been received the client cannot move, so this comes first. */
    int sleep_ms = 0;
    Course course = client->first_frame ? COURSE_STAY : client_rest(client, &sleep_ms);
    if (client->first_frame)
        course = client_serve(client, (Str){client->first_frame, client->first_frame_size}, false);
    free(client->first_frame);
    client->first_frame = NULL;
    Error error = {0};
    while (course == COURSE_STAY) {
        LinkStatus status;
        Str frame;
        if ((course = client_receive(client, &status, &frame, &error)) != COURSE_STAY)
            break;
        if (status == LINK_REFUSED)
            client_refuse(client, 0, &error);
        course = status == LINK_OK || status == LINK_DROPPED
                     ? client_serve(client, frame, status == LINK_DROPPED)
                     : COURSE_CLOSE;
    }
    return course;
}

static void client_tell(const Client *client, PacketType type) {
    uplink_send(&(Packet){.type = type, .client = client->id}, -1);
}

/* With `keep`, the state and the memory stay as they are, for another worker. */
static void client_free(Client *client, bool keep) {
    batcher_free(client->batcher);
    client->batcher = NULL;
    client->task.winding_up = true;
    Error ignored;
    stream_wait(client->stream, &ignored);
    stream_wait(client->side_stream, &ignored);
    objects_release(client, keep);
    client_drop_clock(client);
    stream_release(client->stream);
    stream_release(client->side_stream);
    poller_release(&client->task);
    roster_remove(client);
    task_close(&client->task);
    listener_remove(&client->listener);
    state_close(&client->state);
    link_close(&client->link);
    fd_close(&client->ring_fd);
    charge_refund(&client->input_charge);
    charge_refund(&client->reply_charge);
    document_free(&client->document);
    pack_free(&client->reply);
    error_clear(&client->deferred);
    free(client->first_frame);
    free(client->parameters);
    free(client);
}

static void client_leave(Client *client) {
    client_flush(client);
    task_flush(&client->task);
    poller_release(&client->task);
    link_flush(&client->link);
    shutdown(client->link.socket, SHUT_RDWR);
    client_tell(client, PACKET_LEAVING);
    if (!client_wind_up(client))
        roster_park(client);
    client_collect_output(client);
    Packet left = {.type = PACKET_LEFT, .client = client->id};
    client_free(client, false);
    uplink_send(&left, -1);
}

static void client_turn_away(uint64_t id, const Error *error) {
    Packet refusal = {.type = PACKET_REFUSE, .client = id};
    packet_set_error(&refusal, error);
    uplink_send(&refusal, -1);
}

/* A spare may still be warming, in memory that is the operator's; see warmup.c. */
static void worker_await_handover(Worker *worker) {
    if (atomic_load(&worker->handed_over))
        return;
    pthread_mutex_lock(&worker->warmup_lock);
    atomic_store(&worker->handed_over, true);
    pthread_mutex_unlock(&worker->warmup_lock);
}

static void *client_main(void *argument) {
    Client *client = argument;
    device_attach_thread(task_device(&client->task));
    worker_await_handover(client->worker);
    Error error = {0};
    if (client->adoption.moved ? client_move_in(client, &error) : client_greet(client, &error)) {
        atomic_store(&client->busy, false);
        if (!client->adoption.moved && !client_is_isolated(client))
            client_shun_congestion(client);
        if (client_loop(client) == COURSE_MOVED)
            client_free(client, true);
        else
            client_leave(client);
        return NULL;
    }
    /* If the worker is ending, the supervisor finds the client another. */
    if (ending_cause(&client->worker->runtime.ending))
        roster_park(client);
    uint64_t id = client->id;
    client_free(client, true);
    client_turn_away(id, &error);
    return NULL;
}

static bool client_spawn(Client *client, Error *error) {
    pthread_attr_t attributes;
    pthread_t thread;
    pthread_attr_init(&attributes);
    pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
    pthread_attr_setstacksize(&attributes, THREAD_STACK_SIZE);
    int result = pthread_create(&thread, &attributes, client_main, client);
    pthread_attr_destroy(&attributes);
    return !result || fail(error, ERR_LIMIT, "cannot start a thread: %s", strerror(result));
}

static bool client_has_left(const Task *task) {
    const Client *client = CONTAINER_OF(task, Client, task);
    return poll(&(struct pollfd){.fd = client->link.socket}, 1, 0) > 0;
}

static bool client_admit_input(Link *link, size_t capacity) {
    Client *client = CONTAINER_OF(link, Client, link);
    return charge_host(&client->task, &client->input_charge, capacity, &(Error){0});
}

void client_start(Worker *worker, const Packet *adoption, int socket) {
    Error error = {0};
    Client *client = socket >= 0 ? malloc(sizeof *client) : NULL;
    if (!client) {
        error_set(&error, ERR_LIMIT, "the worker is out of file descriptors or memory");
        fd_close(&socket);
        client_turn_away(adoption->client, &error);
        return;
    }
    *client = (Client){.worker = worker,
                       .id = adoption->client,
                       .adoption = adoption->adoption,
                       .state.fd = -1,
                       .busy = true,
                       .ring_fd = -1,
                       .request_fd = -1,
                       .reply_fd = -1};
    link_open(&client->link, socket);
    client->link.admit = client_admit_input;
    client->link.sleep_mask = &worker->sleep_mask;
    objects_init(&client->objects);
    heap_init(&client->heap, &client->task);
    pool_init(&client->pool, &client->task);
    listener_add(&worker->output, &client->listener);
    bool seated = task_open(&client->task, &worker->runtime, client->id, &error);
    client->task.owner_has_left = client_has_left;
    roster_add(client);
    if (!seated || !client_spawn(client, &error)) {
        client_free(client, true);
        client_turn_away(adoption->client, &error);
    }
}
