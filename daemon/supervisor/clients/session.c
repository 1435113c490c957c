#include "daemon/supervisor/clients/session.h"

#include <inttypes.h>
#include <openssl/crypto.h>
#include <stdio.h>
#include <sys/random.h>

#include "daemon/supervisor/log.h"
#include "daemon/supervisor/workers/fleet.h"

enum { PLACEMENTS_MAX = 3 };

List sessions = LIST_INIT(sessions);
List claims = LIST_INIT(claims);
static List lingering = LIST_INIT(lingering);

static void session_enqueue(Session *session, List *queue) {
    list_remove(&session->queue_link);
    list_append(queue, &session->queue_link);
    session->since = daemon_now();
    daemon_wake();
}

static void session_leave_worker(Session *session) {
    Worker *worker = session->worker;
    if (!worker)
        return;
    session->worker = NULL;
    list_remove(&session->worker_link);
    if (--worker->session_count == 0)
        pool_worker_idle(worker);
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
    session_leave_worker(session);
    peer_free(session->peer);
    holds_clear(&session->slabs);
    fd_close(&session->state_fd);
    if (session->is_charged)
        user_refund(session->user, RESOURCE_CONNECTIONS, 1);
    list_remove(&session->link);
    free(session);
}

Session *session_in_worker(const Worker *worker, uint64_t id) {
    list_for_each(Session, session, &worker->sessions, worker_link)
        if (session->id == id)
            return session;
    return NULL;
}

static Session *session_new(const Peer *peer, const HelloRequest *hello, Error *error) {
    static uint64_t last_id;
    uint8_t secret[TOKEN_SIZE / 2];
    if (getrandom(secret, sizeof secret, 0) != sizeof secret) {
        error_set_errno(error, "draw a token");
        return NULL;
    }
    Session *session = malloc(sizeof *session);
    if (!session) {
        (void)fail_memory(error);
        return NULL;
    }
    *session = (Session){.id = ++last_id,
                         .user = peer->user,
                         .isolated = hello->isolated || hello->coredump,
                         .dumps = hello->coredump,
                         .has_device = hello->has.device,
                         .device = hello->device,
                         .state_fd = -1};
    for (size_t i = 0; i < sizeof secret; i++)
        snprintf(session->token + 2 * i, 3, "%02x", secret[i]);
    snprintf(session->name, sizeof session->name, "%.*s", STR_ARG(hello->name));
    holds_init(&session->slabs, true);
    list_init(&session->queue_link);
    list_append(&sessions, &session->link);
    log_line(LEVEL_DEBUG, "client %" PRIu64 " '%s' connects: uid %u, pid %d", session->id,
             session->name, peer->user->uid, peer->pid);
    return session;
}

static Session *session_by_token(const User *user, Str token, Error *error) {
    list_for_each(Session, session, &sessions, link) {
        if (session->user != user || !session->resumable || session->phase == SESSION_LEAVING ||
            token.size != TOKEN_SIZE || CRYPTO_memcmp(token.data, session->token, TOKEN_SIZE) != 0)
            continue;
        if (!session->claimant)
            return session;
        error_set(error, ERR_DENIED, "hello: another connection is resuming that session");
        return NULL;
    }
    error_set(error, ERR_DENIED,
              "hello: this user has no session with that token; it may have expired");
    return NULL;
}

void session_hello(Peer *peer, const HelloRequest *hello) {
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
        session->phase = SESSION_WAITING;
    session_enqueue(session, &claims);
    pool_place_waiting();
}

void session_attach(Session *session, Worker *worker) {
    list_remove(&session->queue_link);
    list_prepend(&worker->sessions, &session->worker_link);
    worker->session_count++;
    session->worker = worker;
    session->phase = SESSION_GREETING;
    session->placements++;
    holds_begin_recount(&session->slabs);
    Packet packet = {
        .type = PACKET_ADOPT,
        .client = session->id,
        .adoption = {.hello_id = session->claimant->hello_id,
                     .isolated = worker->role == ROLE_ISOLATED || worker->role == ROLE_QUARANTINE,
                     .resumed = session->resumable,
                     .verdict = session->verdict}};
    memcpy(packet.adoption.token, session->token, sizeof session->token);
    worker_send(worker, &packet, session->claimant->fd);
}

/* With no worker and no claimant: its old socket, or else the clock, decides how long it stays. */
static void session_linger(Session *session) {
    session->phase = SESSION_DETACHED;
    if (!session->peer)
        session_enqueue(session, &lingering);
}

void session_refused(Session *session, const Error *error) {
    claimant_refuse(session, error);
    if (session->phase == SESSION_LIVE || session->phase == SESSION_LEAVING)
        return;
    session_leave_worker(session);
    if (session->resumable)
        session_linger(session);
    else
        session_free(session);
}

void session_greeted(Session *session, int *state_fd) {
    if (session->phase != SESSION_GREETING)
        return;
    if (!session->resumable)
        session->state_fd = fd_take(state_fd);
    session->resumable = session->state_fd >= 0;
    peer_free(session->peer);
    session->peer = session->claimant;
    session->claimant = NULL;
    session->phase = SESSION_LIVE;
    holds_end_recount(&session->slabs);
}

void session_leaving(Session *session) {
    claimant_deny(session);
    peer_free(session->peer);
    session->peer = NULL;
    session->phase = SESSION_LEAVING;
}

static void session_hung_up(void *owner) {
    Session *session = owner;
    peer_free(session->peer);
    session->peer = NULL;
    if (session->phase != SESSION_DETACHED)
        return;
    if (session->lingers)
        session_linger(session);
    else
        session_free(session);
}

void session_detach(Session *session) {
    const Worker *worker = session->worker;
    if (session->phase == SESSION_GREETING &&
        (worker->failure.code || session->placements == PLACEMENTS_MAX)) {
        Error error = worker->failure;
        if (!error.code)
            error_set(&error, ERR_INTERRUPTED, "%s", worker->end.reason);
        error_prefix(&error, "hello: no worker could be started");
        session_refused(session, &error);
        return;
    }
    session_leave_worker(session);
    if (session->phase == SESSION_LIVE && session->resumable) {
        verdict_make(worker->board, &worker->end, session->id, &session->verdict);
        session->faults += session->verdict.suspected;
        peer_orphan(session->peer, session_hung_up, session);
    } else if (session->phase != SESSION_GREETING) {
        session_free(session);
        return;
    }
    if (session->claimant) {
        session->phase = SESSION_WAITING;
        session_enqueue(session, &claims);
    } else {
        session_linger(session);
    }
}

void sessions_expire(void) {
    list_for_each(Session, session, &lingering, queue_link)
        if (daemon_now() >= session->since + kilnd.config.resume_timeout)
            session_free(session);
}
