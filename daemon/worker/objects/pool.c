#include "daemon/worker/objects/pool.h"

#include "daemon/runtime/reclaim.h"
#include "daemon/worker/objects/stream.h"

#define POOL_BLOCK (32 * MIB)
#define POOL_ALIGNMENT 512

bool client_pool(Client *client, CUmemoryPool *pool, Error *error) {
    CUmemPoolProps properties = {
        .allocType = CU_MEM_ALLOCATION_TYPE_PINNED,
        .location = {CU_MEM_LOCATION_TYPE_DEVICE, task_device(&client->task)->handle}};
    if (!client->pool.handle &&
        !(device_require(cu.cuMemPoolCreate, "pool memory", error) &&
          device_check(cu.cuMemPoolCreate(&client->pool.handle, &properties), "create a pool",
                       error)))
        return false;
    *pool = client->pool.handle;
    return true;
}

/* One spare block stays, so that a loop of alloc and free never reaches the supervisor. */
static void pool_shrink(MemoryPool *pool) {
    uint64_t kept = round_up(pool->used, POOL_BLOCK) + POOL_BLOCK;
    if (pool->charge.amount <= kept)
        return;
    if (cu.cuMemPoolTrimTo)
        cu.cuMemPoolTrimTo(pool->handle, kept);
    charge_shrink(&pool->charge, kept);
}

bool pool_alloc(Client *client, Buffer *buffer, Stream *stream, Error *error) {
    MemoryPool *pool = &client->pool;
    uint64_t used = pool->used + round_up(buffer->size, POOL_ALIGNMENT);
    CUmemoryPool handle = NULL;
    CUdeviceptr address = 0;
    if (!client_pool(client, &handle, error) ||
        (used > pool->charge.amount &&
         !charge_resize(&client->task, &pool->charge, RESOURCE_DEVICE_MEMORY,
                        round_up(used, POOL_BLOCK), error)))
        return false;
    for (unsigned attempt = 0;
         !stream_begin(stream, NULL, error) ||
         !device_check(
             cu.cuMemAllocFromPoolAsync(&address, buffer->size, handle, stream_handle(stream)),
             "allocate pool memory", error);) {
        if (!reclaim_memory(&client->task, &attempt, error)) {
            pool_shrink(pool);
            return false;
        }
    }
    buffer->address = address;
    pool->used = used;
    return true;
}

void pool_free(Client *client, const Buffer *buffer, Stream *last) {
    Error ignored;
    if ((last || client_prepare_memory(client, &last, &ignored)) &&
        stream_begin(last, NULL, &ignored))
        cu.cuMemFreeAsync(buffer->address, stream_handle(last));
    client->pool.used -= round_up(buffer->size, POOL_ALIGNMENT);
    pool_shrink(&client->pool);
}

void pool_destroy(MemoryPool *pool) {
    if (pool->handle)
        cu.cuMemPoolDestroy(pool->handle);
    charge_refund(&pool->charge);
}
