#pragma once

#include <sys/types.h>

#include "daemon/supervisor/config.h"

/* Whether this daemon may serve a user who was able to reach its socket. */
bool access_check(const Config *config, uid_t uid, Error *error);
