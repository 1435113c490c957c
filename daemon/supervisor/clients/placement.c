/* Which device and which worker a session gets. */
#include "daemon/supervisor/workers/fleet.h"

enum {
    SUSPICIONS_MAX = 2,
    /* A client may reconnect before the daemon has seen it go, so a refusal waits a moment. */
    QUOTA_GRACE_MS = 200,
    /* Likewise it may learn of its worker's end first. */
    RESUME_GRACE_MS = 1000,
};

typedef enum { PLACED, NOT_YET, REFUSED } Outcome;

static Worker *shared_worker(const User *user, unsigned device) {
    list_for_each(Worker, worker, &workers, link)
        if (worker->user == user && worker->device == device && worker->role == ROLE_SHARED &&
            !worker->leaving)
            return worker;
    return NULL;
}

/* Lower is better: the number of clients, with ties going to where the user already is. */
static uint64_t device_cost(const Session *session, unsigned device) {
    bool has_worker = !session->isolated && shared_worker(session->user, device);
    bool is_blocked = !has_worker && (!user_room(session->user, RESOURCE_WORKERS) ||
                                      kilnd.devices[device].failures);
    return (uint64_t)is_blocked << 48 | (uint64_t)pool_count_clients(device) << 2 |
           (uint64_t)!names_on_device(session->user, device) << 1 | !has_worker;
}

static bool session_choose_device(Session *session, Error *error) {
    if (!session->has_device && !session->resumable) {
        uint64_t best = UINT64_MAX;
        for (unsigned i = 0; i < kilnd.device_count; i++) {
            uint64_t cost = !kilnd.devices[i].usable ? UINT64_MAX
                            : kilnd.device_count > 1 ? device_cost(session, i)
                                                     : 0;
            if (cost < best) {
                best = cost;
                session->device = i;
            }
        }
    }
    if (session->device >= kilnd.device_count)
        return fail(error, ERR_NO_DEVICE, "there is no device %u; this daemon has %u",
                    session->device, kilnd.device_count);
    const Device *device = &kilnd.devices[session->device];
    return device->usable || fail(error, ERR_NO_DEVICE, "device %u is unusable: %s",
                                  session->device, device->failure.message);
}

/* Whether one of the user's workers is about to go, if need be by retiring one that is idle. */
static bool user_frees_worker(const User *user) {
    Worker *idle = NULL;
    list_for_each(Worker, worker, &workers, link) {
        if (worker->user == user && worker->leaving)
            return true;
        if (worker->user == user && !worker->session_count)
            idle = worker;
    }
    if (idle)
        worker_retire(idle);
    return idle != NULL;
}

static Role session_role(const Session *session) {
    if (session->isolated)
        return ROLE_ISOLATED;
    /* Its neighbours need their worker back, so a quarantine never takes the last one. */
    uint64_t needed = shared_worker(session->user, session->device) ? 1 : 2;
    bool fits = user_room(session->user, RESOURCE_WORKERS) >= needed;
    return session->faults >= SUSPICIONS_MAX && fits ? ROLE_QUARANTINE : ROLE_SHARED;
}

static bool dumps_check(Error *error) {
    if (!kilnd.config.coredump_dir)
        return fail(error, ERR_DENIED, "core dumps are off: the operator has set no coredump_dir");
    return !kilnd.config.device.cpu ||
           fail(error, ERR_UNSUPPORTED, "the CPU device does not offer core dumps");
}

static Outcome session_place(Session *session, Error *error) {
    uint64_t waited = daemon_now() - session->since;
    if (kilnd.draining) {
        error_set(error, ERR_INTERRUPTED, "the daemon is stopping");
        return REFUSED;
    }
    if (session->worker) {
        error_set(error, ERR_DENIED, "that session is still connected");
        return session->worker->leaving || waited < RESUME_GRACE_MS ? NOT_YET : REFUSED;
    }
    if (!kilnd.started)
        return NOT_YET;
    if ((session->dumps && !dumps_check(error)) || !session_choose_device(session, error))
        return REFUSED;
    if (!session->is_charged &&
        !(session->is_charged = user_charge(session->user, RESOURCE_CONNECTIONS, 1, error)))
        return waited < QUOTA_GRACE_MS ? NOT_YET : REFUSED;
    Role role = session_role(session);
    Worker *worker = role == ROLE_SHARED ? shared_worker(session->user, session->device) : NULL;
    if (!worker && !pool_take_spare(session, role, &worker, error))
        return error->code == ERR_QUOTA &&
                       (user_frees_worker(session->user) || waited < QUOTA_GRACE_MS)
                   ? NOT_YET
                   : REFUSED;
    session_attach(session, worker);
    return PLACED;
}

void pool_place_waiting(void) {
    list_for_each(Session, session, &claims, queue_link) {
        Error error;
        error.log = NULL;
        if (session_place(session, &error) == REFUSED) {
            error_prefix(&error, "hello");
            session_refused(session, &error);
        }
    }
}
