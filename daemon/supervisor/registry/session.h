/*
 * A session: one client, from its hello until it closes its socket, across any number of workers.
 * This is its record and its legal phases; clients/sessions.c moves it through them.
 *
 * Its peer is the connection that was last greeted. Its claimant is a connection whose hello awaits
 * an answer. A resume waits until the old worker has let go, because kernels there may still be
 * writing to the buffers.
 */
#pragma once

#include "daemon/supervisor/registry/holds.h"

typedef enum {
    SESSION_WAITING,  /* its claimant waits for a worker */
    SESSION_GREETING, /* a worker has the claimant, and has not answered it yet */
    SESSION_LIVE,     /* a worker serves its peer */
    SESSION_MOVING,   /* another worker is taking over its peer */
    SESSION_PARKED,   /* its worker has handed its peer back, and it waits for another */
    SESSION_LEAVING,  /* the client has gone, and its worker is cleaning up */
    SESSION_DETACHED, /* it has no worker, and waits to be resumed */
} SessionPhase;

/* clients/moves.c's. */
typedef struct {
    struct Worker *target;
    List link;     /* among the target's arrivals, or the parked sessions */
    uint32_t call; /* of the worker that it leaves, which waits for the outcome */
    int ring_fd;   /* -1 if the connection has no ring */
    Kept kept_ring;
    uint64_t gather_at; /* it is not asked to rejoin its siblings before this time */
    unsigned gather_count;
} Move;

/* What a session is running, as workers/jobs.c last saw it. */
typedef struct {
    uint64_t id;   /* 0 while it runs nothing */
    uint64_t task; /* the worker's number for the client's latest request */
    uint64_t since_ns, done, total;
    uint32_t method; /* the Method plus 1 while a request is being served */
    uint32_t buffers;
    bool on_device, detached;
    char kernels[BATCH_NAMES_SIZE];
} Job;

typedef struct {
    uint64_t id;
    List link;
    SessionPhase phase;
    User *user;
    pid_t pid;
    char name[64];
    char token[TOKEN_SIZE + 1];
    bool isolated, dumps, lingers, has_device;
    bool is_charged; /* it counts as one of its user's connections */
    unsigned device;

    bool resumable; /* it has been greeted */
    int state_fd;
    Kept kept_state;
    Holds slabs;
    Verdict verdict;      /* what the end of its last worker meant for it */
    unsigned faults;      /* how often it has been a suspect */
    unsigned strikes;     /* how often it has been the likeliest one */
    bool on_probation;    /* it looks like a client that has just caused a fault */
    bool reserves_worker; /* it is isolated, and is charged for a worker while it has none */

    /* Its work in its present worker. */
    End end;              /* why that work has condemned the worker; END_NONE if it has not */
    Job job, seen;        /* the second collects one look at the board */
    uint64_t oldest_task; /* in that look, the task of its oldest unfinished batch */
    uint64_t advanced_at; /* when one of its streams was last seen to advance */
    uint64_t device_ms;   /* the time for which it has had work on the device */

    /* clients/sessions.c's. */
    struct Peer *peer, *claimant;
    struct Worker *worker;
    List worker_link;
    List queue_link; /* while it waits for a worker, or for a resume with no socket left */
    uint64_t since;  /* when that wait began */
    unsigned placements;
    Move move;
} Session;

/* A session in SESSION_WAITING, with a fresh number and token. */
Session *session_create(User *user, Error *error);
/*
 * An earlier supervisor's session, in SESSION_DETACHED, with its state and without a peer. It
 * counts as a connection past any quota.
 */
Session *session_restore(User *user, uint64_t id, Str token, Error *error);
/* It must have no peer, claimant or worker any more. */
void session_destroy(Session *session);
/* Closes the ring that a move carried, if it has one. */
void session_close_ring(Session *session);
/* Each gives NULL if there is none. */
Session *session_find(const Registry *registry, uint64_t id);
Session *session_find_token(const User *user, Str token);

/*
 * Call once the session has what the new phase needs. A step that the table in session.c does not
 * allow is a fault of the supervisor's, and aborts it. The session's record is brought up to date.
 */
void session_set_phase(Session *session, SessionPhase phase);
