#include "daemon/runtime/gate.h"

#include "daemon/runtime/stream.h"
#include "daemon/runtime/wait.h"

#define PATIENCE_NS (100 * NS_PER_MS)

static atomic_bool held;
static _Thread_local unsigned depth;

bool gate_is_held(void) {
    return atomic_load(&held) && !depth;
}

bool gate_wait_open(Error *error) {
    for (Wait wait = {0}; gate_is_held();)
        if (!wait_pause(&wait, "another client's module or plan to load", error))
            return false;
    return true;
}

bool gate_try_enter(void) {
    stream_flush();
    if (!depth) {
        if (!streams_idle() || atomic_exchange(&held, true))
            return false;
        if (!streams_idle()) {
            atomic_store(&held, false);
            return false;
        }
    }
    depth++;
    return true;
}

static bool gate_drain(Error *error) {
    device_count(COUNTER_GATE_HOLDS);
    for (Wait wait = {0}; !streams_idle();) {
        if (!wait_pause(&wait, "running kernels to finish", error)) {
            atomic_store(&held, false);
            return false;
        }
    }
    depth++;
    return true;
}

bool gate_enter(Error *error) {
    for (Wait wait = {0}; !gate_try_enter();) {
        if (wait.elapsed > PATIENCE_NS && !atomic_exchange(&held, true))
            return gate_drain(error);
        if (!wait_pause(&wait, "running kernels to finish", error))
            return false;
    }
    return true;
}

void gate_leave(void) {
    if (--depth == 0)
        atomic_store(&held, false);
}
