#include "daemon/runtime/gate.h"

#include "daemon/runtime/runtime.h"
#include "daemon/runtime/wait.h"

#define PATIENCE_NS (100 * NS_PER_MS)

bool gate_try_acquire(Task *task) {
    Runtime *runtime = task->runtime;
    task_flush(task);
    if (!task->gate_depth) {
        if (!streams_idle(runtime) || atomic_exchange(&runtime->gate.held, true))
            return false;
        if (!streams_idle(runtime)) {
            atomic_store(&runtime->gate.held, false);
            return false;
        }
    }
    task->gate_depth++;
    return true;
}

static bool gate_drain(Task *task, Error *error) {
    Runtime *runtime = task->runtime;
    task_count(task, COUNTER_GATE_HOLDS);
    for (Wait wait = {0}; !streams_idle(runtime);) {
        if (!wait_pause(task, &wait, "running kernels to finish", error)) {
            atomic_store(&runtime->gate.held, false);
            return false;
        }
    }
    task->gate_depth++;
    return true;
}

bool gate_acquire(Task *task, Error *error) {
    Runtime *runtime = task->runtime;
    for (Wait wait = {0}; !gate_try_acquire(task);) {
        if (wait.elapsed > PATIENCE_NS && !atomic_exchange(&runtime->gate.held, true))
            return gate_drain(task, error);
        if (!wait_pause(task, &wait, "running kernels to finish", error))
            return false;
    }
    return true;
}

void gate_release(Task *task) {
    Runtime *runtime = task->runtime;
    if (--task->gate_depth == 0)
        atomic_store(&runtime->gate.held, false);
}
