/* The worker as a whole. */
#pragma once

#include "daemon/common/channel.h"

/* Reads the setup, confines the process and opens the device. Starts no thread before that. */
bool worker_open(int *device_count, Error *error);
/* Warms what the operator listed. It calls the supervisor, so the main thread must be receiving. */
void worker_warm(void);
/* Waits until the worker holds no memory that was made for the operator. */
void worker_await_handover(void);

const WorkerSetup *worker_setup(void);
void worker_describe(DeviceInfo *info);
