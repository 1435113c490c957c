/* Whether this host lets kiln use a GPU. */
#pragma once

#include "daemon/device/driver.h"

#define CUDA_HOST_POINTERS_DIFFER                                                            \
    "the GPU sees pinned host memory at other addresses than the host does, as under WSL2; " \
    "run kiln on Linux itself"

/* Starts the driver. A failure names what the operator can do about it. */
bool cuda_host_start(Error *error);
/* Refuses a GPU that kiln cannot work on, with the cause and a remedy. Needs no context. */
bool cuda_host_check(CUdevice gpu, Error *error);
