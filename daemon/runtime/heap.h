/*
 * One client's device memory, carved from private slabs. Freed memory is reused at once, which is
 * safe because its old and new work are in the same stream, or the old work is done.
 */
#pragma once

#include "daemon/runtime/slab.h"

typedef struct Heap {
    Task *task;
    List slabs;
    uint64_t bytes;    /* sizes the next slab, so that their number stays small */
    uint64_t reserved; /* the size of all its slabs */
    uint64_t slab_min; /* it grows by this much, or by less if memory is short */
    uint64_t kept;     /* empty slabs stay while `reserved` is at most this */
} Heap;

void heap_init(Heap *heap, Task *task);
/* The contents are arbitrary. */
bool heap_alloc(Heap *heap, uint64_t size, Stream *stream, Slab **slab, uint64_t *address,
                Error *error);
/* Takes back a range that this client had in an earlier worker. */
bool heap_restore(Heap *heap, uint64_t slab_id, Extent range, Slab **slab, Error *error);
/* The range's last work is in `stream` (NULL if none is left). */
void heap_free(Heap *heap, Slab *slab, Extent range, Stream *stream);
/* Gives back every empty slab. */
void heap_trim(Heap *heap, Stream *stream);
/* If the range is all that its slab is good for, the slab leaves the heap and becomes shared. */
bool heap_detach(Heap *heap, Slab *slab, Extent range);
/* Lets go of every slab without offering it for reuse: the client's bytes are still in them. */
void heap_abandon(Heap *heap);
