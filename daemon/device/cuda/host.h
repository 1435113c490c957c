/* Whether this host lets kiln use a GPU. */
#pragma once

#include "daemon/device/driver.h"

/* Starts the driver. A failure names what the operator can do about it. */
bool cuda_host_start(Error *error);
/* Refuses a GPU that kiln cannot work on, with the cause and a remedy. Needs no context. */
bool cuda_host_check(CUdevice gpu, Error *error);
