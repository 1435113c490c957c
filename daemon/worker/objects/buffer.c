#include "daemon/worker/objects/buffer.h"

#include <inttypes.h>

#include "daemon/worker/objects/managed.h"

const char *const buffer_kinds[] = {"device", "host", "pool", "managed"};

bool client_buffer(Client *client, uint64_t handle, Buffer **buffer, Error *error) {
    Object *object = NULL;
    if (!object_find(client, handle, &buffer_class, &object, error))
        return false;
    task_hold_buffer(&client->task);
    *buffer = &object->buffer;
    return !object->entry.lost ||
           fail(error, ERR_BAD_HANDLE,
                "%s buffer %" PRIu64 " was lost when its context ended; it can only be freed",
                buffer_kinds[object->buffer.kind], handle);
}

bool client_span(Client *client, uint64_t handle, uint64_t offset, bool has_size, uint64_t size,
                 Extent *span, Error *error) {
    Buffer *buffer = NULL;
    if (!client_buffer(client, handle, &buffer, error))
        return false;
    if (offset > buffer->size)
        return fail(error, ERR_BAD_ARGUMENT,
                    "offset %" PRIu64 " is past the end of the buffer, which holds %" PRIu64
                    " bytes",
                    offset, buffer->size);
    if (has_size && size > buffer->size - offset)
        return fail(error, ERR_BAD_ARGUMENT,
                    "%" PRIu64 " bytes at offset %" PRIu64
                    " do not fit in the buffer, which holds %" PRIu64 " bytes",
                    size, offset, buffer->size);
    *span = (Extent){buffer->address + offset, has_size ? size : buffer->size - offset};
    return true;
}

bool client_range(Client *client, uint64_t handle, uint64_t offset, uint64_t size,
                  CUdeviceptr *address, Error *error) {
    Extent span;
    if (!client_span(client, handle, offset, true, size, &span, error))
        return false;
    *address = span.start;
    return true;
}

bool client_place(Client *client, Value place, uint64_t size, CUdeviceptr *address, Error *error) {
    Place decoded;
    return place_decode(place, &decoded, error) &&
           client_range(client, decoded.buffer, decoded.offset, size, address, error);
}

Heap *client_heap(Client *client, const Buffer *buffer) {
    return buffer->kind == BUFFER_POOL ? &client->pool.heap : &client->heap;
}

void buffer_note_zeroing(Client *client, Object *object) {
    if (client->has_several_streams || fence_passed(client->memory_fence))
        return;
    StateMemory *memory = client->state.memory;
    uint64_t number = object->entry.zeroing = atomic_load(&memory->zeroings_begun) + 1;
    atomic_store(&client->zeroing_batches[number % COUNT_OF(client->zeroing_batches)],
                 client->memory_fence.batch);
    atomic_store(&memory->zeroings_begun, number);
}

void client_count_zeroings(Client *client) {
    StateMemory *memory = client->state.memory;
    for (uint64_t done = atomic_load(&memory->zeroings_done);
         done < atomic_load(&memory->zeroings_begun); done++) {
        size_t next = (done + 1) % COUNT_OF(client->zeroing_batches);
        if (!fence_passed((Fence){client->stream, atomic_load(&client->zeroing_batches[next])}))
            return;
        atomic_store(&memory->zeroings_done, done + 1);
    }
}

bool client_owes_zeroing(const Client *client) {
    const StateMemory *memory = client->state.memory;
    return atomic_load(&memory->zeroings_done) != atomic_load(&memory->zeroings_begun);
}

void buffer_make_visible(Client *client, Object *object) {
    client->task.visible_buffers += !object->entry.visible;
    object->entry.visible = true;
}

void buffer_record(Object *object) {
    const Buffer *buffer = &object->buffer;
    object->entry.kind = (uint8_t)(buffer->managed ? BUFFER_MANAGED : buffer->kind);
    object->entry.exportable = buffer->exportable;
    object->entry.shared = buffer->slab && buffer->slab->shared;
    object->entry.slab = buffer->slab ? buffer->slab->id : 0;
    object->entry.address = buffer->address;
    object->entry.size = buffer->size;
}

static bool buffer_restore(Client *client, Object *object, Error *error) {
    const Entry *entry = &object->entry;
    Buffer *buffer = &object->buffer;
    client->task.visible_buffers += entry->visible;
    if (entry->kind >= COUNT_OF(buffer_kinds) || !entry->size)
        return fail(error, ERR_INTERNAL, "the session's record of a buffer is damaged");
    *buffer = (Buffer){.kind = entry->kind, .size = entry->size, .exportable = entry->exportable};
    if (buffer->kind == BUFFER_MANAGED)
        return managed_restore(client, object, error);
    Slab *slab = NULL;
    if (!(entry->shared ? slab_open(&client->task, entry->slab, true, &slab, error)
                        : heap_restore(client_heap(client, buffer), entry->slab,
                                       (Extent){entry->address, entry->size}, &slab, error)))
        return false;
    buffer->slab = slab;
    buffer->address = entry->address;
    if (buffer->kind == BUFFER_POOL)
        pool_count(&client->pool, (int64_t)buffer->size);
    if (entry->lent && !entry->shared)
        slab->lent = true;
    return !entry->shared || (entry->address == slab->address && entry->size <= slab->size) ||
           fail(error, ERR_INTERNAL, "the session's record of a buffer does not match its memory");
}

static void buffer_release(Client *client, Object *object, Stream *last) {
    const Buffer *buffer = &object->buffer;
    client->task.visible_buffers -= object->entry.visible;
    if (buffer->slab && buffer->slab->shared)
        slab_release(&client->task, buffer->slab, last);
    else if (buffer->slab)
        heap_free(client_heap(client, buffer), buffer->slab,
                  (Extent){buffer->address, buffer->size}, last);
    if (buffer->managed)
        warm_put(buffer->managed, last);
    if (buffer->slab && buffer->kind == BUFFER_POOL)
        pool_count(&client->pool, -(int64_t)buffer->size);
}

void client_note_output(Client *client, uint64_t handle) {
    Object *object = NULL;
    Error ignored;
    client->task.lasting |= object_find(client, handle, &buffer_class, &object, &ignored)
                                ? object->entry.visible
                                : client->task.visible_buffers > 0;
}

const ObjectClass buffer_class = {OBJECT_BUFFER,  "a buffer",   false,         buffer_restore,
                                  buffer_release, managed_save, managed_unsave};
