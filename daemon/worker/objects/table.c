#include "daemon/worker/objects/table.h"

#include <inttypes.h>

#include "daemon/worker/client.h"

void objects_init(Objects *objects) {
    *objects = (Objects){0};
    list_init(&objects->unused);
    list_init(&objects->freed);
}

static Object *objects_grow(Objects *objects, Error *error) {
    if (objects->count == HANDLES_MAX) {
        error_set(error, ERR_LIMIT, "this client already has %d handles", HANDLES_MAX);
        return NULL;
    }
    if (objects->count == objects->capacity) {
        uint32_t capacity = objects->capacity ? 2 * objects->capacity : 16;
        Object **slots = reallocarray(objects->slots, capacity, sizeof(Object *));
        if (slots) {
            objects->slots = slots;
            objects->capacity = capacity;
        }
    }
    Object *object = objects->count < objects->capacity ? calloc(1, sizeof *object) : NULL;
    if (!object) {
        (void)fail_memory(error);
        return NULL;
    }
    object->slot = objects->count;
    list_append(&objects->unused, &object->link);
    return objects->slots[objects->count++] = object;
}

static bool object_claim(Client *client, Object *object, const ObjectClass *class,
                         const Entry *entry, Error *error) {
    if (!charge_take_handle(&client->task, error))
        return false;
    list_remove(&object->link);
    *object = (Object){.class = class, .entry = *entry, .slot = object->slot};
    memset(&object->buffer, 0, sizeof object->buffer);
    list_init(&object->link);
    return true;
}

Object *object_new(Client *client, const ObjectClass *class, Error *error) {
    Object *object = list_first(&client->objects.unused, Object, link);
    if (!object && !(object = objects_grow(&client->objects, error)))
        return NULL;
    return object_claim(client, object, class, &(Entry){.type = class->type}, error) ? object
                                                                                     : NULL;
}

void object_save(Client *client, const Object *object) {
    StateMemory *memory = client->state.memory;
    Entry *stored = &memory->entries[object->slot];
    Entry entry = object->entry;
    entry.handle = stored->handle;
    *stored = entry;
    memory->entry_count = client->objects.count;
    atomic_signal_fence(memory_order_seq_cst);
    stored->handle = object->entry.handle;
}

void object_publish(Client *client, Object *object, Pack *result, const char *key) {
    object->entry.handle = client->state.memory->next_serial++ * HANDLES_MAX + object->slot;
    object_save(client, object);
    pack_u64(result, key, object->entry.handle);
}

static void object_release(Client *client, Object *object, Stream *last) {
    object->class->release(client, object, last);
    charge_return_handle(&client->task);
    free(object->fences);
    object->fences = NULL;
    object->entry.handle = 0;
    list_remove(&object->link);
    list_prepend(&client->objects.unused, &object->link);
}

void object_discard(Client *client, Object *object) {
    object_release(client, object, client->stream);
}

bool object_lookup(Client *client, uint64_t handle, Object **object, Error *error) {
    uint64_t slot = handle % HANDLES_MAX;
    *object = handle && slot < client->objects.count ? client->objects.slots[slot] : NULL;
    return (*object && (*object)->entry.handle == handle) ||
           fail(error, ERR_BAD_HANDLE, "%" PRIu64 " is not a live handle of this client", handle);
}

bool object_find(Client *client, uint64_t handle, const ObjectClass *class, Object **object,
                 Error *error) {
    if (!object_lookup(client, handle, object, error))
        return false;
    return (*object)->class == class ||
           fail(error, ERR_BAD_HANDLE, "handle %" PRIu64 " is %s, not %s", handle,
                (*object)->class->noun, class->noun);
}

static bool fences_passed(const Fence *fence) {
    while (fence->stream && fence_passed(*fence))
        fence++;
    return !fence->stream;
}

/* Each waits for all that was in flight when it was freed, so they finish in the list's order. */
void objects_reap(Client *client) {
    list_for_each(Object, object, &client->objects.freed, link) {
        if (!fences_passed(object->fences))
            return;
        object_release(client, object, NULL);
    }
}

bool object_free(Client *client, Object *object, const Fence *fences, size_t count, Error *error) {
    if (count) {
        if (!(object->fences = calloc(count + 1, sizeof *fences)))
            return fail_memory(error);
        memcpy(object->fences, fences, count * sizeof *fences);
        list_append(&client->objects.freed, &object->link);
    }
    object->entry.handle = 0;
    object_save(client, object);
    if (object->class->has_blob)
        state_drop_blob(&client->state, &object->entry);
    state_erase(&client->state, object->entry.carried);
    client->generation++;
    if (!count) {
        client->memory_fence = stream_fence(client->stream);
        task_flush(&client->task);
        object_release(client, object, client->stream);
    }
    return true;
}

bool objects_restore(Client *client, const ObjectClass *const *classes, Error *error) {
    const StateMemory *memory = client->state.memory;
    uint64_t live = 0;
    for (uint32_t slot = 0; slot < memory->entry_count; slot++)
        live += memory->entries[slot].handle != 0;
    if (!charge_reserve_handles(&client->task, live, error))
        return false;
    for (uint32_t slot = 0, count = memory->entry_count; slot < count; slot++) {
        Entry entry = memory->entries[slot];
        Object *object = objects_grow(&client->objects, error);
        if (!object)
            return false;
        if (!entry.handle)
            continue;
        if (entry.handle % HANDLES_MAX != slot || entry.type >= OBJECT_TYPE_COUNT ||
            (classes[entry.type]->has_blob && entry.size < 1))
            return fail(error, ERR_INTERNAL, "the session's handle table is damaged");
        if ((classes[entry.type]->has_blob && !state_adopt_blob(&client->state, &entry, error)) ||
            !object_claim(client, object, classes[entry.type], &entry, error) ||
            (classes[entry.type]->restore && !classes[entry.type]->restore(client, object, error)))
            return false;
    }
    return true;
}

void objects_release(Client *client, bool keep) {
    Objects *objects = &client->objects;
    for (uint32_t slot = 0; slot < objects->count; slot++) {
        Object *object = objects->slots[slot];
        if (keep && object->entry.type == OBJECT_BUFFER && !object->entry.shared)
            object->buffer.slab = NULL;
        if (object->entry.handle || object->fences)
            object_release(client, object, NULL);
    }
    if (keep) {
        heap_abandon(&client->heap);
        heap_abandon(&client->pool.heap);
    }
    pool_trim(&client->pool, NULL);
    for (uint32_t slot = 0; slot < objects->count; slot++)
        free(objects->slots[slot]);
    free(objects->slots);
    objects_init(objects);
}
