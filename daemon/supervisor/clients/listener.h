/* The daemon's socket: its own, or the one that systemd passed. */
#pragma once

#include <sys/stat.h>
#include <sys/un.h>

#include "daemon/supervisor/clients/peer.h"

typedef struct {
    Peers *peers;
    int fd;
    Kept kept;
    int reserve; /* given up for a moment to refuse a client when no descriptor is left */
    uv_poll_t poll;
    bool is_polled;
    struct sockaddr_un address;
    struct stat bound; /* the file that this daemon made, if any */
    uint64_t next_warning;
} Listener;

/*
 * Binds at once, so that a second daemon fails early; connections queue until listener_start. Call
 * listener_close even after a failure.
 */
bool listener_open(Listener *listener, Peers *peers, Error *error);
void listener_start(Listener *listener);
/* Lets connections queue again. */
void listener_pause(Listener *listener);
/* Tells those who have connected why the daemon will not start. */
void listener_refuse_waiting(Listener *listener, const Error *error);
/* The socket's file stays while systemd holds the socket for the next supervisor. */
void listener_close(Listener *listener);
/* For the log. */
const char *listener_name(const Listener *listener);
