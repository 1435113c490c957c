#include "daemon/supervisor/workers/jobs.h"

#include <inttypes.h>

#include "daemon/supervisor/log.h"
#include "daemon/supervisor/registry/registry.h"

/* Requests about the daemon, which would otherwise list themselves. */
static bool method_is_work(uint32_t method) {
    return method < METHOD_COUNT && method != METHOD_stats && method != METHOD_jobs &&
           method != METHOD_cancel;
}

static void lane_observe(const Worker *worker, const Lane *lane) {
    Session *session =
        lane_is_busy(lane) ? session_in_worker(worker, atomic_load(&lane->client)) : NULL;
    if (!session)
        return;
    char names[BATCH_NAMES_SIZE];
    lane_copy_names(lane, names);
    const char *rest = names;
    for (Str name; names_next(&rest, &name);)
        names_add(session->seen.kernels, sizeof session->seen.kernels, name);
    const Batch *oldest = &lane->batches[(atomic_load(&lane->completed) + 1) % LANE_BATCHES];
    session->oldest_task = min_u64(session->oldest_task, atomic_load(&oldest->task));
    session->seen.on_device = true;
}

static void seat_observe(const Worker *worker, const Seat *seat) {
    uint64_t client = atomic_load(&seat->client);
    Session *session = client ? session_in_worker(worker, client) : NULL;
    if (!session)
        return;
    Job *seen = &session->seen;
    uint32_t method = atomic_load(&seat->method);
    seen->task = atomic_load(&seat->task);
    seen->detached = atomic_load(&seat->detached);
    seen->since_ns = atomic_load(seen->on_device ? &seat->queued_ns : &seat->since_ns);
    if (!method_is_work(method - 1))
        return;
    seen->method = method;
    seen->buffers = atomic_load(&seat->buffers);
    seen->total = atomic_load(&seat->total);
    seen->done = min_u64(atomic_load(&seat->done), seen->total);
}

static void job_update(Session *session) {
    const Job *job = &session->job;
    Job *seen = &session->seen;
    uint64_t now = now_ns();
    if (!seen->method && !seen->on_device) {
        seen->id = 0;
    } else if (job->id && (seen->task == job->task || session->oldest_task <= job->task)) {
        seen->id = job->id;
        seen->since_ns = job->since_ns;
    } else {
        seen->id = ++session->user->registry->last_job;
        seen->since_ns = seen->since_ns ? min_u64(seen->since_ns, now) : now;
    }
    session->job = *seen;
}

void jobs_observe(Worker *worker) {
    const Board *board = worker->board;
    list_for_each(Session, session, &worker->sessions, worker_link) {
        session->seen = (Job){0};
        session->oldest_task = UINT64_MAX;
    }
    for (uint32_t i = 0, count = board_lane_count(board); i < count; i++)
        lane_observe(worker, &board->lanes[i]);
    for (uint32_t i = 0, count = board_seat_count(board); i < count; i++)
        seat_observe(worker, &board->seats[i]);
    list_for_each(Session, session, &worker->sessions, worker_link)
        job_update(session);
}

static void job_pack(const Session *session, Pack *pack) {
    const Job *job = &session->job;
    pack_map(pack, NULL);
    pack_u64(pack, "id", job->id);
    pack_u64(pack, "client", session->id);
    pack_text(pack, "name", session->name);
    pack_i64(pack, "pid", session->pid);
    pack_u64(pack, "uid", session->user->uid);
    pack_u64(pack, "device", session->device);
    pack_text(pack, "state", session->end.kind ? "ending" : job->detached ? "detached" : "running");
    if (job->method)
        pack_text(pack, "method", method_name(job->method - 1));
    else
        pack_nil(pack, "method");
    pack_array(pack, "kernels");
    const char *rest = job->kernels;
    for (Str name; names_next(&rest, &name);)
        pack_str(pack, NULL, name);
    pack_end(pack);
    pack_f64(pack, "seconds", (double)(now_ns() - job->since_ns) / NS_PER_S);
    if (job->total)
        pack_f64(pack, "progress", (double)job->done / (double)job->total);
    else
        pack_nil(pack, "progress");
    pack_u64(pack, "buffers", job->buffers);
    pack_end(pack);
}

static void jobs_refresh(Fleet *fleet, const User *asker) {
    list_for_each(Worker, worker, &fleet->workers, link)
        if (user_may_see(asker, worker->user))
            jobs_observe(worker);
}

void jobs_pack(Fleet *fleet, const User *asker, Pack *pack) {
    jobs_refresh(fleet, asker);
    pack_array(pack, "jobs");
    list_for_each(Session, session, &asker->registry->sessions, link)
        if (session->job.id && user_may_see(asker, session->user))
            job_pack(session, pack);
    pack_end(pack);
}

/* Job numbers change too often to be worth an index, and a cancel is rare. */
static Session *job_owner(const Registry *registry, uint64_t job) {
    list_for_each(Session, session, &registry->sessions, link)
        if (job && session->job.id == job)
            return session;
    return NULL;
}

/* Another user's job is reported like one that does not exist. */
static Session *cancel_find(const User *asker, const CancelRequest *target, Error *error) {
    if (target->has.job + target->has.client + target->has.token != 1) {
        error_set(error, ERR_BAD_ARGUMENT, "expected exactly one of job, client and token");
        return NULL;
    }
    Session *session = target->has.job      ? job_owner(asker->registry, target->job)
                       : target->has.client ? session_find(asker->registry, target->client)
                                            : session_find_token(asker, target->token);
    if (session && user_may_see(asker, session->user))
        return session;
    if (target->has.job)
        error_set(error, ERR_BAD_ARGUMENT, "you have no job %" PRIu64 "; it may have finished",
                  target->job);
    else if (target->has.client)
        error_set(error, ERR_BAD_ARGUMENT, "you have no client %" PRIu64, target->client);
    else
        error_set(error, ERR_DENIED, "this user has no session with that token");
    return NULL;
}

bool jobs_cancel(Fleet *fleet, const User *asker, Value fields, Pack *result, Error *error) {
    CancelRequest target;
    if (!cancel_request_decode(fields, &target, error))
        return false;
    jobs_refresh(fleet, asker);
    Session *session = cancel_find(asker, &target, error);
    if (!session)
        return false;
    if (!session->job.id) {
        pack_nil(result, "job");
        return true;
    }
    log_line(asker == session->user ? LEVEL_DEBUG : LEVEL_INFO,
             "uid %u cancels job %" PRIu64 " of uid %u", asker->uid, session->job.id,
             session->user->uid);
    worker_send(session->worker, &(Packet){.type = PACKET_CANCEL, .client = session->id}, -1);
    pack_u64(result, "job", session->job.id);
    return true;
}
