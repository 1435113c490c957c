#include "daemon/supervisor/clients/sharing.h"

#include "daemon/supervisor/clients/blame.h"

enum {
    CALM_MS = 1000, /* without a standing kernel in the home, before clients are called back */
    GATHER_RETRY_MS = 250,
    GATHER_DOUBLINGS_MAX = 6,
    /* A client that has been asked this often seems unable to move, so the others come to it. */
    ANCHORED_AFTER = 4,
    SURPLUS_IDLE_MS = 5000,
};

static bool worker_is_in(const Worker *worker, Group group) {
    return worker->user == group.user && worker->device == group.device &&
           worker->probation == group.probation && worker->role == WORKER_SHARED &&
           worker_takes_clients(worker);
}

/* Only a group of several workers pays for this walk. */
static unsigned worker_rank(const Worker *worker) {
    list_for_each(Session, session, &worker->sessions, worker_link)
        if (session->move.gather_count >= ANCHORED_AFTER)
            return 2;
    return !worker_is_empty(worker);
}

/* Ties go to the oldest. */
Worker *group_home(const Fleet *fleet, Group group) {
    Worker *home = NULL;
    list_for_each(Worker, worker, &fleet->workers, link)
        if (worker_is_in(worker, group) && (!home || worker_rank(worker) > worker_rank(home)))
            home = worker;
    return home;
}

Worker *group_unstalled(const Fleet *fleet, Group group, const Worker *except) {
    list_for_each(Worker, worker, &fleet->workers, link)
        if (worker != except && worker_is_in(worker, group) && !worker_is_stalled(worker))
            return worker;
    return NULL;
}

/* The request is a hint, which a client takes at its next idle moment. */
static void session_call_home(Session *session, uint64_t now) {
    Move *move = &session->move;
    if (session->phase != SESSION_LIVE || now < move->gather_at)
        return;
    move->gather_at =
        now + ((uint64_t)GATHER_RETRY_MS << min_u64(move->gather_count++, GATHER_DOUBLINGS_MAX));
    worker_send(session->worker, &(Packet){.type = PACKET_GATHER, .client = session->id}, -1);
}

void groups_gather(Fleet *fleet) {
    uint64_t now = core_now(fleet->core);
    list_for_each(Worker, worker, &fleet->workers, link) {
        worker->probation &= user_has_offender(worker->user);
        Group group = worker_group(worker);
        const Worker *home = worker_is_in(worker, group) ? group_home(fleet, group) : worker;
        if (home == worker)
            continue;
        if (worker_is_empty(worker) && now >= worker->idle_since + SURPLUS_IDLE_MS)
            worker_retire(worker);
        if (!home->stalled_at || now >= home->stalled_at + CALM_MS)
            list_for_each(Session, session, &worker->sessions, worker_link)
                session_call_home(session, now);
    }
}
