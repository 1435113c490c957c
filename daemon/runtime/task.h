/*
 * A task is one request's work, and the context through which that work reaches the runtime. Each
 * thread that uses the device has one Task, and runs one request after another in it. A client's
 * Task has a seat on the board, which is how the supervisor lists what runs.
 *
 * Only `cancelled` may be touched by another thread.
 */
#pragma once

#include "daemon/runtime/device.h"

typedef struct Runtime Runtime;
typedef struct Stream Stream;

typedef struct Task {
    Runtime *runtime;
    uint64_t owner; /* the client, or 0 for the worker's own work */
    Seat *seat;     /* NULL without an owner */

    _Atomic uint32_t visible_buffers; /* the owner's buffers that others may read */

    /* The request that runs now. */
    uint64_t id;
    uint64_t started, deadline; /* ns; a deadline of 0 is none */
    uint32_t timeout_ms;        /* what the deadline was made from */
    uint32_t buffers;           /* how many the request refers to */
    bool lasting;               /* it writes a buffer that others can read after its client left */
    bool repeatable;            /* running it again from its start would do no harm */
    atomic_bool cancelled;

    bool restoring; /* it rebuilds what its client already had, so no quota refuses it */

    /* What the thread holds. */
    Stream *open_stream; /* whose last batch has no marker yet */
    unsigned gate_depth;
    bool polling;
    uint64_t turn_ends; /* while polling, when to let others have a turn; after, when to ask */
} Task;

/* A task with an owner takes a seat, and fails if none is free. Only one thread may open tasks. */
bool task_open(Task *task, Runtime *runtime, uint64_t owner, Error *error);
void task_close(Task *task);

/* These bracket one request. */
void task_begin(Task *task, Method method, uint64_t now);
void task_end(Task *task);

/* Bounds the task's waits from now on; 0 lifts the bound. */
void task_set_timeout(Task *task, uint32_t timeout_ms);
/* Notes that the request refers to one more buffer. */
void task_hold_buffer(Task *task);
/* False once the task has been cancelled or the worker's end has begun. */
bool task_check(Task *task, Error *error);
/*
 * Whether another client has given the device work in the last half second. Long work should then
 * come in short launches, so that the other's kernels get their turn.
 */
bool task_has_company(const Task *task);

const Device *task_device(const Task *task);
void task_count(const Task *task, Counter counter);
