/* The worker's start: its setup, its confinement and its context. */
#pragma once

#include "daemon/worker/worker.h"

/* Reads the setup, confines the process and opens the device. Start no thread before that. */
bool worker_open(Worker *worker, int *device_count, Error *error);
void worker_describe(const Worker *worker, DeviceInfo *info);
