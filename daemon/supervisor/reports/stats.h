/* The daemon's statistics. */
#pragma once

#include "daemon/supervisor/state.h"

/* Adds the statistics that `asker` may see to an open map: their own, or for root everyone's. */
void stats_pack(Supervisor *supervisor, const User *asker, Pack *pack);
