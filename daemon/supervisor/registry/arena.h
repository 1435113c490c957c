/*
 * An address range from which slabs get their places. The spans in use are listed by address, and
 * those that a free gap follows are listed again, so placing a span visits only the gaps.
 */
#pragma once

#include "daemon/common/list.h"

typedef struct {
    List link, gap_link;
    uint64_t start, end;
} Span;

typedef struct {
    Span head; /* an empty span at the range's start */
    List gaps; /* of spans, by gap_link */
    uint64_t end;
} Arena;

void arena_init(Arena *arena, uint64_t start, uint64_t end);
/* Finds room for `size` bytes; false if there is none. */
bool arena_place(Arena *arena, Span *span, uint64_t size);
/* Takes a given place, or returns false if that is not free. Slow unless it is the highest. */
bool arena_claim(Arena *arena, Span *span, uint64_t start, uint64_t size);
void arena_release(Arena *arena, Span *span);
