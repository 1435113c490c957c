/* The MessagePack-RPC envelope. */
#pragma once

#include "proto/fields.h"
#include "proto/pack.h"

enum { PROTOCOL_VERSION = 1 };

/* Holds one decoded value, which borrows from the bytes. Start it as {0}; reuse costs no malloc. */
typedef struct {
    msgpack_zone *zone;
    msgpack_object root;
} Document;

/* Decodes bytes that frame_scan has passed, replacing the previous value. */
bool document_unpack(Document *document, Str frame, Error *error);
/* Scans and decodes bytes that must be exactly one value within the protocol's element limits. */
bool document_parse(Document *document, Str bytes, Error *error);
void document_free(Document *document);

typedef enum { MESSAGE_REQUEST, MESSAGE_REPLY, MESSAGE_NOTIFICATION } MessageType;

typedef struct {
    MessageType type;
    uint32_t id;
    Str method;
    Value fields;      /* a request's fields or a reply's result */
    bool has_envelope; /* its type and id are sound, whatever else is wrong */
    Value error;       /* a reply's error, or NULL */
} Message;

/* On failure `message->id` holds the request's id if it has one, and 0 otherwise. */
bool message_decode(Value root, Message *message, Error *error);

/* Each appends an envelope and leaves its map open. pack_finish ends the message. */
void message_request(Pack *pack, uint32_t id, const char *method);
void message_notification(Pack *pack, const char *method);
void message_reply(Pack *pack, uint32_t id);
/* Leaves the error's map open; message_failure_finish ends the message. */
void message_failure(Pack *pack, uint32_t id, const Error *error);
void message_failure_finish(Pack *pack);

/* Reads the type, id and method from the first bytes of a call. */
bool message_decode_head(Str head, Message *message);
