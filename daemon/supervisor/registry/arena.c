#include "daemon/supervisor/registry/arena.h"

void arena_init(Arena *arena, uint64_t start, uint64_t end) {
    *arena = (Arena){.head = {.start = start, .end = start}, .end = end};
    list_init(&arena->head.link);
    list_init(&arena->gaps);
    list_append(&arena->gaps, &arena->head.gap_link);
}

/* Where the gap after a span ends. */
static uint64_t gap_end(const Arena *arena, const Span *span) {
    const Span *next = CONTAINER_OF(span->link.next, Span, link);
    return next == &arena->head ? arena->end : next->start;
}

static void gap_fill(Arena *arena, Span *before, Span *span, uint64_t start, uint64_t size) {
    *span = (Span){.start = start, .end = start + size};
    list_prepend(&before->link, &span->link);
    list_init(&span->gap_link);
    if (span->end < gap_end(arena, span))
        list_prepend(&before->gap_link, &span->gap_link);
    if (start == before->end)
        list_remove(&before->gap_link);
}

bool arena_place(Arena *arena, Span *span, uint64_t size) {
    list_for_each(Span, before, &arena->gaps, gap_link) {
        if (gap_end(arena, before) - before->end >= size) {
            gap_fill(arena, before, span, before->end, size);
            return true;
        }
    }
    return false;
}

bool arena_claim(Arena *arena, Span *span, uint64_t start, uint64_t size) {
    Span *before = CONTAINER_OF(arena->head.link.previous, Span, link);
    while (before != &arena->head && before->start > start)
        before = CONTAINER_OF(before->link.previous, Span, link);
    uint64_t end = gap_end(arena, before);
    if (start < before->end || start >= end || size > end - start)
        return false;
    gap_fill(arena, before, span, start, size);
    return true;
}

/* A hole goes to the front, so that it is used before the free end of the range. */
void arena_release(Arena *arena, Span *span) {
    Span *before = CONTAINER_OF(span->link.previous, Span, link);
    list_remove(&span->link);
    list_remove(&span->gap_link);
    list_remove(&before->gap_link);
    if (gap_end(arena, before) == arena->end)
        list_append(&arena->gaps, &before->gap_link);
    else
        list_prepend(&arena->gaps, &before->gap_link);
}
