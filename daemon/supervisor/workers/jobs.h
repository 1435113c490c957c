/*
 * Jobs: what each client is running, read from its worker's board. A job begins when a client has a
 * request being served or work on the device. It lasts while that request does, and for as long as
 * the client queues more work before the earlier work has finished.
 */
#pragma once

#include "daemon/supervisor/registry/session.h"
#include "daemon/supervisor/workers/fleet.h"

/* Brings the `job` of each of the worker's sessions up to date. */
void jobs_observe(Worker *worker);
/* Adds `jobs`: the asker's own, or for root everyone's. */
void jobs_pack(Fleet *fleet, const User *asker, Pack *pack);

/*
 * Serves the fields of a `cancel` request, and adds the result to an open map. A user may cancel
 * their own jobs, and root anyone's.
 */
bool jobs_cancel(Fleet *fleet, const User *asker, Value fields, Pack *result, Error *error);
