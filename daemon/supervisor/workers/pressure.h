/* When a worker runs short of memory, the others give up what they only keep warm. */
#pragma once

#include "daemon/supervisor/workers/worker.h"

/*
 * Asks the user's other workers to trim, or with `device_full` every worker on the device. True if
 * the call will be answered once they have; false if there is nothing to wait for.
 */
bool pressure_begin(Worker *worker, uint32_t call, bool device_full);
void pressure_trimmed(Worker *worker);
/* Answers the calls whose wait is over. */
void pressure_review(void);
void pressure_forget(const Worker *worker);
