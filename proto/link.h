/*
 * One end of a connection: whole messages in and out, by socket or, once attached, through the
 * ring. With a ring, a message that is large or carries a descriptor leaves a marker there and
 * travels by socket, and a nil byte between messages on the socket wakes a sleeping peer. A Link
 * belongs to one thread at a time.
 */
#pragma once

#include <signal.h>

#include "proto/fdpass.h"
#include "proto/ring.h"

typedef enum {
    LINK_OK,
    LINK_EMPTY,   /* no whole message yet */
    LINK_CLOSED,  /* the peer is gone, and all that it sent has been received */
    LINK_REFUSED, /* the peer broke the framing or a limit; the Error says how */
    LINK_DROPPED, /* `admit` refused a message; the frame is only its beginning */
} LinkStatus;

enum { LINK_HEAD_SIZE = 64 };

typedef struct Link {
    int socket;
    FdQueue fds; /* a message that declares `fds` takes them from here */
    bool closed;

    /* Both are optional. `admit` is asked before the input's buffer gets another size. */
    bool (*admit)(struct Link *link, size_t capacity);
    const sigset_t *sleep_mask; /* the signal mask during link_sleep */

    char *input;
    size_t begin, end, capacity;
    FrameScanner scanner;
    size_t dropped;            /* bytes so far of a message that was not admitted */
    char head[LINK_HEAD_SIZE]; /* its first bytes */
    char *backlog;             /* posted bytes that the socket has not taken yet */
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
/* Gives up the buffer of a large message, which ends the life of the last frame. */
void link_trim(Link *link);
/* Whether more input is known to be waiting. Makes no system call. */
bool link_has_input(Link *link);
/* Sleeps until link_receive may have news, a signal arrives or `timeout_ms` passes (-1: never). */
void link_sleep(Link *link, int timeout_ms);

/* What one end holds of a connection, apart from its descriptors. Another process can go on. */
typedef struct {
    Str input;                  /* received and not yet returned as a message */
    Str backlog;                /* posted and not yet sent */
    uint32_t consumed, written; /* its positions in the ring */
    bool marked;
} LinkSnapshot;

/* False while the link holds something that a snapshot cannot, such as a descriptor. */
bool link_can_snapshot(const Link *link);
/* The bytes are valid until the next call on the link. */
LinkSnapshot link_snapshot(const Link *link);
/* For a link that was just opened, and has the ring if the first had one. */
bool link_restore(Link *link, const LinkSnapshot *snapshot, Error *error);
