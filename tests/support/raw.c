#include "tests/support/raw.h"

#include <stdio.h>
#include <sys/socket.h>
#include <sys/un.h>

bool raw_connect(Raw *raw, const char *socket_path) {
    *raw = (Raw){.next_fd = -1, .timeout_ms = 60000};
    link_open(&raw->link, socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0));
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    if (strlen(socket_path) >= sizeof address.sun_path)
        return fail(&raw->error, ERR_INTERNAL, "%s is too long for a socket", socket_path);
    memcpy(address.sun_path, socket_path, strlen(socket_path));
    return connect(raw->link.socket, (struct sockaddr *)&address, sizeof address) == 0 ||
           fail_errno(&raw->error, "connect");
}

bool raw_open(Raw *raw, const char *socket_path) {
    return raw_connect(raw, socket_path) && raw_call(raw, "hello", "{version: 1}");
}

void raw_close(Raw *raw) {
    link_close(&raw->link);
    pack_free(&raw->pack);
    document_free(&raw->document);
    error_clear(&raw->error);
}

bool raw_attach_ring(Raw *raw) {
    if (!raw_call(raw, "ring", "{}"))
        return false;
    CLEANUP(fd_close) int fd = fd_queue_take(&raw->link.fds);
    return link_attach_ring(&raw->link, fd, false, &raw->error);
}

bool raw_send_bytes(Raw *raw, Str bytes) {
    return link_send(&raw->link, bytes, fd_take(&raw->next_fd)) ||
           fail(&raw->error, ERR_INTERNAL, "the daemon closed the connection before a send");
}

Pack *raw_begin(Raw *raw, const char *method) {
    pack_reset(&raw->pack);
    message_request(&raw->pack, ++raw->id, method);
    return &raw->pack;
}

bool raw_finish(Raw *raw) {
    pack_finish(&raw->pack);
    return raw_send_bytes(raw, pack_bytes(&raw->pack));
}

PRINTF_LIKE(4, 0)
static bool raw_send(Raw *raw, MessageType type, const char *method, const char *fields,
                     va_list arguments) {
    pack_reset(&raw->pack);
    if (type == MESSAGE_REQUEST)
        pack_format(&raw->pack, "[0, %u, %s, [", ++raw->id, method);
    else
        pack_format(&raw->pack, "[2, %s, [", method);
    pack_vformat(&raw->pack, fields, arguments);
    return raw_finish(raw);
}

bool raw_request(Raw *raw, const char *method, const char *fields, ...) {
    va_list arguments;
    va_start(arguments, fields);
    bool sent = raw_send(raw, MESSAGE_REQUEST, method, fields, arguments);
    va_end(arguments);
    return sent;
}

bool raw_notify(Raw *raw, const char *method, const char *fields, ...) {
    va_list arguments;
    va_start(arguments, fields);
    bool sent = raw_send(raw, MESSAGE_NOTIFICATION, method, fields, arguments);
    va_end(arguments);
    return sent;
}

Value raw_call(Raw *raw, const char *method, const char *fields, ...) {
    va_list arguments;
    va_start(arguments, fields);
    /* A refusal may have been sent before the connection closed, so a failed send still reads. */
    raw_send(raw, MESSAGE_REQUEST, method, fields, arguments);
    va_end(arguments);
    Value result = raw_receive(raw);
    if (result && raw->reply.id != raw->id) {
        error_set(&raw->error, ERR_INTERNAL, "request %u got reply %u", raw->id, raw->reply.id);
        return NULL;
    }
    if (map_get(result, "token"))
        snprintf(raw->token, sizeof raw->token, "%.*s", STR_ARG(map_str(result, "token")));
    return result;
}

static LinkStatus raw_next_frame(Raw *raw, int timeout_ms, Str *frame) {
    uint64_t end = now_ns() + (uint64_t)timeout_ms * NS_PER_MS;
    for (;;) {
        LinkStatus status = link_receive(&raw->link, frame, &raw->error);
        uint64_t now = now_ns();
        if (status != LINK_EMPTY || now >= end)
            return status;
        link_sleep(&raw->link, (int)((end - now) / NS_PER_MS) + 1);
    }
}

bool raw_poll(Raw *raw, int timeout_ms) {
    Str frame;
    error_clear(&raw->error);
    raw->reply = (Message){0};
    LinkStatus status = raw_next_frame(raw, timeout_ms, &frame);
    if (status == LINK_EMPTY)
        return fail(&raw->error, ERR_INTERNAL, "no reply came within %d ms", timeout_ms);
    if (status == LINK_CLOSED)
        return fail(&raw->error, ERR_INTERNAL, "the daemon closed the connection");
    if (status != LINK_OK || !document_unpack(&raw->document, frame, &raw->error) ||
        !message_decode(&raw->document.root, &raw->reply, &raw->error) ||
        raw->reply.type != MESSAGE_REPLY) {
        raw->error.code = ERR_INTERNAL;
        return fail_within(&raw->error, "the daemon sent something that is no reply");
    }
    if (raw->reply.error)
        map_error(raw->reply.error, &raw->error);
    return true;
}

Value raw_receive(Raw *raw) {
    return raw_poll(raw, raw->timeout_ms) && !raw->reply.error ? raw->reply.fields : NULL;
}

bool raw_wait_closed(Raw *raw) {
    while (raw_poll(raw, raw->timeout_ms))
        continue;
    return raw->link.closed;
}
