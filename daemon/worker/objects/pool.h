/*
 * `pool` memory: stream-ordered scratch from a heap of the client's own. It is carved from slabs,
 * not from one of the driver's pools, so that it keeps its address when the client moves.
 */
#pragma once

#include "daemon/runtime/heap.h"

enum { POOL_ATTRIBUTE_END = CU_MEMPOOL_ATTR_USED_MEM_HIGH + 1 };

typedef struct {
    Heap heap;
    uint64_t attributes[POOL_ATTRIBUTE_END]; /* by CUmemPool_attribute */
} MemoryPool;

void pool_init(MemoryPool *pool, Task *task);
/* Call it after the heap has handed out `change` bytes, or taken back that many if negative. */
void pool_count(MemoryPool *pool, int64_t change);
/* Gives back the memory that the pool keeps in reserve. */
void pool_trim(MemoryPool *pool, Stream *stream);
bool pool_set_attribute(MemoryPool *pool, CUmemPool_attribute key, uint64_t value, Error *error);
