#include "daemon/worker/session/orders.h"

#include <stdio.h>

#include "daemon/runtime/wait.h"
#include "daemon/worker/objects/stream.h"
#include "daemon/worker/session/ledger.h"
#include "daemon/worker/session/move.h"
#include "daemon/worker/session/reply.h"
#include "daemon/worker/session/roster.h"

/* The time in which cancelled work may finish by itself. A search's own launches are sure to. */
#define CANCEL_GRACE_NS (100 * NS_PER_MS)
#define SEARCH_GRACE_NS (2 * NS_PER_S)
#define DRAIN_WAIT_NS (50 * NS_PER_MS)

static bool client_must_leave(const Client *client) {
    return atomic_load_explicit(&client->worker->runtime.condemned, memory_order_relaxed) ||
           atomic_load_explicit(&client->worker->evacuating, memory_order_relaxed);
}

bool client_has_orders(const Client *client) {
    return client_must_leave(client) || client->task.cancelled || client->task.abandoned_at ||
           atomic_load_explicit(&client->task.cancel_up_to, memory_order_relaxed) ||
           atomic_load_explicit(&client->wish, memory_order_relaxed);
}

/* Waits for the client's work for at most `limit` ns, and says whether it has drained. */
static bool client_drain(Client *client, uint64_t limit) {
    Error ignored;
    task_flush(&client->task);
    for (Wait wait = {0}; client_is_working(client);)
        if (wait.elapsed >= limit || !wait_pause(&client->task, &wait, "", &ignored))
            return false;
    return true;
}

static uint64_t client_grace(const Client *client) {
    return atomic_load(&client->task.seat->total) ? SEARCH_GRACE_NS : CANCEL_GRACE_NS;
}

static void client_condemn(Client *client, const char *reason) {
    Fence busy = streams_find_busy(&client->worker->runtime, client->id);
    if (!busy.stream || client_is_ending(client))
        return;
    Packet packet = {.type = PACKET_CONDEMNED,
                     .end = {.kind = END_CANCELLED, .client = client->id}};
    stream_copy_names(busy.stream, packet.end.kernels);
    snprintf(packet.end.reason, sizeof packet.end.reason, "%s", reason);
    uplink_send(&packet, -1);
    roster_condemn(client->worker, &packet.end);
}

void client_stop_work(Client *client) {
    Task *task = &client->task;
    batcher_drop(client->batcher);
    task->winding_up = true;
    if (!client_drain(client, client_grace(client)))
        client_condemn(client, "the work was cancelled");
    task->winding_up = task->cancelled = false;
}

/* Stopping the work would cost an anchored neighbour its globals, so then its deadline decides. */
bool client_wind_up(Client *client) {
    Task *task = &client->task;
    uint64_t left_at = task->abandoned_at ? task->abandoned_at : now_ns();
    task->winding_up = true;
    atomic_store(&task->seat->detached, task->visible_buffers > 0);
    while (!client_drain(client, CANCEL_GRACE_NS / 4) && !client_is_ending(client)) {
        if (task_is_cancelled(task))
            client_condemn(client, "the work was cancelled");
        else if (!task->visible_buffers && now_ns() > left_at + client_grace(client) &&
                 !roster_has_anchored(client))
            client_condemn(client, "its client has left");
    }
    return !client_is_ending(client);
}

/* A client that cannot leave a condemned worker resumes once that has ended. */
static void client_park_if_condemned(Client *client) {
    if (!atomic_load(&client->worker->runtime.condemned) || client_is_ending(client))
        return;
    link_flush(&client->link);
    roster_park(client);
}

/* A message that came with a descriptor is served first, since that cannot move. */
static Course client_evacuate(Client *client, Str frame) {
    if (client->request_fd >= 0 || !link_can_snapshot(&client->link))
        return COURSE_STAY;
    if (!client->stranded && client_can_move(client) &&
        client_move_out(client, MOVE_EVACUATE, frame))
        return COURSE_MOVED;
    client->stranded = true;
    client_park_if_condemned(client);
    return COURSE_STAY;
}

/*
 * A client that keeps adding work never drains by itself, yet its kernels may be waiting for its
 * next message. So waiting and serving take turns, each twice as long as the last.
 */
static bool client_drain_in_turns(Client *client) {
    if (now_ns() < client->drain_due)
        return false;
    client_flush(client);
    client->drain_wait = max_u64(2 * client->drain_wait, DRAIN_WAIT_NS);
    if (client_drain(client, client->drain_wait))
        return true;
    client->drain_due = now_ns() + client->drain_wait;
    return false;
}

static bool client_is_idle(Client *client) {
    return batcher_is_empty(client->batcher) && !client_is_working(client);
}

Course client_attend(Client *client, Str frame, bool adds_work) {
    Task *task = &client->task;
    if (task_is_abandoned(task, now_ns()) && !task->visible_buffers)
        return COURSE_CLOSE;
    if (task_is_cancelled(task)) {
        if (!client->deferred.code)
            client_defer(client, str_from("launch"),
                         &(Error){ERR_CANCELLED, .message = "the work was cancelled"});
        client_stop_work(client);
        ledger_settle(client);
    }
    if (client_is_ending(client) || task->abandoned_at)
        return COURSE_STAY;
    if (client_must_leave(client)) {
        bool idle = client_is_idle(client) || (adds_work && client_drain_in_turns(client));
        return idle ? client_evacuate(client, frame) : COURSE_STAY;
    }
    if (!atomic_load(&client->wish) || client->request_fd >= 0 || !client_is_idle(client))
        return COURSE_STAY;
    MoveReason reason =
        atomic_exchange(&client->wish, WISH_NONE) == WISH_GATHER ? MOVE_GATHER : MOVE_BLOCKED;
    return client_can_move(client) && client_move_out(client, reason, frame) ? COURSE_MOVED
                                                                             : COURSE_STAY;
}

Course client_move_on(Client *client, Str frame) {
    client->hops++;
    if (!client_drain(client, UINT64_MAX))
        return COURSE_STAY;
    if (client_must_leave(client)) {
        Course course = client_evacuate(client, frame);
        /* Here the request would only fail in the same way again. */
        if (course == COURSE_STAY)
            client_park_if_condemned(client);
        client->hops = HOPS_MAX;
        return course;
    }
    if (client_can_move(client) && client_move_out(client, MOVE_BLOCKED, frame))
        return COURSE_MOVED;
    client->hops = HOPS_MAX;
    return COURSE_STAY;
}
