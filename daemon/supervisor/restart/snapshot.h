/* Writing the whole registry to a new file. */
#pragma once

#include "daemon/supervisor/registry/registry.h"

/* Replaces the registry's file, which from then on follows every change. */
bool snapshot_write(Registry *registry, Error *error);
/* Called every tick. Replaces a file that has grown long or has missed a change. */
void snapshot_renew(Registry *registry);
