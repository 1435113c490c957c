/*
 * One end of a connection: whole messages in and out, by socket or, once attached, through the
 * ring. With a ring, a message that is large or carries a descriptor leaves a marker there and
 * travels by socket, and a nil byte between messages on the socket wakes a sleeping peer. A Link
 * belongs to one thread at a time.
 */
#pragma once

#include "proto/fdpass.h"
#include "proto/ring.h"

typedef enum {
    LINK_OK,
    LINK_EMPTY,   /* no whole message yet */
    LINK_CLOSED,  /* the peer is gone, and all that it sent has been received */
    LINK_REFUSED, /* the peer broke the framing or a limit; the Error says how */
} LinkStatus;

typedef struct {
    int socket;
    FdQueue fds; /* a message that declares `fds` takes them from here */
    bool closed;

    char *input;
    size_t begin, end, capacity;
    FrameScanner scanner;
    char *backlog; /* posted bytes that the socket has not taken yet */
    size_t backlog_size;

    RingMemory *memory; /* NULL without a ring */
    Ring in, out;
    char *record;
    bool marked; /* the ring said that the next message is on the socket */
} Link;

/* Takes over a connected socket. */
void link_open(Link *link, int socket);
/* Closes this process's descriptor and mapping only, so it is safe in a forked child. */
void link_close(Link *link);
/* Maps the ring in `fd`, which stays the caller's. */
bool link_attach_ring(Link *link, int fd, bool is_worker, Error *error);

/*
 * Sends one message and `fd` (-1 for none), blocking while the peer is behind. False when the peer
 * is gone; what it sent before that can still be received.
 */
bool link_send(Link *link, Str message, int fd);
/*
 * The same without a descriptor, but up to 1 MiB that the socket cannot take waits in the link, so
 * a peer may pipeline deeply before it reads. link_sleep and link_send move it on; link_flush all
 * of it.
 */
bool link_post(Link *link, Str message);
bool link_flush(Link *link);
/* Whether the peer is so far behind that sending this much might block. */
bool link_is_congested(Link *link, size_t size);
/* Never blocks. The scanned frame is this end's own copy, valid until the next call on the link. */
LinkStatus link_receive(Link *link, Str *frame, Error *error);
/* Whether more input is known to be waiting. Makes no system call. */
bool link_has_input(Link *link);
/* Sleeps until link_receive may have news, a signal arrives or `timeout_ms` passes (-1: never). */
void link_sleep(Link *link, int timeout_ms);
