/* What a spare worker prepares before a client needs it: the operator's warm list. */
#pragma once

#include "daemon/worker/worker.h"

/* It calls the supervisor, so the main thread must be receiving. */
void warmup_run(Worker *worker, Task *task);
