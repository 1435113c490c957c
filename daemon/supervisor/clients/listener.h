/* The daemon's socket: its own, or the one that systemd passed. */
#pragma once

#include "proto/error.h"

/* Binds at once, so that a second daemon fails early; connections queue until listener_start. */
bool listener_open(Error *error);
void listener_start(void);
void listener_close(void);
/* For the log. */
const char *listener_name(void);
