/*
 * A task is one request's work, and the context through which that work reaches the runtime. Each
 * thread that uses the device has one Task, and runs one request after another in it. A client's
 * Task has a seat on the board, which is how the supervisor lists what runs.
 *
 * Other threads touch only its atomic members.
 */
#pragma once

#include "daemon/runtime/device.h"
#include "daemon/runtime/pace.h"

/* The time that the kernels of a client which has left get to finish by themselves. */
#define ABANDONED_GRACE_NS (100 * NS_PER_MS)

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
    bool has_effects;           /* it has queued work that may write its client's memory */
    bool may_move;              /* its client may move rather than wait long at the gate */
    bool wants_move;            /* it has failed so as to be run again in another worker */

    /* Why its work may have to stop. */
    _Atomic uint64_t cancel_up_to; /* someone has cancelled the requests up to this id; 0: none */
    atomic_bool doomed;            /* its kernels will end with the worker, so no wait is of use */
    bool cancelled;                /* that cancel has hit work of its own */
    bool winding_up;               /* it waits for what it has queued, whatever was cancelled */
    bool (*owner_has_left)(const struct Task *task); /* may be NULL */
    uint64_t next_look;                              /* when to ask that again */
    uint64_t abandoned_at;                           /* when it first said yes; 0 before */

    bool restoring; /* it rebuilds what its client already had, so no quota refuses it */
    bool moving; /* its client is between two workers, and keeps its holds on slabs as they are */

    /* What the thread holds. */
    Stream *open_stream; /* whose last batch has no marker yet */
    unsigned gate_depth;
    bool polling;
    uint64_t turn_began; /* while it polls */
    uint64_t rest_ends;  /* when it may ask for a permit again */

    Pace pace;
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
/* Whether the request could be run again from its start. */
bool task_can_repeat(const Task *task);
/* False, so that the request unwinds and is run again in another worker. */
bool task_fail_to_move(Task *task, Error *error);
/* Whether the owner has been gone for so long that work which nobody can see should stop. */
bool task_is_abandoned(Task *task, uint64_t now);
/* Whether a cancel has hit the running request or work in flight. It stays true until cleared. */
bool task_is_cancelled(Task *task);
/* False once the task must stop: it was cancelled or abandoned, or the worker's end has begun. */
bool task_check(Task *task, uint64_t now, Error *error);
/*
 * Whether another client has given the device work in the last half second. Long work should then
 * come in short launches, so that the other's kernels get their turn.
 */
bool task_has_company(const Task *task);

const Device *task_device(const Task *task);
void task_count(const Task *task, Counter counter);
