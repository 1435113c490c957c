#include "daemon/supervisor/workers/deadlines.h"

#include <inttypes.h>
#include <stdio.h>

#include "daemon/supervisor/workers/jobs.h"

enum {
    DOZE_AFTER_MS = 500,
    STALLED_AFTER_MS = 15, /* a little under one tick */
    /* How long a condemned worker may last once no sound client needs it. */
    CONDEMNED_GRACE_MS = 5000,
};

/* Condemned workers are outside the quota, so they are held to the same number by themselves. */
static void condemned_limit(Fleet *fleet, const User *user) {
    Worker *oldest = NULL;
    uint64_t count = 0;
    list_for_each(Worker, worker, &fleet->workers, link) {
        if (worker->user != user || !worker->condemned_at || worker->leaving)
            continue;
        count++;
        if (!oldest || worker->condemned_at < oldest->condemned_at)
            oldest = worker;
    }
    if (oldest && count > quota_limit(fleet->core, RESOURCE_WORKERS))
        worker_dismiss(oldest, 0);
}

void worker_condemn(Fleet *fleet, Session *session, const End *end) {
    Worker *worker = session->worker;
    User *user = worker->user;
    if (!session->end.kind)
        session->end = *end;
    if (worker->condemned_at || worker->end.kind)
        return;
    worker->end = *end;
    worker->condemned_at = worker->needed_at = core_now(worker->core);
    ++*(end->kind == END_CANCELLED ? &user->cancels : &user->timeouts);
    /* The clients that move out need a worker in its place. */
    if (worker->role == WORKER_SHARED) {
        user_refund(user, RESOURCE_WORKERS, worker->charged[RESOURCE_WORKERS]);
        worker->charged[RESOURCE_WORKERS] = 0;
    }
    condemned_limit(fleet, user);
    core_wake(worker->core);
}

/* `session` is NULL for work of the worker's own, such as warming. */
static void lane_expire(Fleet *fleet, Worker *worker, Session *session, const Lane *lane,
                        uint64_t timeout) {
    End end = {.kind = worker->condemned_at ? END_STUCK : END_DEADLINE,
               .client = session ? session->id : 0};
    if (end.kind == END_STUCK) {
        memcpy(end.kernels, worker->end.kernels, sizeof end.kernels);
        snprintf(end.reason, sizeof end.reason,
                 "this client's deadline of %" PRIu64 " ms passed beside work that had to be ended",
                 timeout);
    } else {
        lane_copy_names(lane, end.kernels);
        snprintf(end.reason, sizeof end.reason, "the deadline of %" PRIu64 " ms passed", timeout);
    }
    if (session) {
        worker_condemn(fleet, session, &end);
        worker_send(worker, &(Packet){.type = PACKET_EXPIRE, .client = end.client, .end = end}, -1);
    } else if (!worker->end.kind) {
        worker->end = end;
        worker_dismiss(worker, 0);
    }
}

/* The board is the worker's to write, so what it asks for counts only up to max_timeout. */
static void lane_check(Fleet *fleet, Worker *worker, Session *session, const Lane *lane,
                       const LaneWatch *watch) {
    const Config *config = &worker->core->config;
    uint32_t asked = atomic_load(&lane->batches[(watch->completed + 1) % LANE_BATCHES].timeout_ms);
    uint64_t timeout = min_u64(asked ? asked : config->default_timeout, config->max_timeout);
    uint64_t since = watch->since;
    /* A stream that waits for another may do so while that one advances. */
    if (asked == BATCH_NO_DEADLINE && session)
        since = max_u64(since, session->advanced_at + STALLED_AFTER_MS);
    if (core_now(worker->core) >= since + timeout && !(session && session->end.kind))
        lane_expire(fleet, worker, session, lane, timeout);
}

static void lane_watch(Fleet *fleet, Worker *worker, const Lane *lane, LaneWatch *watch) {
    uint64_t now = core_now(worker->core);
    uint32_t completed = atomic_load(&lane->completed);
    bool busy = atomic_load(&lane->opened) != completed;
    bool advanced = watch->completed != completed;
    if (!busy && !advanced) {
        watch->since = 0;
        return;
    }
    worker->active_at = now;
    Session *session = session_in_worker(worker, atomic_load(&lane->client));
    if (advanced || !watch->since) {
        *watch = (LaneWatch){completed, busy ? now : 0};
        if (session)
            session->advanced_at = now;
        return;
    }
    if (now >= watch->since + STALLED_AFTER_MS)
        worker->stalled_at = now;
    lane_check(fleet, worker, session, lane, watch);
}

/* Work that is on the device at a tick counts for the whole time since the one before. */
static void time_account(Worker *worker, uint64_t elapsed) {
    bool busy = false;
    list_for_each(Session, session, &worker->sessions, worker_link) {
        busy |= session->job.on_device;
        session->device_ms += session->job.on_device ? elapsed : 0;
    }
    worker->user->device_ms += busy ? elapsed : 0;
}

/* A condemned worker ends by itself. This is for one that does not. */
static void condemned_review(Worker *worker) {
    uint64_t now = core_now(worker->core);
    list_for_each(Session, session, &worker->sessions, worker_link)
        if (!session->end.kind && (session->job.id || session->phase == SESSION_MOVING))
            worker->needed_at = now;
    uint64_t last = worker->condemned_at + worker->core->config.max_timeout;
    if (now >= min_u64(worker->needed_at, last) + CONDEMNED_GRACE_MS)
        worker_dismiss(worker, 0);
}

bool worker_is_dozing(const Worker *worker) {
    return core_now(worker->core) > worker->active_at + DOZE_AFTER_MS;
}

void worker_wake(Worker *worker) {
    if (worker_is_dozing(worker))
        worker->watched_at = core_now(worker->core);
    worker->active_at = core_now(worker->core);
    atomic_store(&worker->board->dozing, false);
    core_wake(worker->core);
}

/* The flag goes up before the lanes are read, so a batch is either seen here or announced. */
void deadlines_watch(Fleet *fleet, Worker *worker) {
    Board *board = worker->board;
    uint64_t now = core_now(worker->core);
    if (worker_is_dozing(worker))
        atomic_store(&board->dozing, true);
    for (uint32_t i = 0, count = board_lane_count(board); i < count; i++)
        lane_watch(fleet, worker, &board->lanes[i], &worker->watches[i]);
    if (!worker_is_dozing(worker))
        atomic_store(&board->dozing, false);
    jobs_observe(worker);
    time_account(worker, worker->watched_at ? now - worker->watched_at : 0);
    worker->watched_at = now;
    if (worker->condemned_at)
        condemned_review(worker);
}
