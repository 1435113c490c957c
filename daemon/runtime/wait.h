/*
 * How a worker's threads wait: they poll briefly if they hold one of the poller's permits, then
 * sleep for a small share of the time already waited.
 *
 *     for (Wait wait = {0}; !done();)
 *         if (!wait_pause(&wait, "the thing", error))
 *             return false;
 */
#pragma once

#include "proto/error.h"

typedef struct {
    uint64_t start, elapsed; /* ns */
} Wait;

/* False at this thread's deadline or the worker's end. */
bool wait_pause(Wait *wait, const char *what, Error *error);
/* Bounds this thread's waits from now on; 0 lifts the bound. */
void wait_set_timeout(uint32_t timeout_ms);

/* Takes or keeps this thread's permit to poll. Holders take turns when permits are short. */
bool poller_acquire(uint64_t now);
void poller_release(void);
/* One turn of a polling loop. */
void poller_pause(void);
