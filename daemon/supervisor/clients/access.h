#pragma once

#include <sys/types.h>

#include "daemon/supervisor/config/config.h"

/*
 * Refuses the uid that the kernel reports for everybody whom the daemon's user namespace does not
 * map, since those users would share a worker and named buffers.
 */
bool access_identify(uid_t uid, Error *error);

/* Whether this daemon may serve a user who was able to reach its socket. */
bool access_check(const Config *config, uid_t uid, Error *error);
