/*
 * Permits to poll. The supervisor allots each worker a share of the machine's cores, and a thread
 * without a permit sleeps instead. Holders take turns when permits are short: they give theirs up
 * now and then for whoever asks next, and soon for a thread that waits in line.
 */
#pragma once

#include <pthread.h>

#include "daemon/common/list.h"
#include "daemon/runtime/task.h"

typedef struct {
    atomic_bool wanted; /* a thread has asked in vain */
    atomic_uint waiting;
    _Atomic uint64_t closed_until; /* the line did not move, so nobody joins it before this */
    pthread_mutex_t lock;
    List line;
} Pollers;

/* Takes or keeps this thread's permit. */
bool poller_acquire(Task *task, uint64_t now);
/*
 * Sleeps in line until another thread hands its permit over. It gives up when the line moves far
 * too slowly, as it does if the holders are busy with other things or get no processor time.
 */
bool poller_await(Task *task, uint64_t now);
void poller_release(Task *task);
/* Whether a polling loop should offer its core to other threads. */
bool poller_should_yield(const Task *task);
/* One turn of a polling loop. */
void poller_pause(const Task *task);
