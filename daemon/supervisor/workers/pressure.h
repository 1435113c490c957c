/* When a worker runs short of memory, the others give up what they only keep warm. */
#pragma once

#include "daemon/supervisor/workers/fleet.h"

typedef struct {
    Fleet *fleet;
    List waiters;
    uint64_t last_round;
} Pressure;

void pressure_init(Pressure *pressure, Fleet *fleet);

/*
 * Asks the user's other workers to trim, or with `device_full` every worker on the device. True if
 * the call will be answered once they have; false if there is nothing to wait for.
 */
bool pressure_begin(Pressure *pressure, Worker *worker, uint32_t call, bool device_full);
void pressure_trimmed(Pressure *pressure, Worker *worker);
/* Answers the calls whose wait is over. */
void pressure_review(Pressure *pressure);
void pressure_forget(Pressure *pressure, const Worker *worker);
