#include "daemon/supervisor/clients/sessions.h"

#include <inttypes.h>
#include <stdio.h>

#include "daemon/supervisor/log.h"
#include "daemon/supervisor/workers/fleet.h"

void sessions_init(Sessions *sessions, Registry *registry) {
    sessions->registry = registry;
    list_init(&sessions->parked);
    list_init(&sessions->claims);
    list_init(&sessions->lingering);
}

static void session_enqueue(Session *session, List *queue) {
    list_remove(&session->queue_link);
    list_append(queue, &session->queue_link);
    Core *core = session->user->registry->core;
    session->since = core_now(core);
    core_wake(core);
}

void session_set_worker(Session *session, Worker *worker) {
    Worker *old = session->worker;
    session->worker = worker;
    session->job = (Job){0};
    session->end.kind = END_NONE;
    if (old) {
        list_remove(&session->worker_link);
        if (--old->session_count == 0)
            fleet_worker_idle(old);
    }
    if (worker) {
        list_prepend(&worker->sessions, &session->worker_link);
        worker->session_count++;
    }
    /* Otherwise new isolated clients could take the place that this one needs to come back. */
    bool reserves = !worker && session->isolated && session->resumable;
    user_refund(session->user, RESOURCE_WORKERS, session->reserves_worker);
    user_charge_forced(session->user, RESOURCE_WORKERS, reserves);
    session->reserves_worker = reserves;
}

static void claimant_refuse(Session *session, const Error *error) {
    if (session->claimant)
        peer_refuse(session->claimant, error);
    session->claimant = NULL;
    list_remove(&session->queue_link);
}

static void claimant_deny(Session *session) {
    claimant_refuse(session,
                    &(Error){.code = ERR_DENIED, .message = "hello: that session has ended"});
}

void session_free(Session *session) {
    log_line(LEVEL_DEBUG, "client %" PRIu64 " is gone", session->id);
    claimant_deny(session);
    session_set_worker(session, NULL);
    peer_free(session->peer);
    session_destroy(session);
}

static Session *session_new(const Peer *peer, const HelloRequest *hello, Error *error) {
    Session *session = session_create(peer->user, error);
    if (!session)
        return NULL;
    session->isolated = hello->isolated || hello->coredump;
    session->dumps = hello->coredump;
    session->has_device = hello->has.device;
    session->device = hello->device;
    snprintf(session->name, sizeof session->name, "%.*s", STR_ARG(hello->name));
    log_line(LEVEL_DEBUG, "client %" PRIu64 " '%s' connects: uid %u, pid %d", session->id,
             session->name, peer->user->uid, peer->pid);
    return session;
}

static Session *session_by_token(const User *user, Str token, Error *error) {
    Session *session = session_find_token(user, token);
    /* A client that gave up waiting for its resume may try again. */
    if (session && session->claimant && session->phase != SESSION_GREETING &&
        peer_has_closed(session->claimant)) {
        peer_free(session->claimant);
        session->claimant = NULL;
    }
    if (!session || !session->resumable || session->phase == SESSION_LEAVING)
        error_set(error, ERR_DENIED,
                  "hello: this user has no session with that token; it may have expired");
    else if (session->claimant)
        error_set(error, ERR_DENIED, "hello: another connection is resuming that session");
    else
        return session;
    return NULL;
}

void session_hello(Sessions *sessions, Peer *peer, const HelloRequest *hello) {
    Error error = {0};
    Session *session = hello->has.resume ? session_by_token(peer->user, hello->resume, &error)
                                         : session_new(peer, hello, &error);
    if (!session) {
        peer_refuse(peer, &error);
        return;
    }
    session->claimant = peer;
    session->pid = peer->pid;
    session->lingers = hello->linger || !hello->has.linger;
    session->placements = 0;
    if (session->phase == SESSION_DETACHED)
        session_set_phase(session, SESSION_WAITING);
    session_enqueue(session, &sessions->claims);
}

Packet session_adoption(const Session *session, const Worker *worker) {
    Packet packet = {.type = PACKET_ADOPT,
                     .client = session->id,
                     .adoption = {.isolated = worker->role != WORKER_SHARED}};
    memcpy(packet.adoption.token, session->token, sizeof session->token);
    return packet;
}

