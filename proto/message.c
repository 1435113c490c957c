#include "proto/message.h"

#include "proto/frame.h"

enum { ZONE_CHUNK_SIZE = 8192 };

bool document_unpack(Document *document, Str frame, Error *error) {
    if (document->zone)
        msgpack_zone_clear(document->zone);
    else
        document->zone = msgpack_zone_new(ZONE_CHUNK_SIZE);
    if (!document->zone)
        return fail_memory(error);
    msgpack_unpack_return result =
        msgpack_unpack(frame.data, frame.size, NULL, document->zone, &document->root);
    if (result == MSGPACK_UNPACK_NOMEM_ERROR)
        return fail_memory(error);
    return result == MSGPACK_UNPACK_SUCCESS || fail(error, ERR_PROTOCOL, "malformed msgpack");
}

bool document_parse(Document *document, Str bytes, Error *error) {
    FrameScanner scanner = {0};
    FrameStatus status = frame_scan(&scanner, bytes, SIZE_MAX, error);
    if (status == FRAME_REFUSED)
        return false;
    if (status == FRAME_PARTIAL || scanner.size != bytes.size)
        return fail(error, ERR_PROTOCOL, "the bytes are not exactly one msgpack value");
    return document_unpack(document, bytes, error);
}

void document_free(Document *document) {
    msgpack_zone_free(document->zone);
    document->zone = NULL;
}

static bool call_decode(Value method, Value params, Message *message, Error *error) {
    static const msgpack_object no_fields = {.type = MSGPACK_OBJECT_MAP};
    if (!value_decode(method, FIELD_STR, &message->method, error))
        return fail(error, ERR_PROTOCOL, "the method must be a string");
    if (params->type == MSGPACK_OBJECT_ARRAY && params->via.array.size <= 1)
        message->fields = params->via.array.size ? params->via.array.ptr : &no_fields;
    if (!message->fields ||
        !value_decode(message->fields, FIELD_MAP, (void *)&message->fields, error))
        return fail(error, ERR_PROTOCOL, "the parameters must be an array holding one map");
    return true;
}

bool message_decode(Value root, Message *message, Error *error) {
    *message = (Message){0};
    uint32_t size = root->type == MSGPACK_OBJECT_ARRAY ? root->via.array.size : 0;
    Value parts = size ? root->via.array.ptr : NULL;
    uint32_t type = 0;
    if (!size || !value_decode(parts, FIELD_U32, &type, error) || type > MESSAGE_NOTIFICATION ||
        size != (type == MESSAGE_NOTIFICATION ? 3 : 4))
        return fail(error, ERR_PROTOCOL,
                    "a message is [0, id, method, [fields]] or [2, method, [fields]]");
    message->type = type;
    if (type != MESSAGE_NOTIFICATION && !value_decode(&parts[1], FIELD_U32, &message->id, error))
        return fail(error, ERR_PROTOCOL, "the id must be an unsigned 32-bit integer");
    message->has_envelope = true;
    if (type != MESSAGE_REPLY)
        return call_decode(&parts[size - 2], &parts[size - 1], message, error);
    message->error = parts[2].type == MSGPACK_OBJECT_NIL ? NULL : &parts[2];
    message->fields = &parts[3];
    return true;
}

static void message_open(Pack *pack, MessageType type, uint32_t id) {
    pack_array(pack, NULL);
    pack_u64(pack, NULL, type);
    if (type != MESSAGE_NOTIFICATION)
        pack_u64(pack, NULL, id);
}

static void message_call(Pack *pack, MessageType type, uint32_t id, const char *method) {
    message_open(pack, type, id);
    pack_text(pack, NULL, method);
    pack_array(pack, NULL);
    pack_map(pack, NULL);
}

void message_request(Pack *pack, uint32_t id, const char *method) {
    message_call(pack, MESSAGE_REQUEST, id, method);
}

void message_notification(Pack *pack, const char *method) {
    message_call(pack, MESSAGE_NOTIFICATION, 0, method);
}

void message_reply(Pack *pack, uint32_t id) {
    message_open(pack, MESSAGE_REPLY, id);
    pack_nil(pack, NULL);
    pack_map(pack, NULL);
}

void message_failure(Pack *pack, uint32_t id, const Error *error) {
    message_open(pack, MESSAGE_REPLY, id);
    pack_error(pack, NULL, error);
}

void message_failure_finish(Pack *pack) {
    pack_end(pack);
    pack_nil(pack, NULL);
    pack_finish(pack);
}

bool message_decode_head(Str head, Message *message) {
    uint8_t tag = (uint8_t)head.data[0];
    size_t at = tag == 0xdd ? 5 : tag == 0xdc ? 3 : 1;
    msgpack_object parts[3] = {0};
    for (size_t i = 0; i < COUNT_OF(parts); i++) {
        /* Numbers and strings need no memory, and a container here would be no call. */
        tag = at < head.size ? (uint8_t)head.data[at] : 0x90;
        msgpack_unpacked part = {0};
        if ((tag >= 0x80 && tag < 0xa0) || (tag >= 0xdc && tag < 0xe0) ||
            msgpack_unpack_next(&part, head.data, head.size, &at) != MSGPACK_UNPACK_SUCCESS)
            break;
        parts[i] = part.data;
        msgpack_unpacked_destroy(&part);
    }
    Error ignored;
    uint32_t type = 0;
    *message = (Message){.has_envelope = true};
    if (!value_decode(&parts[0], FIELD_U32, &type, &ignored) ||
        (type != MESSAGE_REQUEST && type != MESSAGE_NOTIFICATION))
        return false;
    message->type = type;
    return (type == MESSAGE_NOTIFICATION ||
            value_decode(&parts[1], FIELD_U32, &message->id, &ignored)) &&
           value_decode(&parts[type == MESSAGE_REQUEST ? 2 : 1], FIELD_STR, &message->method,
                        &ignored);
}
