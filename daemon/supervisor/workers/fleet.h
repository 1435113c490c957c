/*
 * The workers as a whole: spares that wait with a context ready, and which worker a client gets. A
 * user's clients share one worker on each device, and a used worker never becomes a spare.
 */
#pragma once

#include "daemon/supervisor/clients/session.h"

/* Starts the first workers, which find out what devices there are. */
void pool_start(void);
void pool_tick(void);
/* Gives a worker, or a refusal, to each session that waits and can have one now. */
void pool_place_waiting(void);
/* Retires every worker. */
void pool_drain(void);

/* `info` is NULL if the device could not be opened. `count` is how many the driver sees. */
void pool_device_opened(unsigned device, const DeviceInfo *info, uint64_t count);
void pool_worker_ready(Worker *worker);
/* Its last client has gone. */
void pool_worker_idle(Worker *worker);
void pool_worker_gone(Worker *worker);

/* For placement.c: makes a spare, or a new worker, that of the session's user. */
bool pool_take_spare(const Session *session, Role role, Worker **worker, Error *error);
unsigned pool_count_clients(unsigned device);
