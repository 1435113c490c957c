/* Who may use the daemon. */
#pragma once

#include <sys/types.h>

#include "daemon/supervisor/config/config.h"

/*
 * The uid that the kernel reports for everybody whom the daemon's user namespace does not map, or
 * -1 if it maps everybody. Peers with that uid would share a worker and named buffers.
 */
uid_t access_ambiguous_uid(void);

/* Whether this daemon may serve a user who was able to reach its socket. */
bool access_check(const Config *config, uid_t uid, Error *error);
