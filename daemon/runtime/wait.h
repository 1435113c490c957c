/*
 * How a worker's threads wait: they poll briefly if they hold one of the poller's permits, then
 * sleep for a small share of the time already waited.
 *
 *     for (Wait wait = {0}; !done();)
 *         if (!wait_pause(task, &wait, "the thing", error))
 *             return false;
 */
#pragma once

#include "daemon/runtime/task.h"

typedef struct {
    uint64_t start, elapsed; /* ns */
} Wait;

/* False at the task's deadline, once it is cancelled, and at the worker's end. */
bool wait_pause(Task *task, Wait *wait, const char *what, Error *error);

/* Takes or keeps this thread's permit to poll. Holders take turns when permits are short. */
bool poller_acquire(Task *task, uint64_t now);
void poller_release(Task *task);
/* One turn of a polling loop. */
void poller_pause(const Task *task);
