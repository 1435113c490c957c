/*
 * The gate for quiet calls: driver calls that wait for every running kernel of the context and
 * stall all its threads meanwhile (module loads, new FFT plans, a kernel's first use, stack growth,
 * cuMemFree, cuMemHostUnregister). They are made only while nothing is in flight.
 */
#pragma once

#include "proto/error.h"

/*
 * Waits up to 100 ms for an idle moment, then holds new work until the context drains. The holder
 * may itself queue work and wait for it, and may enter again. Keep slow host work, such as a
 * compile, outside.
 */
bool gate_enter(Error *error);
/* Enters only if the context is idle now. */
bool gate_try_enter(void);
void gate_leave(void);

/* For stream.c: whether this thread must hold its work back, and the wait for that to end. */
bool gate_is_held(void);
bool gate_wait_open(Error *error);
