/* Taking over an earlier supervisor's slabs, names and sessions. */
#pragma once

#include "daemon/supervisor/clients/sessions.h"

/*
 * Reads the inherited registry, if there is one. A damaged one is refused whole. An object whose
 * descriptor or device is missing is dropped alone. The log tells of both, and neither is a
 * failure.
 */
void restore_run(Sessions *sessions, Peers *peers);
