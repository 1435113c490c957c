#include "daemon/supervisor/clients/placement.h"

#include "daemon/supervisor/clients/blame.h"
#include "daemon/supervisor/clients/moves.h"
#include "daemon/supervisor/clients/sharing.h"

enum {
    /* A client may reconnect before the daemon has seen it go, so a refusal waits a moment. */
    QUOTA_GRACE_MS = 200,
    /* Likewise it may learn of its worker's end first. */
    RESUME_GRACE_MS = 1000,
};

typedef enum { PLACED, NOT_YET, REFUSED } Outcome;

static Worker *shared_worker(const Fleet *fleet, const User *user, unsigned device) {
    return group_home(fleet, (Group){user, device, false});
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
        if (worker->user == user && worker_is_empty(worker))
            idle = worker;
    }
    if (idle)
        worker_retire(idle);
    return idle != NULL;
}

/* Its neighbours need their worker back, so keeping a suspect apart never takes the last one. */
static bool quarantine_fits(const Fleet *fleet, const Session *session) {
    uint64_t needed = shared_worker(fleet, session->user, session->device) ? 1 : 2;
    return user_room(session->user, RESOURCE_WORKERS) >= needed;
}

static bool dumps_check(const Fleet *fleet, Error *error) {
    if (!fleet->core->config.coredump_dir)
        return fail(error, ERR_DENIED, "core dumps are off: the operator has set no coredump_dir");
    return !fleet->core->config.device.cpu ||
           fail(error, ERR_UNSUPPORTED, "the CPU device does not offer core dumps");
}

/* With `forced`, the quota is no obstacle. */
static Worker *worker_take(Fleet *fleet, const Session *session, WorkerRole role, bool probation,
                           bool forced, Error *error) {
    if (forced)
        user_charge_forced(session->user, RESOURCE_WORKERS, 1);
    else if (!user_charge(session->user, RESOURCE_WORKERS, 1, error))
        return NULL;
    Worker *worker =
        fleet_take_spare(fleet, session->user, session->device, role, session->dumps, error);
    if (worker)
        worker->probation = probation;
    else
        user_refund(session->user, RESOURCE_WORKERS, 1);
    return worker;
}

/*
 * A session that has buffers always gets a worker. That passes the quota by at most one shared
 * worker on each device, since an isolated session is charged even while it has none.
 */
static Worker *session_worker(Fleet *fleet, Session *session, Error *error) {
    bool forced = session->resumable;
    if (session->isolated)
        return worker_take(fleet, session, WORKER_ISOLATED, false, forced, error);
    if (session_is_incorrigible(session) && quarantine_fits(fleet, session))
        return worker_take(fleet, session, WORKER_QUARANTINE, false, false, error);
    Worker *home = shared_worker(fleet, session->user, session->device);
    session->on_probation = session->resumable
                                ? session->on_probation && user_has_offender(session->user)
                                : session_needs_probation(session, home);
    if (session->on_probation) {
        Worker *apart = group_home(fleet, (Group){session->user, session->device, true});
        if (apart || quarantine_fits(fleet, session))
            return apart ? apart : worker_take(fleet, session, WORKER_SHARED, true, false, error);
    }
    return home ? home : worker_take(fleet, session, WORKER_SHARED, false, forced, error);
}

static Outcome session_place(Fleet *fleet, Session *session, Error *error) {
    uint64_t waited = core_now(fleet->core) - session->since;
    if (fleet->core->draining) {
        error_set(error, ERR_INTERRUPTED, "the daemon is stopping");
        return REFUSED;
    }
    if (session->phase != SESSION_WAITING) {
        error_set(error, ERR_DENIED, "that session is still connected");
        bool will_end = session->worker && !worker_takes_clients(session->worker);
        return will_end || waited < RESUME_GRACE_MS ? NOT_YET : REFUSED;
    }
    if (!fleet->core->started)
        return NOT_YET;
    if ((session->dumps && !dumps_check(fleet, error)) ||
        !session_choose_device(fleet, session, error))
        return REFUSED;
    if (!session->is_charged &&
        !(session->is_charged = user_charge(session->user, RESOURCE_CONNECTIONS, 1, error)))
        return waited < QUOTA_GRACE_MS ? NOT_YET : REFUSED;
    Worker *worker = session_worker(fleet, session, error);
    if (!worker)
        return error->code == ERR_QUOTA &&
                       (user_frees_worker(fleet, session->user) || waited < QUOTA_GRACE_MS)
                   ? NOT_YET
                   : REFUSED;
    session_attach(session, worker);
    return PLACED;
}

static void parked_place(Sessions *sessions, Fleet *fleet, Session *session) {
    Error error = {0};
    Worker *worker = (!session->dumps || dumps_check(fleet, &error)) &&
                             session_choose_device(fleet, session, &error)
                         ? session_worker(fleet, session, &error)
                         : NULL;
    if (worker)
        move_begin(session, worker);
    else
        move_give_up(sessions, session, &error);
}

void placement_run(Sessions *sessions, Fleet *fleet) {
    if (fleet->core->started && !fleet->core->draining)
        list_for_each(Session, session, &sessions->parked, move.link)
            parked_place(sessions, fleet, session);
    list_for_each(Session, session, &sessions->claims, queue_link) {
        Error error;
        error.log = NULL;
        if (session_place(fleet, session, &error) == REFUSED) {
            error_prefix(&error, "hello");
            session_refused(sessions, session, &error);
        }
    }
}

Worker *placement_for_move(Fleet *fleet, const Session *session, MoveReason reason, Error *error) {
    const Worker *source = session->worker;
    Group group = worker_group(source);
    error_set(error, ERR_LIMIT, "no other worker would serve this client better");
    if (source->role != WORKER_SHARED || fleet->core->draining)
        return NULL;
    Worker *home = group_home(fleet, group);
    if (home == source)
        home = NULL;
    if (reason == MOVE_GATHER)
        return home && !worker_is_stalled(home) ? home : NULL;
    bool must_go = reason == MOVE_EVACUATE && !worker_takes_clients(source);
    Worker *target = group_unstalled(fleet, group, source);
    if (!target)
        target =
            worker_take(fleet, session, WORKER_SHARED, group.probation, must_go && !home, error);
    return target || !must_go ? target : home;
}
