#include "daemon/runtime/task.h"

#include "daemon/runtime/runtime.h"

#define COMPANY_NS (500 * NS_PER_MS)

bool task_open(Task *task, Runtime *runtime, uint64_t owner, Error *error) {
    *task = (Task){.runtime = runtime, .owner = owner};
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
    task->lasting = task->repeatable = false;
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
    atomic_store_explicit(&task->seat->method, 0, memory_order_release);
}

void task_set_timeout(Task *task, uint32_t timeout_ms) {
    task->timeout_ms = timeout_ms;
    task->deadline = timeout_ms ? now_ns() + timeout_ms * NS_PER_MS : 0;
}

void task_hold_buffer(Task *task) {
    atomic_store_explicit(&task->seat->buffers, ++task->buffers, memory_order_relaxed);
}

bool task_check(Task *task, Error *error) {
    return ending_check(&task->runtime->ending, error) &&
           (!atomic_load(&task->cancelled) || fail(error, ERR_INTERRUPTED, "the client has left"));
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
