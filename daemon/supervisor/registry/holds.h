/* The slabs that one session or one worker keeps alive. */
#pragma once

#include "daemon/supervisor/registry/slab.h"

typedef struct {
    uint64_t id; /* the slab's */
    List link;
    SlabRecord *slab;
    uint64_t count;
} Hold;

typedef struct {
    List list;
    Index index;
    bool of_session;
    bool recounting;                     /* a resume is under way, and nothing may be let go yet */
    uint64_t device_bytes, pinned_bytes; /* the sizes of those slabs, added up */
} Holds;

void holds_init(Holds *holds, bool of_session);
/* A session's holds on a slab are counted; a worker has one or none. */
bool holds_add(Holds *holds, SlabRecord *slab, Error *error);
void holds_remove(Holds *holds, uint64_t id);
void holds_clear(Holds *holds);
/* Between these a resuming client says again what it holds; the rest is then let go. */
void holds_begin_recount(Holds *holds);
void holds_end_recount(Holds *holds);
