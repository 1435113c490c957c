#include "daemon/supervisor/clients/placement.h"

enum {
    SUSPICIONS_MAX = 2,
    /* A client may reconnect before the daemon has seen it go, so a refusal waits a moment. */
    QUOTA_GRACE_MS = 200,
    /* Likewise it may learn of its worker's end first. */
    RESUME_GRACE_MS = 1000,
};

typedef enum { PLACED, NOT_YET, REFUSED } Outcome;

static Worker *shared_worker(const Fleet *fleet, const User *user, unsigned device) {
    list_for_each(Worker, worker, &fleet->workers, link)
        if (worker->user == user && worker->device == device && worker->role == WORKER_SHARED &&
            !worker->leaving)
            return worker;
    return NULL;
}

/* Lower is better: the number of clients, with ties going to where the user already is. */
static uint64_t device_cost(const Fleet *fleet, const Session *session, unsigned device) {
    bool has_worker = !session->isolated && shared_worker(fleet, session->user, device);
    bool is_blocked = !has_worker && (!user_room(session->user, RESOURCE_WORKERS) ||
                                      fleet->core->devices[device].failures);
    return (uint64_t)is_blocked << 48 | (uint64_t)fleet_count_clients(fleet, device) << 2 |
           (uint64_t)!session->user->name_counts[device] << 1 | !has_worker;
}

static bool session_choose_device(const Fleet *fleet, Session *session, Error *error) {
    if (!session->has_device && !session->resumable) {
        uint64_t best = UINT64_MAX;
        for (unsigned i = 0; i < fleet->core->device_count; i++) {
            uint64_t cost = !fleet->core->devices[i].usable ? UINT64_MAX
                            : fleet->core->device_count > 1 ? device_cost(fleet, session, i)
                                                            : 0;
            if (cost < best) {
                best = cost;
                session->device = i;
            }
        }
    }
    if (session->device >= fleet->core->device_count)
        return fail(error, ERR_NO_DEVICE, "there is no device %u; this daemon has %u",
                    session->device, fleet->core->device_count);
    const DeviceRecord *device = &fleet->core->devices[session->device];
    return device->usable || fail(error, ERR_NO_DEVICE, "device %u is unusable: %s",
                                  session->device, device->failure.message);
}

/* Whether one of the user's workers is about to go, if need be by retiring one that is idle. */
static bool user_frees_worker(const Fleet *fleet, const User *user) {
    Worker *idle = NULL;
    list_for_each(Worker, worker, &fleet->workers, link) {
        if (worker->user == user && worker->leaving)
            return true;
        if (worker->user == user && !worker->session_count)
            idle = worker;
    }
    if (idle)
        worker_retire(idle);
    return idle != NULL;
}

static WorkerRole session_role(const Fleet *fleet, const Session *session) {
    if (session->isolated)
        return WORKER_ISOLATED;
    /* Its neighbours need their worker back, so a quarantine never takes the last one. */
    uint64_t needed = shared_worker(fleet, session->user, session->device) ? 1 : 2;
    bool fits = user_room(session->user, RESOURCE_WORKERS) >= needed;
    return session->faults >= SUSPICIONS_MAX && fits ? WORKER_QUARANTINE : WORKER_SHARED;
}

static bool dumps_check(const Fleet *fleet, Error *error) {
    if (!fleet->core->config.coredump_dir)
        return fail(error, ERR_DENIED, "core dumps are off: the operator has set no coredump_dir");
    return !fleet->core->config.device.cpu ||
           fail(error, ERR_UNSUPPORTED, "the CPU device does not offer core dumps");
}

static Worker *worker_take(Fleet *fleet, const Session *session, WorkerRole role, Error *error) {
    if (!user_charge(session->user, RESOURCE_WORKERS, 1, error))
        return NULL;
    Worker *worker =
        fleet_take_spare(fleet, session->user, session->device, role, session->dumps, error);
    if (!worker)
        user_refund(session->user, RESOURCE_WORKERS, 1);
    return worker;
}

static Outcome session_place(Fleet *fleet, Session *session, Error *error) {
    uint64_t waited = core_now(fleet->core) - session->since;
    if (fleet->core->draining) {
        error_set(error, ERR_INTERRUPTED, "the daemon is stopping");
        return REFUSED;
    }
    if (session->worker) {
        error_set(error, ERR_DENIED, "that session is still connected");
        return session->worker->leaving || waited < RESUME_GRACE_MS ? NOT_YET : REFUSED;
    }
    if (!fleet->core->started)
        return NOT_YET;
    if ((session->dumps && !dumps_check(fleet, error)) ||
        !session_choose_device(fleet, session, error))
        return REFUSED;
    if (!session->is_charged &&
        !(session->is_charged = user_charge(session->user, RESOURCE_CONNECTIONS, 1, error)))
        return waited < QUOTA_GRACE_MS ? NOT_YET : REFUSED;
    WorkerRole role = session_role(fleet, session);
    Worker *worker =
        role == WORKER_SHARED ? shared_worker(fleet, session->user, session->device) : NULL;
    if (!worker && !(worker = worker_take(fleet, session, role, error)))
        return error->code == ERR_QUOTA &&
                       (user_frees_worker(fleet, session->user) || waited < QUOTA_GRACE_MS)
                   ? NOT_YET
                   : REFUSED;
    session_attach(session, worker);
    return PLACED;
}

void placement_run(Sessions *sessions, Fleet *fleet) {
    list_for_each(Session, session, &sessions->claims, queue_link) {
        Error error;
        error.log = NULL;
        if (session_place(fleet, session, &error) == REFUSED) {
            error_prefix(&error, "hello");
            session_refused(sessions, session, &error);
        }
    }
}
