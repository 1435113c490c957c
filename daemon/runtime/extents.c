#include "daemon/runtime/extents.h"

static bool extents_reserve(Extents *extents, size_t count) {
    if (count <= extents->capacity)
        return true;
    Extent *grown = reallocarray(extents->free, 2 * count, sizeof *grown);
    if (!grown)
        return false;
    extents->free = grown;
    extents->capacity = 2 * count;
    return true;
}

/* The index of the first free range that starts after `start`. */
static size_t extents_after(const Extents *extents, uint64_t start) {
    size_t low = 0;
    for (size_t high = extents->count; low < high;) {
        size_t middle = (low + high) / 2;
        if (extents->free[middle].start > start)
            high = middle;
        else
            low = middle + 1;
    }
    return low;
}

static void extents_insert(Extents *extents, size_t at, Extent range) {
    if (!range.size)
        return;
    memmove(&extents->free[at + 1], &extents->free[at], (extents->count++ - at) * sizeof range);
    extents->free[at] = range;
}

static Extent extents_remove(Extents *extents, size_t at) {
    Extent range = extents->free[at];
    memmove(&extents->free[at], &extents->free[at + 1], (--extents->count - at) * sizeof range);
    return range;
}

bool extents_reset(Extents *extents, Extent all) {
    if (!extents_reserve(extents, 1))
        return false;
    extents->count = extents->taken = 0;
    extents_insert(extents, 0, all);
    return true;
}

bool extents_find(const Extents *extents, uint64_t size, uint64_t *start) {
    for (size_t i = 0; i < extents->count; i++) {
        if (extents->free[i].size >= size) {
            *start = extents->free[i].start;
            return true;
        }
    }
    return false;
}

bool extents_claim(Extents *extents, Extent range) {
    size_t at = extents_after(extents, range.start);
    if (at-- == 0 || !extents_reserve(extents, extents->taken + 2))
        return false;
    Extent around = extents->free[at];
    uint64_t before = range.start - around.start;
    if (before >= around.size || range.size > around.size - before)
        return false;
    extents_remove(extents, at);
    extents_insert(extents, at,
                   (Extent){range.start + range.size, around.size - before - range.size});
    extents_insert(extents, at, (Extent){around.start, before});
    extents->taken++;
    return true;
}

void extents_give(Extents *extents, Extent range) {
    size_t at = extents_after(extents, range.start);
    if (at < extents->count && extents->free[at].start == range.start + range.size)
        range.size += extents_remove(extents, at).size;
    if (at > 0 && extents->free[at - 1].start + extents->free[at - 1].size == range.start)
        extents->free[at - 1].size += range.size;
    else
        extents_insert(extents, at, range);
    extents->taken--;
}

void extents_free(Extents *extents) {
    free(extents->free);
    *extents = (Extents){0};
}
