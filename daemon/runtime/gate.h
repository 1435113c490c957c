/*
 * The gate for quiet calls: driver calls that wait for every running kernel of the context and
 * stall all its threads meanwhile (module loads, new FFT plans, a kernel's first use, stack growth,
 * cuMemFree, cuMemHostUnregister). They are made only while nothing is in flight.
 */
#pragma once

#include "daemon/runtime/task.h"

typedef struct {
    atomic_bool held;
} Gate;

/*
 * Waits up to 100 ms for an idle moment, then holds new work until the context drains. The holder
 * may itself queue work and wait for it, and may enter again. Keep slow host work, such as a
 * compile, outside.
 */
bool gate_acquire(Task *task, Error *error);
/* Enters only if the context is idle now. */
bool gate_try_acquire(Task *task);
void gate_release(Task *task);
