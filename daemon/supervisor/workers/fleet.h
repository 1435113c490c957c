/*
 * The fleet: all workers, among them the spares that wait with a context ready. A spare becomes one
 * user's, and a worker that has served anybody never becomes a spare again.
 */
#pragma once

#include "daemon/supervisor/workers/worker.h"

typedef struct {
    Core *core;
    List workers;
    WorkerTemplate template;
    uint32_t poller_total; /* how many threads of all workers may poll at once */
    /* How long the start waits for the warm list. After that, clients are served beside it. */
    uint64_t warm_patience;
} Fleet;

/* Reads what every worker is told at its start, such as the sources to warm. */
bool fleet_open(Fleet *fleet, Registry *registry, WorkerEvents events, Error *error);
/* Call once all workers are gone. */
void fleet_close(Fleet *fleet);
/* Starts the first workers, which find out what devices there are. */
void fleet_start(Fleet *fleet);
/* Whether a worker has tried each device. */
bool fleet_has_probed(const Fleet *fleet);
/* Hands the settings to the workers, ends those whose time is up, and starts missing spares. */
void fleet_tick(Fleet *fleet);
/* Retires every worker. */
void fleet_drain(Fleet *fleet);

/* `info` is NULL if the device could not be opened. `count` is how many the driver sees. */
void fleet_worker_opened(Fleet *fleet, Worker *worker, const DeviceInfo *info, uint64_t count);
void fleet_worker_ready(Fleet *fleet, Worker *worker);
/* Its last client has gone. */
void fleet_worker_idle(Worker *worker);
/* Settles the accounts of a worker that has ended. Afterwards `failure` says if it never started.
 */
void fleet_worker_gone(Fleet *fleet, Worker *worker);

/* Makes a spare, or a new worker, the user's. The caller has charged for it. */
Worker *fleet_take_spare(Fleet *fleet, User *user, unsigned device, WorkerRole role, bool dumps,
                         Error *error);
unsigned fleet_count_clients(const Fleet *fleet, unsigned device);
