#include "daemon/worker/session/restore.h"

#include "daemon/worker/handlers.h"
#include "daemon/worker/handlers/graphs.h"
#include "daemon/worker/session/ledger.h"
#include "daemon/worker/texture/texture.h"

static const ObjectClass *const classes[OBJECT_TYPE_COUNT] = {
    [OBJECT_BUFFER] = &buffer_class, [OBJECT_MODULE] = &module_class,
    [OBJECT_STREAM] = &stream_class, [OBJECT_EVENT] = &event_class,
    [OBJECT_GRAPH] = &graph_class,   [OBJECT_TEXTURE] = &texture_class,
};

/* Without this, a buffer whose zeroing never ran would show the bytes of its memory's last user. */
static bool zeroings_repeat(Client *client, Error *error) {
    StateMemory *memory = client->state.memory;
    Stream *stream = NULL;
    for (uint32_t slot = 0; client->adoption.verdict.in_flight && slot < client->objects.count;
         slot++) {
        const Object *object = client->objects.slots[slot];
        const Buffer *buffer = &object->buffer;
        if (object->entry.handle && object->entry.zeroing > atomic_load(&memory->zeroings_done) &&
            object->class == &buffer_class && buffer->slab &&
            !(client_stream(client, false, 0, &stream, error) &&
              stream_fill(stream, buffer->address, buffer->size, (Str){"", 1}, error)))
            return false;
    }
    if (!stream_wait(stream, error))
        return false;
    atomic_store(&memory->zeroings_done, atomic_load(&memory->zeroings_begun));
    return true;
}

bool client_restore(Client *client, Error *error) {
    Task *task = &client->task;
    int fd = -1;
    task->restoring = true;
    bool restored =
        uplink_call(task, &(Packet){.type = PACKET_STATE, .client = client->id}, -1, &fd, error) &&
        state_open(&client->state, task, fd, error) && ledger_recover(client, error) &&
        objects_restore(client, classes, error) && zeroings_repeat(client, error);
    task->restoring = false;
    return restored;
}
