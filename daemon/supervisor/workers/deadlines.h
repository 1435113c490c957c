/* Deadlines, watched on the board, so that they fire whatever the worker's threads are stuck in. */
#pragma once

#include "daemon/supervisor/workers/worker.h"

/* Ends the worker if one of its streams has stood still for too long. */
void deadlines_watch(Worker *worker);
/* Whether it has been idle for so long that it will tell the supervisor when work begins. */
bool worker_is_dozing(const Worker *worker);
