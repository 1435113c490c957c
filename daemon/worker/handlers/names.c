/* Named buffers. The names are the supervisor's; a named buffer is a shared slab of its own. */
#include "daemon/worker/handlers.h"

#include "daemon/runtime/uplink.h"
#include "proto/param.h"

static bool name_packet(PacketType type, Str name, Packet *packet, Error *error) {
    if (name.size < 1 || name.size > NAME_SIZE_MAX)
        return fail(error, ERR_BAD_ARGUMENT, "name: expected 1 to %d bytes, got %zu", NAME_SIZE_MAX,
                    name.size);
    *packet = (Packet){.type = type};
    memcpy(packet->text, name.data, name.size);
    return true;
}

/* The state says what is intended, so that the next worker can finish it; see session/ledger.c. */
static bool slab_publish(Client *client, const Object *object, const Slab *slab, Packet *packet,
                         Error *error) {
    Publication *publication = &client->state.memory->publication;
    publication->old_slab = object->entry.slab;
    publication->slab = packet->slab = slab->id;
    publication->address = slab->address;
    memcpy(publication->name, packet->text, sizeof publication->name);
    atomic_store(&publication->handle, object->entry.handle);
    return uplink_call(&client->task, packet, -1, NULL, error);
}

/* The buffer moves only once the name is its own, so a refusal changes nothing. */
static bool buffer_publish_copy(Client *client, Object *object, Packet *packet, Error *error) {
    Buffer *buffer = &object->buffer;
    Stream *stream = NULL;
    Slab *slab = NULL;
    if (!client_stream(client, false, 0, &stream, error) ||
        !slab_create_shared(&client->task, buffer->size, false, -1, &slab, error))
        return false;
    if (!stream_copy(stream, slab->address, buffer->address, buffer->size, error) ||
        !stream_wait(stream, error) || !slab_publish(client, object, slab, packet, error)) {
        /* At the worker's end the name may exist after all, and the client must keep the copy. */
        if (!ending_cause(&client->worker->runtime.ending))
            slab_release(&client->task, slab, stream);
        return false;
    }
    Buffer old = *buffer;
    buffer->slab = slab;
    buffer->address = slab->address;
    buffer->managed = NULL;
    buffer_record(object);
    object_save(client, object);
    if (old.managed) /* see wants_exact_buffers */
        warm_put(old.managed, NULL);
    else
        heap_free(&client->heap, old.slab, (Extent){old.address, old.size}, NULL);
    client->generation++;
    return true;
}

bool handle_publish(Client *client, const PublishRequest *request, Pack *result, Error *error) {
    Object *object = NULL;
    Packet packet;
    if (!object_find(client, request->buffer, &buffer_class, &object, error) ||
        !name_packet(PACKET_PUBLISH, request->name, &packet, error) ||
        !element_type_parse(request->type, &packet.flag, error))
        return false;
    Buffer *buffer = &object->buffer;
    if (buffer->kind != BUFFER_DEVICE && buffer->kind != BUFFER_HOST)
        return fail(error, ERR_BAD_ARGUMENT, "a %s buffer cannot be published; use device or host",
                    buffer_kinds[buffer->kind]);
    if (!client_wait(client, NULL, error))
        return false;
    client_count_zeroings(client);
    packet.size = buffer->size;
    if (buffer->slab && !buffer->slab->shared &&
        heap_detach(&client->heap, buffer->slab, (Extent){buffer->address, buffer->size})) {
        buffer_record(object);
        object_save(client, object);
    }
    if (!(buffer->slab && buffer->slab->shared
              ? slab_publish(client, object, buffer->slab, &packet, error)
              : buffer_publish_copy(client, object, &packet, error)))
        return false;
    buffer_make_visible(client, object);
    object_save(client, object);
    pack_u64(result, "address", buffer->address);
    return true;
}

static bool buffer_open(Client *client, Buffer *buffer, Packet *packet, Error *error) {
    packet->client = client->id;
    if (!uplink_call(&client->task, packet, -1, NULL, error))
        return false;
    /* The answer came with a hold, which bridges the time until slab_open has its own. */
    Slab *slab = NULL;
    bool opened = slab_open(&client->task, packet->slab, true, &slab, error);
    uplink_send(&(Packet){.type = PACKET_SLAB_UNHOLD, .slab = packet->slab, .client = client->id},
                -1);
    if (opened)
        *buffer = (Buffer){.kind = slab->host ? BUFFER_HOST : BUFFER_DEVICE,
                           .address = slab->address,
                           .size = packet->size,
                           .slab = slab};
    return opened;
}

bool handle_open(Client *client, const OpenRequest *request, Pack *result, Error *error) {
    Packet packet;
    Object *object = name_packet(PACKET_OPEN, request->name, &packet, error)
                         ? object_new(client, &buffer_class, error)
                         : NULL;
    if (!object)
        return false;
    if (!buffer_open(client, &object->buffer, &packet, error)) {
        object_discard(client, object);
        return false;
    }
    buffer_make_visible(client, object);
    buffer_record(object);
    object_publish(client, object, result, "buffer");
    pack_u64(result, "address", object->buffer.address);
    pack_u64(result, "size", object->buffer.size);
    pack_text(result, "kind", buffer_kinds[object->buffer.kind]);
    if (packet.flag)
        pack_text(result, "type", element_types[packet.flag]);
    return true;
}

bool handle_remove(Client *client, const RemoveRequest *request, Pack *result, Error *error) {
    (void)result;
    Packet packet;
    return name_packet(PACKET_REMOVE, request->name, &packet, error) &&
           uplink_call(&client->task, &packet, -1, NULL, error);
}
