/*
 * A message's way from bytes to a decoded request, as the worker and the supervisor take it, and
 * the way back of whatever refusal results. A refusal quotes the client, yet must stay valid.
 */
#include "proto/message.h"
#include "proto/requests.h"
#include "tests/fuzz/fuzz.h"

static Document request_document, reply_document;
static Pack pack;

static void refusal_round_trip(uint32_t id, Error *error) {
    require(error->code > ERR_NONE && error->code < ERR_INTERNAL && error->message[0]);
    pack_reset(&pack);
    message_failure(&pack, id, error);
    message_failure_finish(&pack);
    Message reply;
    Error decoded = {0};
    require(!pack.failed && document_parse(&reply_document, pack_bytes(&pack), &decoded));
    require(message_decode(&reply_document.root, &reply, &decoded));
    require(reply.type == MESSAGE_REPLY && reply.id == id && reply.error);
    map_error(reply.error, &decoded);
    require(decoded.code == error->code && strlen(decoded.message) == strlen(error->message));
    error_clear(error);
}

/* Parts of a request are packed again, for the compiler and for a graph's record. */
static void value_round_trip(Value value) {
    Error error = {0};
    pack_reset(&pack);
    pack_object(&pack, NULL, value);
    require(document_parse(&reply_document, pack_bytes(&pack), &error));
    require(reply_document.root.type == value->type);
}

static void request_inspect(Method method, const Request *request, Str bytes) {
    Place place;
    Error error = {0};
    if (method == METHOD_write)
        require(request->write.has.buffer && str_within(request->write.data, bytes));
    if (method == METHOD_compile) {
        Str source = request->compile.source;
        require(str_within(source, bytes) &&
                (!source.size || !memchr(source.data, 0, source.size)));
    }
    if (method == METHOD_launch)
        require(request->launch.kernel && request->launch.grid && request->launch.block);
    if (method == METHOD_copy && !place_decode(request->copy.to, &place, &error))
        refusal_round_trip(0, &error);
}

static bool call_decode(const Message *message, Str bytes, Error *error) {
    HelloRequest hello;
    Method method;
    Request request;
    require(str_within(message->method, bytes) && message->fields->type == MSGPACK_OBJECT_MAP);
    value_round_trip(message->fields);
    if (str_is(message->method, "hello"))
        return hello_request_decode(message->fields, &hello, error);
    if (!method_parse(message->method, &method, error) ||
        !request_decode(method, message->fields, &request, error))
        return false;
    require(str_is(message->method, method_name(method)));
    request_inspect(method, &request, bytes);
    return true;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    Str bytes = {(const char *)data, size};
    Message message = {0};
    Error error = {0};
    if (!document_parse(&request_document, bytes, &error) ||
        !message_decode(&request_document.root, &message, &error) ||
        (message.type != MESSAGE_REPLY && !call_decode(&message, bytes, &error)))
        refusal_round_trip(message.id, &error);
    else if (message.error)
        map_error(message.error, &error);
    error_clear(&error);
    return 0;
}
