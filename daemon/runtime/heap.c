#include "daemon/runtime/heap.h"

#include "daemon/common/channel.h"

#define ALIGNMENT ((uint64_t)512) /* what a texture needs */
#define OWN_SLAB_SIZE (32 * MIB)
#define GROWTH_MAX (128 * MIB)

void heap_init(Heap *heap, Task *task) {
    *heap = (Heap){.task = task};
    list_init(&heap->slabs);
}

/* A large buffer takes its whole slab, so that freeing it gives the slab back. */
static Extent heap_span(const Slab *slab, Extent range) {
    if (range.size >= OWN_SLAB_SIZE)
        return (Extent){range.start, slab->address + slab->size - range.start};
    return (Extent){range.start, round_up(range.size, ALIGNMENT)};
}

static uint64_t heap_counted_size(const Slab *slab) {
    return min_u64(slab->size, GROWTH_MAX);
}

static void heap_remove(Heap *heap, Slab *slab) {
    list_remove(&slab->heap_link);
    slab->heap = NULL;
    heap->bytes -= heap_counted_size(slab);
    heap->reserved -= slab->size;
}

static bool heap_add(Heap *heap, Slab *slab, Stream *stream, Error *error) {
    if (!extents_reset(&slab->extents, (Extent){slab->address, slab->size})) {
        slab_release(heap->task, slab, stream);
        return fail_memory(error);
    }
    list_prepend(&heap->slabs, &slab->heap_link);
    slab->heap = heap;
    heap->bytes += heap_counted_size(slab);
    heap->reserved += slab->size;
    return true;
}

static void heap_drop_if_empty(Heap *heap, Slab *slab, Stream *stream) {
    if (slab->extents.taken)
        return;
    heap_remove(heap, slab);
    slab_release(heap->task, slab, stream);
}

static bool heap_claim(Heap *heap, Slab *slab, Extent range, Stream *stream, Error *error) {
    if (extents_claim(&slab->extents, heap_span(slab, range)) &&
        range.size <= slab->address + slab->size - range.start)
        return true;
    heap_drop_if_empty(heap, slab, stream);
    return fail(error, ERR_INTERNAL, "cannot place a buffer in its slab");
}

static bool heap_grow(Heap *heap, uint64_t size, Stream *stream, Slab **slab, Error *error) {
    uint64_t ample =
        size < OWN_SLAB_SIZE ? max_u64(min_u64(heap->bytes / 2, GROWTH_MAX), heap->slab_min) : 0;
    bool grown = ample > round_up(size, SLAB_ALIGNMENT) &&
                 slab_acquire(heap->task->owner, ample, stream, slab, error);
    return (grown || slab_acquire(heap->task->owner, size, stream, slab, error)) &&
           heap_add(heap, *slab, stream, error);
}

bool heap_alloc(Heap *heap, uint64_t size, Stream *stream, Slab **slab, uint64_t *address,
                Error *error) {
    *slab = NULL;
    list_for_each(Slab, candidate, &heap->slabs, heap_link) {
        if (size >= OWN_SLAB_SIZE)
            break;
        if (extents_find(&candidate->extents, round_up(size, ALIGNMENT), address)) {
            *slab = candidate;
            break;
        }
    }
    if (!*slab) {
        if (heap->kept)
            heap_trim(heap, stream);
        if (!heap_grow(heap, size, stream, slab, error))
            return false;
        *address = (*slab)->address;
    }
    return heap_claim(heap, *slab, (Extent){*address, size}, stream, error);
}

bool heap_restore(Heap *heap, uint64_t slab_id, Extent range, Slab **slab, Error *error) {
    *slab = slab_of_heap(heap->task, slab_id, heap);
    if (!*slab &&
        !(slab_open(heap->task, slab_id, false, slab, error) && heap_add(heap, *slab, NULL, error)))
        return false;
    return heap_claim(heap, *slab, range, NULL, error);
}

void heap_free(Heap *heap, Slab *slab, Extent range, Stream *stream) {
    extents_give(&slab->extents, heap_span(slab, range));
    if (heap->reserved > heap->kept)
        heap_drop_if_empty(heap, slab, stream);
}

void heap_trim(Heap *heap, Stream *stream) {
    list_for_each(Slab, slab, &heap->slabs, heap_link)
        heap_drop_if_empty(heap, slab, stream);
}

bool heap_detach(Heap *heap, Slab *slab, Extent range) {
    if (slab->extents.taken != 1 || range.start != slab->address ||
        slab->size > round_up(range.size, SLAB_ALIGNMENT) / 4 * 5)
        return false;
    heap_remove(heap, slab);
    slab_share(heap->task, slab);
    return true;
}

void heap_abandon(Heap *heap) {
    list_for_each(Slab, slab, &heap->slabs, heap_link) {
        heap_remove(heap, slab);
        slab_share(heap->task, slab);
        slab_release(heap->task, slab, NULL);
    }
}
