/*
 * A connection's first request. A `hello` opens or resumes a session. A `hello` that asks for
 * statistics, `jobs` and `cancel` need no worker: they are answered here, and the connection
 * closes.
 */
#pragma once

#include "daemon/supervisor/state.h"

/* Takes over the peer. True if it asked for a session. */
bool greeting_serve(Supervisor *supervisor, Peer *peer, const Message *request);
