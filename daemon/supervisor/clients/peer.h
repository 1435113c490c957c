/*
 * A client's socket, as long as the supervisor has it. The supervisor reads exactly the first
 * message. While a worker serves the socket it only keeps it, so that after the worker's end it can
 * close the sending side and still see whether the client is there.
 */
#pragma once

#include "daemon/supervisor/registry/registry.h"
#include "proto/message.h"

typedef struct Peer Peer;
/* Gets a connection's first request, which lasts only for the call, and takes over the peer. */
typedef void PeerRequest(void *context, Peer *peer, const Message *request);
typedef void PeerHangup(void *context, void *owner);

/* All peers, and how the layer above hears from them. */
typedef struct {
    Registry *registry;
    List waiting;        /* those that have a deadline: for their hello, or for taking an answer */
    uid_t ambiguous_uid; /* see access_ambiguous_uid */
    PeerRequest *on_request;
    void *context;
} Peers;

struct Peer {
    Peers *peers;
    User *user;
    pid_t pid;
    int fd;
    uint32_t hello_id;
    Kept kept; /* once it is a session's connection */

    /* peer.c's. */
    List link; /* while it has a deadline */
    uint64_t deadline;
    uv_poll_t poll;
    char *hello;
    size_t hello_size;
    Pack reply;
    size_t reply_sent;
    PeerHangup *on_hangup;
    void *context, *owner;
};

void peers_init(Peers *peers, Registry *registry, PeerRequest *on_request, void *context);

/* Takes over a socket that was just accepted, and waits for its hello. */
void peer_accept(Peers *peers, int fd);
/* The connection that an earlier supervisor kept for that session, or NULL. */
Peer *peer_restore(Peers *peers, User *user, uint64_t session);
/* Accepts NULL. */
void peer_free(Peer *peer);
bool peer_has_closed(const Peer *peer);
/* Answers hello with an error, and frees the peer. During a restart it is told to try again. */
void peer_refuse(Peer *peer, const Error *error);
/* Sends what the caller has packed into `reply`, and then frees the peer. */
void peer_answer(Peer *peer);
/* As peer_refuse, for a socket that there is no room to keep. It is closed. */
void socket_refuse(int fd, uint32_t id, const Error *error);
/* Lets the client read the end of the stream, drops what it sends, and reports when it closes. */
void peer_orphan(Peer *peer, PeerHangup *on_hangup, void *context, void *owner);

/* Drops the peers that are too slow, or all that have not been handed on. */
void peers_expire(Peers *peers, bool all);
bool peers_are_waiting(const Peers *peers);
