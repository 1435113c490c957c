/*
 * How a worker's threads wait: they poll briefly if they hold a permit (see poller.h), then
 * sleep for a small share of the time already waited.
 *
 *     for (Wait wait = {0}; !done();)
 *         if (!wait_pause(task, &wait, "the thing", error))
 *             return false;
 */
#pragma once

#include "daemon/runtime/poller.h"

typedef struct {
    uint64_t start, elapsed; /* ns */
} Wait;

/* False at the task's deadline, once it is cancelled, and at the worker's end. */
bool wait_pause(Task *task, Wait *wait, const char *what, Error *error);