void session_attach(Session *session, Worker *worker) {
    list_remove(&session->queue_link);
    session_set_worker(session, worker);
    session_set_phase(session, SESSION_GREETING);
    session->placements++;
    holds_begin_recount(&session->slabs);
    Packet packet = session_adoption(session, worker);
    packet.adoption.hello_id = session->claimant->hello_id;
    packet.adoption.resumed = session->resumable;
    packet.adoption.verdict = session->verdict;
    worker_send(worker, &packet, session->claimant->fd);
}

/* With no worker and no claimant: its old socket, or else the clock, decides how long it stays. */
static void session_linger(Sessions *sessions, Session *session) {
    if (session->phase != SESSION_DETACHED)
        session_set_phase(session, SESSION_DETACHED);
    if (!session->peer)
        session_enqueue(session, &sessions->lingering);
}

void session_refused(Sessions *sessions, Session *session, const Error *error) {
    claimant_refuse(session, error);
    if (session->phase != SESSION_WAITING && session->phase != SESSION_GREETING)
        return;
    session_set_worker(session, NULL);
    if (session->resumable)
        session_linger(sessions, session);
    else
        session_free(session);
}

void session_greeted(Session *session, int *state_fd) {
    if (session->phase != SESSION_GREETING)
        return;
    Store *store = session->user->registry->store;
    if (!session->resumable && (session->state_fd = fd_take(state_fd)) >= 0)
        store_keep(store, &session->kept_state, KEPT_STATE, session->id, session->state_fd);
    session->resumable = session->state_fd >= 0;
    peer_free(session->peer);
    session->peer = session->claimant;
    session->claimant = NULL;
    store_keep(store, &session->peer->kept, KEPT_CONNECTION, session->id, session->peer->fd);
    session->verdict = (Verdict){0};
    session_set_phase(session, SESSION_LIVE);
    holds_end_recount(&session->slabs);
}

void session_leaving(Session *session) {
    if (session->phase != SESSION_LIVE)
        return;
    claimant_deny(session);
    peer_free(session->peer);
    session->peer = NULL;
    session_set_phase(session, SESSION_LEAVING);
}

static void session_hung_up(void *context, void *owner) {
    Sessions *sessions = context;
    Session *session = owner;
    peer_free(session->peer);
    session->peer = NULL;
    if (session->phase != SESSION_DETACHED)
        return;
    if (session->lingers)
        session_linger(sessions, session);
    else
        session_free(session);
}

static void session_await_resume(Sessions *sessions, Session *session) {
    if (session->claimant) {
        session_set_phase(session, SESSION_WAITING);
        session_enqueue(session, &sessions->claims);
    } else {
        session_linger(sessions, session);
    }
}

void session_orphan(Sessions *sessions, Session *session) {
    session->placements = 0;
    if (session->peer)
        peer_orphan(session->peer, session_hung_up, sessions, session);
    session_await_resume(sessions, session);
}

void session_detach(Sessions *sessions, Session *session) {
    const Worker *worker = session->worker;
    SessionPhase phase = session->phase;
    if (phase == SESSION_GREETING &&
        (worker->failure.code || session->placements == PLACEMENTS_MAX)) {
        Error error = worker->failure;
        if (!error.code)
            error_set(&error, ERR_INTERRUPTED, "%s", worker->end.reason);
        error_prefix(&error, "hello: no worker could be started");
        session_refused(sessions, session, &error);
        return;
    }
    if (phase == SESSION_LEAVING || (phase == SESSION_LIVE && !session->resumable)) {
        session_free(session);
        return;
    }
    if (phase != SESSION_GREETING) {
        const End *end = session->end.kind ? &session->end : &worker->end;
        verdict_make(worker->board, end, session->id, &session->verdict);
        session->faults += session->verdict.suspected;
    }
    session_set_worker(session, NULL);
    /* A move that is under way goes on without the old worker. */
    if (phase == SESSION_LIVE)
        session_orphan(sessions, session);
    else if (phase == SESSION_GREETING)
        session_await_resume(sessions, session);
}

void sessions_expire(Sessions *sessions) {
    const Core *core = sessions->registry->core;
    list_for_each(Session, session, &sessions->lingering, queue_link)
        if (core_now(core) >= session->since + core->config.resume_timeout)
            session_free(session);
}
