/* The free ranges of one slab: sorted, merged, and handed out first fit. */
#pragma once

#include "proto/base.h"

typedef struct {
    uint64_t start, size;
} Extent;

/* Start it as {0}. */
typedef struct {
    Extent *free;
    size_t count, capacity;
    size_t taken; /* ranges handed out and not given back */
} Extents;

/* Makes all of one range free. This and extents_claim are false when host memory runs out. */
bool extents_reset(Extents *extents, Extent all);
/* The start of the first free range that holds `size` bytes. */
bool extents_find(const Extents *extents, uint64_t size, uint64_t *start);
/* Also false if the range is not free. */
bool extents_claim(Extents *extents, Extent range);
/* Cannot fail: the room was set aside by extents_claim. */
void extents_give(Extents *extents, Extent range);
void extents_free(Extents *extents);
