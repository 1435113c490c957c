#include "daemon/runtime/task.h"

#include "daemon/runtime/runtime.h"

#define COMPANY_NS (500 * NS_PER_MS)
#define LOOK_INTERVAL_NS (25 * NS_PER_MS)

bool task_open(Task *task, Runtime *runtime, uint64_t owner, Error *error) {
    *task = (Task){.runtime = runtime, .owner = owner, .next_look = now_ns() + LOOK_INTERVAL_NS};
    if (!owner)
        return true;
    Board *board = runtime->device.board;
    uint32_t count = board_seat_count(board);
    uint32_t at = 0;
    while (at < count && atomic_load(&board->seats[at].client))
        at++;
    if (at == BOARD_SEATS)
        return fail(error, ERR_LIMIT, "this worker already has %d clients", BOARD_SEATS);
    task->seat = &board->seats[at];
    atomic_store(&task->seat->client, owner);
    atomic_store(&board->seat_count, (uint32_t)max_u64(count, at + 1));
    return true;
}

void task_close(Task *task) {
    Seat *seat = task->seat;
    if (!seat)
        return;
    task_end(task);
    atomic_store(&seat->task, 0);
    atomic_store(&seat->queued_ns, 0);
    atomic_store(&seat->detached, false);
    atomic_store(&seat->client, 0);
    task->seat = NULL;
}

void task_begin(Task *task, Method method, uint64_t now) {
    task->id++;
    task->started = now;
    task->buffers = 0;
    task->lasting = task->repeatable = task->has_effects = task->wants_move = false;
    Seat *seat = task->seat;
    atomic_store_explicit(&seat->task, task->id, memory_order_relaxed);
    atomic_store_explicit(&seat->since_ns, now, memory_order_relaxed);
    atomic_store_explicit(&seat->done, 0, memory_order_relaxed);
    atomic_store_explicit(&seat->total, 0, memory_order_relaxed);
    atomic_store_explicit(&seat->buffers, 0, memory_order_relaxed);
    atomic_store_explicit(&seat->method, method + 1, memory_order_release);
}

void task_end(Task *task) {
    task_set_timeout(task, 0);
    task->may_move = false;
    atomic_store_explicit(&task->seat->method, 0, memory_order_release);
}

void task_set_timeout(Task *task, uint32_t timeout_ms) {
    task->timeout_ms = timeout_ms;
    task->deadline = timeout_ms ? now_ns() + timeout_ms * NS_PER_MS : 0;
}

void task_hold_buffer(Task *task) {
    atomic_store_explicit(&task->seat->buffers, ++task->buffers, memory_order_relaxed);
}

bool task_can_repeat(const Task *task) {
    return task->repeatable || !task->has_effects;
}

bool task_fail_to_move(Task *task, Error *error) {
    task->wants_move = true;
    return fail(error, ERR_INTERRUPTED, "another client's kernel is in the way");
}

bool task_is_abandoned(Task *task, uint64_t now) {
    if (!task->abandoned_at && task->owner_has_left && now >= task->next_look) {
        task->next_look = now + LOOK_INTERVAL_NS;
        task->abandoned_at = task->owner_has_left(task) ? now : 0;
        if (task->abandoned_at && task->visible_buffers)
            atomic_store(&task->seat->detached, true);
    }
    return task->abandoned_at && now > task->abandoned_at + ABANDONED_GRACE_NS;
}

/* Whether one of the owner's streams is at work that a request up to this id has queued. */
static bool task_has_work_up_to(const Task *task, uint64_t id) {
    const Board *board = task->runtime->device.board;
    for (uint32_t i = 0, count = board_lane_count(board); i < count; i++) {
        const Lane *lane = &board->lanes[i];
        const Batch *head = &lane->batches[(atomic_load(&lane->completed) + 1) % LANE_BATCHES];
        if (atomic_load(&lane->client) == task->owner && lane_is_busy(lane) &&
            atomic_load(&head->task) <= id)
            return true;
    }
    return false;
}

/* A cancel that comes after its work has finished must not hit the next request. */
bool task_is_cancelled(Task *task) {
    if (atomic_load_explicit(&task->cancel_up_to, memory_order_relaxed)) {
        uint64_t id = atomic_exchange(&task->cancel_up_to, 0);
        task->cancelled |=
            (atomic_load(&task->seat->method) && task->id <= id) || task_has_work_up_to(task, id);
    }
    return task->cancelled;
}

bool task_check(Task *task, uint64_t now, Error *error) {
    if (!ending_check(&task->runtime->ending, error))
        return false;
    if (atomic_load(&task->doomed))
        return fail(error, ERR_INTERRUPTED, "the worker is ending");
    if (task->winding_up)
        return true;
    if (task_is_abandoned(task, now) && !task->visible_buffers)
        return fail(error, ERR_CANCELLED, "the client has left");
    return !task_is_cancelled(task) || fail(error, ERR_CANCELLED, "the work was cancelled");
}

bool task_has_company(const Task *task) {
    const Board *board = task->runtime->device.board;
    uint64_t now = now_ns();
    for (uint32_t i = 0, count = board_seat_count(board); i < count; i++) {
        const Seat *seat = &board->seats[i];
        if (seat != task->seat &&
            atomic_load_explicit(&seat->queued_ns, memory_order_relaxed) + COMPANY_NS > now)
            return true;
    }
    return false;
}

const Device *task_device(const Task *task) {
    return &task->runtime->device;
}

void task_count(const Task *task, Counter counter) {
    atomic_fetch_add_explicit(&task->runtime->device.board->tally.counters[counter], 1,
                              memory_order_relaxed);
}
