/* Named buffers. A name belongs to one user on one device, and keeps its slab alive. */
#pragma once

#include "daemon/supervisor/registry/slab.h"

bool name_publish(SlabRecord *slab, const char *name, uint64_t size, unsigned type, Error *error);
SlabRecord *name_find(const User *user, unsigned device, const char *name, Error *error);
void name_remove(SlabRecord *slab);
/* Adds `names`, for one device or, with -1, for all. */
void names_pack(const User *user, int device, Pack *pack);
