/* What happens to a session: its hellos, its workers' answers and ends, and its client's leaving.
 */
#pragma once

#include "daemon/supervisor/clients/peer.h"
#include "daemon/supervisor/registry/session.h"
#include "daemon/supervisor/workers/worker.h"

/* The sessions that wait for something, by queue_link. */
typedef struct {
    Registry *registry;
    List claims;    /* for a worker; placement.c serves these */
    List lingering; /* for a resume, with no socket left that shows the client is there */
} Sessions;

void sessions_init(Sessions *sessions, Registry *registry);
/* Frees the sessions that were not resumed in time. */
void sessions_expire(Sessions *sessions);

/* Takes over the peer, as the claimant of a new session or of the one that it resumes. */
void session_hello(Sessions *sessions, Peer *peer, const HelloRequest *hello);
void session_free(Session *session);
/* NULL unless that worker serves the session. */
Session *session_in_worker(const Worker *worker, uint64_t id);

/* Hands the claimant to a worker. */
void session_attach(Session *session, Worker *worker);
/* Answers the claimant with an error. A session that could be resumed still can. */
void session_refused(Sessions *sessions, Session *session, const Error *error);
void session_greeted(Session *session, int *state_fd);
void session_leaving(Session *session);
/* Its worker is gone. */
void session_detach(Sessions *sessions, Session *session);
