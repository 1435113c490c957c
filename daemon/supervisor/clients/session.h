/*
 * A client, from its hello until it closes its socket, across any number of workers.
 *
 *     phase      worker  peer                   claimant             next
 *     WAITING    no      the old one, or none   yes                  GREETING, DETACHED
 *     GREETING   yes     the old one, or none   yes                  LIVE, WAITING, DETACHED
 *     LIVE       yes     yes                    if it resumes early  LEAVING, DETACHED, WAITING
 *     LEAVING    yes     no                     no                   (freed)
 *     DETACHED   no      the old one, or none   no                   WAITING
 *
 * The claimant is the connection whose hello awaits an answer. A resume waits until the old worker
 * is gone, because its kernels may still be writing to the buffers.
 */
#pragma once

#include "daemon/supervisor/clients/peer.h"
#include "daemon/supervisor/workers/worker.h"

typedef enum {
    SESSION_WAITING,
    SESSION_GREETING,
    SESSION_LIVE,
    SESSION_LEAVING,
    SESSION_DETACHED,
} SessionPhase;

typedef struct {
    List link;
    List
        queue_link; /* while it has a claimant and is not GREETING, or is DETACHED without a peer */
    List worker_link;
    SessionPhase phase;
    uint64_t id;
    User *user;
    pid_t pid;
    char name[64];
    char token[TOKEN_SIZE + 1];
    bool isolated, dumps, lingers, has_device, is_charged;
    unsigned device;

    Peer *peer, *claimant;
    uint64_t since; /* when the claimant came, or the old peer went */
    unsigned placements;
    Worker *worker;

    bool resumable; /* it has been greeted */
    int state_fd;
    Holds slabs;
    Verdict verdict;
    unsigned faults;
} Session;

extern List sessions;
extern List claims; /* of sessions that wait to be placed, by queue_link */

/* Takes over the peer. */
void session_hello(Peer *peer, const HelloRequest *hello);
void session_free(Session *session);
Session *session_in_worker(const Worker *worker, uint64_t id);

/* Hands the claimant to a worker. */
void session_attach(Session *session, Worker *worker);
/* Answers the claimant with an error. A session that could be resumed still can. */
void session_refused(Session *session, const Error *error);
void session_greeted(Session *session, int *state_fd);
void session_leaving(Session *session);
/* Its worker is gone. */
void session_detach(Session *session);

/* Frees the sessions that were not resumed in time. */
void sessions_expire(void);
