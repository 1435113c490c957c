#pragma once

#include "daemon/supervisor/registry/user.h"

/* Adds the statistics that `asker` may see to an open map: their own, or for root everyone's. */
void stats_pack(User *asker, Pack *pack);
