/*
 * The gate for quiet calls: driver calls that wait for every running kernel of the context and
 * stall all its threads meanwhile (module loads, new FFT plans, a kernel's first use, stack growth,
 * growth of the graph pools, cuMemFree, cuMemHostUnregister). They are made only while nothing is
 * in flight.
 *
 * A task that finds no idle moment holds new work back so that the context drains, but only
 * briefly. If a kernel outlasts that, it is remembered as the blocker, and nobody holds work back
 * again until it has finished.
 */
#pragma once

#include "daemon/runtime/stream.h"

typedef struct {
    atomic_bool held;
    pthread_mutex_t lock; /* guards `blocker` */
    Fence blocker;
    Fence suspect; /* the batch that was running at the last gate_watch */
} Gate;

/*
 * Waits until the context is idle. Behind a blocker, a task that can move fails instead; see
 * Task.wants_move. The holder may itself queue work and wait for it, and may acquire the gate
 * again. Keep slow host work, such as a compile, outside.
 */
bool gate_acquire(Task *task, Error *error);
/* The same for a call that only this worker can make, such as a release. It never moves. */
bool gate_acquire_here(Task *task, Error *error);
/* Succeeds only if the context is idle now, or with `hold` if it drains soon. */
bool gate_try_acquire(Task *task, bool hold);
void gate_release(Task *task);

/* One thread calls this regularly. A batch that runs from one call to the next is a blocker. */
void gate_watch(Runtime *runtime);
/* Whether the blocker is still running. */
bool gate_is_blocked(Gate *gate);
