/*
 * Deadlines, watched on the board, so that they fire whatever the worker's threads are stuck in.
 *
 * Only the end of its process stops a running kernel. So a late or cancelled kernel condemns its
 * worker, which tells that client, moves the others out as their work finishes, and then exits.
 */
#pragma once

#include "daemon/supervisor/workers/fleet.h"

/*
 * Called every tick. Looks at the worker's streams, accounts for their time, and acts on the
 * deadlines that have passed.
 */
void deadlines_watch(Fleet *fleet, Worker *worker);
/* The session's work cannot be stopped, for the reason in `end`. */
void worker_condemn(Fleet *fleet, Session *session, const End *end);
/* Whether it has been idle for so long that it will tell the supervisor when work begins. */
bool worker_is_dozing(const Worker *worker);
/* It has said that work has begun. */
void worker_wake(Worker *worker);
