/*
 * GPU core dumps. The driver writes them only from a context that was created for it, and such a
 * context breaks if they are switched off. So they are on or off for a worker's whole life.
 */
#pragma once

#include "daemon/runtime/device.h"

/* Before device_open: names the dump. The path is from malloc, or NULL on failure. */
char *coredump_prepare(const char *folder, Error *error);
/* After device_open. */
bool coredump_enable(const char *file, Error *error);

/* One of the driver's settings. `value` has room for `size` bytes of a path, or else for 8. */
bool coredump_read(CUcoredumpSettings key, void *value, size_t size, Error *error);
bool coredump_write(CUcoredumpSettings key, void *value, Error *error);
