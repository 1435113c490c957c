#include "daemon/worker/objects/pool.h"

#define POOL_BLOCK (32 * MIB)

void pool_init(MemoryPool *pool, Task *task) {
    *pool =
        (MemoryPool){.attributes = {[CU_MEMPOOL_ATTR_REUSE_FOLLOW_EVENT_DEPENDENCIES] = true,
                                    [CU_MEMPOOL_ATTR_REUSE_ALLOW_OPPORTUNISTIC] = true,
                                    [CU_MEMPOOL_ATTR_REUSE_ALLOW_INTERNAL_DEPENDENCIES] = true}};
    heap_init(&pool->heap, task);
    pool->heap.slab_min = POOL_BLOCK;
}

void pool_count(MemoryPool *pool, int64_t change) {
    uint64_t *values = pool->attributes;
    uint64_t used = values[CU_MEMPOOL_ATTR_USED_MEM_CURRENT] += (uint64_t)change;
    uint64_t reserved = values[CU_MEMPOOL_ATTR_RESERVED_MEM_CURRENT] = pool->heap.reserved;
    values[CU_MEMPOOL_ATTR_USED_MEM_HIGH] = max_u64(values[CU_MEMPOOL_ATTR_USED_MEM_HIGH], used);
    values[CU_MEMPOOL_ATTR_RESERVED_MEM_HIGH] =
        max_u64(values[CU_MEMPOOL_ATTR_RESERVED_MEM_HIGH], reserved);
    /* No other client can reclaim an empty slab that is kept, so at most one block is. */
    pool->heap.kept =
        min_u64(values[CU_MEMPOOL_ATTR_RELEASE_THRESHOLD], round_up(used, POOL_BLOCK) + POOL_BLOCK);
}

void pool_trim(MemoryPool *pool, Stream *stream) {
    heap_trim(&pool->heap, stream);
    pool_count(pool, 0);
}

bool pool_set_attribute(MemoryPool *pool, CUmemPool_attribute key, uint64_t value, Error *error) {
    if (value && (key == CU_MEMPOOL_ATTR_USED_MEM_HIGH || key == CU_MEMPOOL_ATTR_RESERVED_MEM_HIGH))
        return fail(error, ERR_BAD_ARGUMENT, "cannot set it to that value: only 0 resets it");
    pool->attributes[key] = value;
    pool_count(pool, 0);
    return true;
}
