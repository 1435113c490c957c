/*
 * A client that sends exactly what it is told to, for tests of the protocol itself. It never
 * resumes by itself. Fields are written as for pack_format: raw_call(raw, "alloc", "{size: 64}").
 * A call that fails returns false or NULL and leaves the reason in `error`.
 */
#pragma once

#include "proto/link.h"
#include "tests/support/format.h"

typedef struct {
    Link link; /* descriptors that came with replies wait in `link.fds` */
    Pack pack;
    Document document;
    Message reply; /* the last one, valid until the next is received */
    Error error;
    uint32_t id;    /* of the last request sent */
    int next_fd;    /* goes with the next message, and stays the caller's; -1 for none */
    int timeout_ms; /* for a reply; a minute at first */
    char token[256];
} Raw;

/* Connects and says nothing. Call raw_close either way. */
bool raw_connect(Raw *raw, const char *socket_path);
/* Connects and says a plain hello. */
bool raw_open(Raw *raw, const char *socket_path);
/* May be called twice. */
void raw_close(Raw *raw);
bool raw_attach_ring(Raw *raw);

/* Sends a request and returns the result of the next reply. A hello's `token` is kept. */
Value raw_call(Raw *raw, const char *method, const char *fields, ...) PRINTF_LIKE(3, 4);
bool raw_request(Raw *raw, const char *method, const char *fields, ...) PRINTF_LIKE(3, 4);
bool raw_notify(Raw *raw, const char *method, const char *fields, ...) PRINTF_LIKE(3, 4);
/* Starts a request whose fields the caller adds to `pack`; raw_finish sends it. */
Pack *raw_begin(Raw *raw, const char *method);
bool raw_finish(Raw *raw);
bool raw_send_bytes(Raw *raw, Str bytes);

/* The next reply's result. Without a reply the error is `internal` and `reply` is zero. */
Value raw_receive(Raw *raw);
/* Whether a reply has come within that time; it is then in `reply`, and `error` if it is one. */
bool raw_poll(Raw *raw, int timeout_ms);
/* Drops replies until the daemon closes the connection. */
bool raw_wait_closed(Raw *raw);
