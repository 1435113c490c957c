#include "daemon/supervisor/clients/blame.h"

enum { STRIKES_MAX = 2, PROBATION_MS = 60000 };

/* Whether the lane still shows a finished batch of the kernels that it is running now. */
static bool lane_is_proven(const Lane *lane, const char *names) {
    uint32_t completed = atomic_load(&lane->completed);
    uint32_t in_flight = atomic_load(&lane->opened) - completed;
    for (uint32_t back = 0; back < completed && back + (uint64_t)in_flight < LANE_BATCHES; back++)
        if (!strncmp(lane->batches[(completed - back) % LANE_BATCHES].kernels, names,
                     BATCH_NAMES_SIZE))
            return true;
    return false;
}

static uint64_t client_queued_at(const Board *board, uint64_t client) {
    for (uint32_t i = 0, count = board_seat_count(board); i < count; i++)
        if (atomic_load(&board->seats[i].client) == client)
            return atomic_load(&board->seats[i].queued_ns);
    return 0;
}

/* Most faults come early, and in a kernel that has not just run to its end. */
static Session *likeliest_suspect(const Worker *worker) {
    const Board *board = worker->board;
    Session *likeliest = NULL;
    uint64_t best = 0;
    for (uint32_t i = 0, count = board_lane_count(board); i < count; i++) {
        const Lane *lane = &board->lanes[i];
        char names[BATCH_NAMES_SIZE];
        lane_copy_names(lane, names);
        Session *session = lane_is_busy(lane) && names[0]
                               ? session_in_worker(worker, atomic_load(&lane->client))
                               : NULL;
        if (!session)
            continue;
        uint64_t rank = (uint64_t)!lane_is_proven(lane, names) << 63 |
                        client_queued_at(board, session->id) >> 1;
        if (!likeliest || rank > best) {
            likeliest = session;
            best = rank;
        }
    }
    return likeliest;
}

void blame_lay(const Worker *worker) {
    const End *end = &worker->end;
    bool faulted = end->kind == END_FAULT || end->kind == END_CRASH;
    Session *culprit = faulted                     ? likeliest_suspect(worker)
                       : end->kind == END_DEADLINE ? session_in_worker(worker, end->client)
                                                   : NULL;
    if (!culprit)
        return;
    culprit->strikes++;
    if (!faulted || culprit->isolated)
        return;
    User *user = worker->user;
    memcpy(user->offender.name, culprit->name, sizeof culprit->name);
    user->offender.pid = culprit->pid;
    user->offender.until = core_now(worker->core) + PROBATION_MS;
}

bool session_is_incorrigible(const Session *session) {
    return session->strikes >= STRIKES_MAX;
}

bool user_has_offender(const User *user) {
    return core_now(user->core) < user->offender.until;
}

bool session_needs_probation(const Session *session, const Worker *home) {
    const User *user = session->user;
    if (!home || !home->session_count || !user_has_offender(user))
        return false;
    bool by_name = !strcmp(session->name, user->offender.name);
    bool by_pid = session->pid == user->offender.pid;
    list_for_each(Session, other, &home->sessions, worker_link) {
        by_name &= strcmp(other->name, session->name) != 0;
        by_pid &= other->pid != session->pid;
    }
    return by_name || by_pid;
}
