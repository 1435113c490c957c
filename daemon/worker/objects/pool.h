/* `pool` memory: each client's own stream-ordered pool, charged in the blocks that it grows by. */
#pragma once

#include "daemon/worker/objects/table.h"

typedef struct {
    CUmemoryPool handle;
    uint64_t used;
    Charge charge;
} MemoryPool;

/* The client's pool, made on first use. */
bool client_pool(Client *client, CUmemoryPool *pool, Error *error);
bool pool_alloc(Client *client, Buffer *buffer, Stream *stream, Error *error);
void pool_free(Client *client, const Buffer *buffer, Stream *last);
void pool_destroy(MemoryPool *pool);
