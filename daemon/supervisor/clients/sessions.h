/* What happens to a session: its hellos, its workers' answers and ends, and its client's leaving.
 */
#pragma once

#include "daemon/supervisor/clients/peer.h"
#include "daemon/supervisor/registry/session.h"
#include "daemon/supervisor/workers/worker.h"

/* A session is given up on once this many workers in a row have ended while taking it over. */
enum { PLACEMENTS_MAX = 3 };

/* The sessions that wait for something, by queue_link. */
typedef struct {
    Registry *registry;
    List claims;    /* for a worker; placement.c serves these */
    List lingering; /* for a resume, with no socket left that shows the client is there */
    List parked;    /* for a worker to move into, by move.link */
} Sessions;

void sessions_init(Sessions *sessions, Registry *registry);
/* Frees the sessions that were not resumed in time. */
void sessions_expire(Sessions *sessions);

/* Takes over the peer, as the claimant of a new session or of the one that it resumes. */
void session_hello(Sessions *sessions, Peer *peer, const HelloRequest *hello);
void session_free(Session *session);

/* Hands the claimant to a worker. */
void session_attach(Session *session, Worker *worker);
/* Answers the claimant with an error. A session that could be resumed still can. */
void session_refused(Sessions *sessions, Session *session, const Error *error);
void session_greeted(Session *session, int *state_fd);
void session_leaving(Session *session);
/* For moves.c: changes the worker that serves it, which may be NULL. */
void session_set_worker(Session *session, Worker *worker);
/* What a worker is told as it gets the session. */
Packet session_adoption(const Session *session, const Worker *worker);
/* No worker serves its peer any more, so its client must resume, and will then hear `verdict`. */
void session_orphan(Sessions *sessions, Session *session);
/* Its worker is gone. */
void session_detach(Sessions *sessions, Session *session);
