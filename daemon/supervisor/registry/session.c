#include "daemon/supervisor/registry/session.h"

#include <inttypes.h>
#include <stdio.h>
#include <sys/random.h>

#include "daemon/supervisor/log.h"
#include "daemon/supervisor/registry/records.h"
#include "daemon/supervisor/registry/registry.h"

#define PHASE(name) (1U << SESSION_##name)

typedef enum { EITHER, WITH, WITHOUT } Need;

// clang-format off
static const struct {
    const char *name;
    Need worker, peer, claimant; /* as it enters the phase */
    unsigned next;
} phases[] = {
    [SESSION_WAITING]  = {"waiting",  WITHOUT, EITHER,  WITH,    PHASE(GREETING) | PHASE(DETACHED)},
    [SESSION_GREETING] = {"greeting", WITH,    EITHER,  WITH,    PHASE(LIVE) | PHASE(WAITING) | PHASE(DETACHED)},
    [SESSION_LIVE]     = {"live",     WITH,    WITH,    EITHER,  PHASE(MOVING) | PHASE(PARKED) | PHASE(LEAVING) | PHASE(WAITING) | PHASE(DETACHED)},
    [SESSION_MOVING]   = {"moving",   EITHER,  WITH,    EITHER,  PHASE(LIVE) | PHASE(PARKED)},
    [SESSION_PARKED]   = {"parked",   WITHOUT, WITH,    EITHER,  PHASE(MOVING) | PHASE(WAITING) | PHASE(DETACHED)},
    [SESSION_LEAVING]  = {"leaving",  WITH,    WITHOUT, WITHOUT, 0},
    [SESSION_DETACHED] = {"detached", WITHOUT, EITHER,  WITHOUT, PHASE(WAITING) | PHASE(PARKED)},
};
// clang-format on

static bool need_is_met(Need need, const void *pointer) {
    return need == EITHER || (need == WITH) == (pointer != NULL);
}

void session_set_phase(Session *session, SessionPhase phase) {
    if (!(phases[session->phase].next & 1U << phase) ||
        !need_is_met(phases[phase].worker, session->worker) ||
        !need_is_met(phases[phase].peer, session->peer) ||
        !need_is_met(phases[phase].claimant, session->claimant)) {
        log_line(LEVEL_ERROR, "client %" PRIu64 " cannot go from %s to %s", session->id,
                 phases[session->phase].name, phases[phase].name);
        abort();
    }
    session->phase = phase;
    if (phase == SESSION_LEAVING)
        record_gone(session->user->registry, "session", session->id);
    else if (session->resumable)
        record_session(session);
}

/* Each user has a tree of their own, so a comparison's timing tells nobody another's token. */
static int token_compare(const void *left, const void *right) {
    return memcmp(left, right, TOKEN_SIZE);
}

static bool session_enter(Session *session) {
    Registry *registry = session->user->registry;
    if (!index_add(&registry->session_index, &session->id))
        return false;
    char **node = tsearch(session->token, &session->user->tokens, token_compare);
    if (!node || *node != session->token) {
        index_remove(&registry->session_index, &session->id);
        return false;
    }
    holds_init(&session->slabs, true);
    list_init(&session->queue_link);
    list_init(&session->move.link);
    list_append(&registry->sessions, &session->link);
    return true;
}

Session *session_create(User *user, Error *error) {
    uint8_t secret[TOKEN_SIZE / 2];
    if (getrandom(secret, sizeof secret, 0) != sizeof secret) {
        error_set_errno(error, "draw a token");
        return NULL;
    }
    Session *session = malloc(sizeof *session);
    if (session) {
        *session = (Session){
            .id = ++user->registry->last_session, .user = user, .state_fd = -1, .move.ring_fd = -1};
        for (size_t i = 0; i < sizeof secret; i++)
            snprintf(session->token + 2 * i, 3, "%02x", secret[i]);
    }
    if (session && session_enter(session))
        return session;
    free(session);
    (void)fail_memory(error);
    return NULL;
}

Session *session_restore(User *user, uint64_t id, Str token, Error *error) {
    Session *session = token.size == TOKEN_SIZE ? malloc(sizeof *session) : NULL;
    if (session) {
        *session = (Session){.id = id, .user = user, .phase = SESSION_DETACHED, .move.ring_fd = -1};
        memcpy(session->token, token.data, TOKEN_SIZE);
    }
    if (!session || !session_enter(session)) {
        free(session);
        error_set(error, ERR_INTERNAL, "its token is unsound, or memory has run out");
        return NULL;
    }
    session->resumable = session->is_charged = true;
    user_charge_forced(user, RESOURCE_CONNECTIONS, 1);
    session->state_fd = store_take(user->registry->store, &session->kept_state, KEPT_STATE, id);
    if (session->state_fd >= 0)
        return session;
    error_set(error, ERR_INTERNAL, "its state was not handed on");
    session_destroy(session);
    return NULL;
}

void session_close_ring(Session *session) {
    store_drop(session->user->registry->store, &session->move.kept_ring);
    fd_close(&session->move.ring_fd);
}

void session_destroy(Session *session) {
    User *user = session->user;
    if (session->resumable && session->phase != SESSION_LEAVING)
        record_gone(user->registry, "session", session->id);
    store_drop(user->registry->store, &session->kept_state);
    holds_clear(&session->slabs);
    fd_close(&session->state_fd);
    session_close_ring(session);
    list_remove(&session->move.link);
    user_refund(user, RESOURCE_WORKERS, session->reserves_worker);
    if (session->is_charged)
        user_refund(user, RESOURCE_CONNECTIONS, 1);
    tdelete(session->token, &user->tokens, token_compare);
    index_remove(&user->registry->session_index, &session->id);
    list_remove(&session->link);
    free(session);
}

Session *session_find(const Registry *registry, uint64_t id) {
    return index_find(&registry->session_index, id, Session);
}

Session *session_find_token(const User *user, Str token) {
    char **node = token.size == TOKEN_SIZE ? tfind(token.data, &user->tokens, token_compare) : NULL;
    return node ? CONTAINER_OF(*node, Session, token) : NULL;
}
