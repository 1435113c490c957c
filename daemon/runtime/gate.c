#include "daemon/runtime/gate.h"

#include "daemon/runtime/runtime.h"
#include "daemon/runtime/wait.h"

#define PATIENCE_NS (5 * NS_PER_MS) /* for an idle moment, before work is held back */
#define HOLD_NS (25 * NS_PER_MS)

bool gate_is_blocked(Gate *gate) {
    pthread_mutex_lock(&gate->lock);
    if (fence_passed(gate->blocker))
        gate->blocker = (Fence){0};
    bool blocked = gate->blocker.stream != NULL;
    pthread_mutex_unlock(&gate->lock);
    return blocked;
}

static void gate_set_blocker(Gate *gate, Fence blocker) {
    pthread_mutex_lock(&gate->lock);
    gate->blocker = blocker;
    pthread_mutex_unlock(&gate->lock);
}

void gate_watch(Runtime *runtime) {
    Gate *gate = &runtime->gate;
    if (fence_passed(gate->suspect))
        gate->suspect = streams_find_busy(runtime, 0);
    else
        gate_set_blocker(gate, gate->suspect);
}

/* Holds new work back for at most `limit` ns, and keeps the gate if the context drains by then. */
static bool gate_hold(Task *task, uint64_t limit) {
    Runtime *runtime = task->runtime;
    Gate *gate = &runtime->gate;
    if (atomic_exchange(&gate->held, true))
        return false;
    Error ignored;
    Wait wait = {0};
    Fence busy = streams_find_busy(runtime, 0);
    if (busy.stream && limit)
        task_count(task, COUNTER_GATE_HOLDS);
    while (busy.stream && wait.elapsed < limit && wait_pause(task, &wait, "", &ignored))
        busy = streams_find_busy(runtime, 0);
    if (!busy.stream) {
        task->gate_depth++;
        return true;
    }
    if (limit && wait.elapsed >= limit)
        gate_set_blocker(gate, busy);
    atomic_store(&gate->held, false);
    return false;
}

bool gate_try_acquire(Task *task, bool hold) {
    task_flush(task);
    if (task->gate_depth) {
        task->gate_depth++;
        return true;
    }
    if (hold && !gate_is_blocked(&task->runtime->gate))
        return gate_hold(task, HOLD_NS);
    return streams_idle(task->runtime) && gate_hold(task, 0);
}

/* Each hold that fails doubles the next, so that kernels which always overlap starve nobody. */
static bool gate_wait(Task *task, bool movable, Error *error) {
    Runtime *runtime = task->runtime;
    uint64_t limit = HOLD_NS;
    for (Wait wait = {0}; !gate_try_acquire(task, false);) {
        bool own_work = task->owner && streams_find_busy(runtime, task->owner).stream;
        bool condemned = atomic_load(&runtime->condemned);
        if (own_work || atomic_load(&runtime->gate.held)) {
            /* Neither moving nor holding others back would help yet. */
        } else if (!gate_is_blocked(&runtime->gate)) {
            if (wait.elapsed > PATIENCE_NS && gate_hold(task, limit))
                return true;
            limit *= gate_is_blocked(&runtime->gate) ? 2 : 1;
        } else if (((movable && task->may_move) || condemned) && task_can_repeat(task)) {
            return task_fail_to_move(task, error);
        } else if (condemned) {
            return fail(error, ERR_INTERRUPTED, "it was stuck behind another client's kernel");
        }
        if (!wait_pause(task, &wait, "running kernels to finish", error))
            return false;
    }
    return true;
}

bool gate_acquire(Task *task, Error *error) {
    return gate_wait(task, true, error);
}

bool gate_acquire_here(Task *task, Error *error) {
    return gate_wait(task, false, error);
}

void gate_release(Task *task) {
    if (--task->gate_depth == 0)
        atomic_store(&task->runtime->gate.held, false);
}
