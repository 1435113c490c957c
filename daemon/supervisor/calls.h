/* What workers say and ask. Nothing in a packet is taken on trust. */
#pragma once

#include "daemon/supervisor/state.h"

/* Serves one packet, whose descriptor it may take. False if no sound worker would send it. */
bool calls_serve(Supervisor *supervisor, Worker *worker, Packet *packet, int *fd);
