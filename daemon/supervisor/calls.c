#include "daemon/supervisor/calls.h"

#include "daemon/common/memfile.h"
#include "daemon/supervisor/clients/moves.h"
#include "daemon/supervisor/clients/placement.h"
#include "daemon/supervisor/log.h"
#include "daemon/supervisor/registry/names.h"
#include "daemon/supervisor/reports/stats.h"
#include "daemon/supervisor/workers/deadlines.h"
#include "daemon/supervisor/workers/jobs.h"
#include "proto/frame.h"
#include "proto/message.h"

typedef struct {
    Supervisor *supervisor;
    Worker *worker;
    Packet *packet;
    int *fd;
    Session *session; /* for the types that need one */
    SlabRecord *slab; /* likewise */
    Packet answer;
    int lent_fd, answer_fd; /* to send; the second is closed afterwards */
    bool answers_later;
    Error error;
} Call;

static const char *call_text(Call *call, size_t most) {
    call->packet->text[most] = '\0';
    return call->packet->text;
}

static bool serve_opened(Call *call) {
    Packet *packet = call->packet;
    if (packet_check(packet, &call->worker->failure)) {
        packet->info.name[sizeof packet->info.name - 1] = '\0';
        packet->info.target[sizeof packet->info.target - 1] = '\0';
    }
    fleet_worker_opened(&call->supervisor->fleet, call->worker, packet->code ? NULL : &packet->info,
                        packet->size);
    return true;
}

static bool serve_ready(Call *call) {
    fleet_worker_ready(&call->supervisor->fleet, call->worker);
    return true;
}

static bool serve_warning(Call *call) {
    log_line(LEVEL_WARNING, "%s", call_text(call, ERROR_MESSAGE_SIZE - 1));
    return true;
}

static bool serve_condemned(Call *call) {
    const End *said = &call->packet->end;
    End end = {.kind = END_CANCELLED, .client = said->client};
    memcpy(end.kernels, said->kernels, sizeof end.kernels - 1);
    memcpy(end.reason, said->reason, sizeof end.reason - 1);
    Session *session = session_in_worker(call->worker, end.client);
    if (session)
        worker_condemn(&call->supervisor->fleet, session, &end);
    return session != NULL;
}

/* A condemned worker may also fault before it has ended. */
static bool serve_ending(Call *call) {
    End *end = &call->worker->end;
    if (!end->kind || call->packet->end.kind == END_FAULT) {
        *end = (End){.kind = END_FAULT};
        memcpy(end->reason, call->packet->end.reason, sizeof end->reason - 1);
    }
    worker_dismiss(call->worker, ENDING_GRACE_MS);
    return true;
}

static bool serve_trimmed(Call *call) {
    pressure_trimmed(&call->supervisor->pressure, call->worker);
    return true;
}

static bool serve_wake(Call *call) {
    worker_wake(call->worker);
    worker_send(call->worker, call->packet, -1);
    return true;
}

static bool serve_state(Call *call) {
    call->lent_fd = call->session->state_fd;
    return true;
}

static bool serve_ring(Call *call) {
    call->lent_fd = call->session->move.ring_fd;
    return true;
}

static bool serve_move(Call *call) {
    Session *session = call->session;
    if (session->phase != SESSION_LIVE || !session->resumable || session->end.kind)
        return fail(&call->error, ERR_INTERNAL, "that client cannot move now");
    if (call->packet->size && *call->fd < 0)
        return fail(&call->error, ERR_LIMIT, "the daemon is out of file descriptors");
    Supervisor *supervisor = call->supervisor;
    Worker *target = NULL;
    if (!supervisor->core.handing_over &&
        !(target =
              placement_for_move(&supervisor->fleet, session, call->packet->flag, &call->error)))
        return false;
    session->move.call = call->packet->call;
    session->move.ring_fd = fd_take(call->fd);
    if (target)
        move_begin(session, target);
    else
        move_park(&supervisor->sessions, session);
    call->answers_later = true;
    return true;
}

static bool call_is_arrival(const Call *call) {
    return call->session->move.target == call->worker;
}

static bool serve_greeted(Call *call) {
    if (call_is_arrival(call))
        move_finish(call->session);
    else
        session_greeted(call->session, call->fd);
    return true;
}

static bool serve_refuse(Call *call) {
    Sessions *sessions = &call->supervisor->sessions;
    if (packet_check(call->packet, &call->error))
        return false;
    if (call_is_arrival(call))
        move_fail(sessions, call->session, &call->error, !worker_takes_clients(call->worker));
    else
        session_refused(sessions, call->session, &call->error);
    return true;
}

static bool serve_leaving(Call *call) {
    session_leaving(call->session);
    return true;
}

static bool serve_left(Call *call) {
    if (call->session->phase == SESSION_MOVING)
        return false;
    session_free(call->session);
    placement_run(&call->supervisor->sessions, &call->supervisor->fleet);
    return true;
}

static bool resource_is_workers(uint32_t resource) {
    return resource == RESOURCE_DEVICE_MEMORY || resource == RESOURCE_PINNED_MEMORY ||
           resource == RESOURCE_MANAGED_MEMORY || resource == RESOURCE_HANDLES ||
           resource == RESOURCE_HOST_MEMORY;
}

static bool serve_charge(Call *call) {
    Worker *worker = call->worker;
    Resource resource = call->packet->resource;
    if (!resource_is_workers(resource))
        return fail(&call->error, ERR_INTERNAL, "a worker cannot charge resource %u", resource);
    uint64_t amount = call->packet->size;
    if (call->packet->flag == CHARGE_PARTIAL)
        amount = max_u64(min_u64(amount, user_room(worker->user, resource)), 1);
    call->answer.flag = amount > quota_limit(worker->core, resource);
    if (call->packet->flag == CHARGE_FORCED)
        user_charge_forced(worker->user, resource, amount);
    else if (!user_charge(worker->user, resource, amount, &call->error))
        return false;
    worker->charged[resource] += amount;
    call->answer.size = amount;
    return true;
}

static bool serve_refund(Call *call) {
    Resource resource = call->packet->resource;
    uint64_t amount = call->packet->size;
    if (!resource_is_workers(resource) || amount > call->worker->charged[resource])
        return fail(&call->error, ERR_INTERNAL, "a refund of more than was charged");
    call->worker->charged[resource] -= amount;
    user_refund(call->worker->user, resource, amount);
    return true;
}

static bool serve_pressure(Call *call) {
    call->answers_later = pressure_begin(&call->supervisor->pressure, call->worker,
                                         call->packet->call, call->packet->flag);
    return true;
}

static bool serve_slab_add(Call *call) {
    Worker *worker = call->worker;
    Resource resource = slab_resource(call->packet->flag);
    uint64_t size = call->packet->size;
    if (!size || size > worker->charged[resource] || size > ARENA_SIZE)
        return fail(&call->error, ERR_INTERNAL, "the slab was not charged for");
    SlabRecord *slab =
        slab_create(worker->user, worker->device, size, call->packet->flag, call->fd, &call->error);
    if (!slab)
        return false;
    call->answer = (Packet){.slab = slab->id, .address = slab->span.start};
    bool held = holds_add(&worker->slabs, slab, &call->error);
    /* The slab has taken over the charge, but a worker that hears of a failure refunds it too. */
    if (held)
        worker->charged[resource] -= size;
    else
        user_charge_forced(worker->user, resource, size);
    slab_release(slab);
    return held;
}

static bool serve_slab_fetch(Call *call) {
    const SlabRecord *slab = call->slab;
    call->answer = (Packet){.address = slab->span.start, .size = slab->size, .flag = slab->host};
    call->lent_fd = slab->fd;
    return holds_add(&call->worker->slabs, call->slab, &call->error);
}

static bool serve_slab_drop(Call *call) {
    holds_remove(&call->worker->slabs, call->packet->slab);
    return true;
}

static bool serve_slab_hold(Call *call) {
    return holds_add(&call->session->slabs, call->slab, &call->error);
}

/* A pooled slab remembers its last client, who may have moved or gone. */
static bool serve_slab_unhold(Call *call) {
    Session *session = session_find(&call->supervisor->registry, call->packet->client);
    if (session && session->user == call->worker->user)
        holds_remove(&session->slabs, call->packet->slab);
    return true;
}

static bool serve_publish(Call *call) {
    return name_publish(call->slab, call_text(call, NAME_SIZE_MAX), call->packet->size,
                        call->packet->flag, &call->error);
}

static bool call_find_name(Call *call) {
    call->slab = name_find(call->worker->user, call->worker->device, call_text(call, NAME_SIZE_MAX),
                           &call->error);
    return call->slab != NULL;
}

static bool serve_open(Call *call) {
    if (!call_find_name(call))
        return false;
    call->answer = (Packet){
        .slab = call->slab->id, .size = call->slab->named_size, .flag = call->slab->named_type};
    return serve_slab_hold(call);
}

static bool serve_remove(Call *call) {
    if (!call_find_name(call))
        return false;
    name_remove(call->slab);
    return true;
}

static bool report_cancel(Call *call, Pack *report) {
    CLEANUP(memfile_unmap) Str bytes = {0};
    CLEANUP(document_free) Document fields = {0};
    return memfile_map(*call->fd, HELLO_SIZE_MAX, &bytes, &call->error) &&
           document_parse(&fields, bytes, &call->error) &&
           jobs_cancel(&call->supervisor->fleet, call->worker->user, &fields.root, report,
                       &call->error);
}

static bool serve_report(Call *call) {
    User *user = call->worker->user;
    CLEANUP(pack_free) Pack report = {0};
    pack_map(&report, NULL);
    if (call->packet->type == PACKET_LIST)
        names_pack(user, (int)call->worker->device, &report);
    else if (call->packet->type == PACKET_STATS)
        stats_pack(call->supervisor, user, &report);
    else if (call->packet->type == PACKET_JOBS)
        jobs_pack(&call->supervisor->fleet, user, &report);
    else if (call->packet->type == PACKET_CLEAR_CACHE)
        cache_clear(&call->supervisor->cache, user, &report);
    else if (!report_cancel(call, &report))
        return false;
    pack_finish(&report);
    if (report.failed)
        return fail_memory(&call->error);
    return (call->answer_fd = memfile_from(pack_bytes(&report), &call->error)) >= 0;
}

static bool serve_build(Call *call) {
    call->answers_later = builds_request(&call->supervisor->builds, call->worker, call->packet,
                                         call->fd, &call->error);
    return call->answers_later;
}

static bool serve_abandon(Call *call) {
    if (call->packet->size)
        builds_abandon(&call->supervisor->builds, call->worker, (uint32_t)call->packet->size);
    return true;
}

enum {
    IS_CALL = 1,
    NEEDS_SESSION = 2,
    OR_ARRIVAL = 4, /* the session may also be one that is moving in */
    NEEDS_SLAB = 8,
    NEEDS_FD = 16,
};

static const struct {
    bool (*serve)(Call *call);
    unsigned traits;
} packets[PACKET_TYPE_COUNT] = {
    [PACKET_OPENED] = {serve_opened},
    [PACKET_READY] = {serve_ready},
    [PACKET_WARNING] = {serve_warning},
    [PACKET_CONDEMNED] = {serve_condemned},
    [PACKET_ENDING] = {serve_ending},
    [PACKET_TRIMMED] = {serve_trimmed},
    [PACKET_WAKE] = {serve_wake},
    [PACKET_STATE] = {serve_state, IS_CALL | NEEDS_SESSION | OR_ARRIVAL},
    [PACKET_RING] = {serve_ring, IS_CALL | NEEDS_SESSION | OR_ARRIVAL},
    [PACKET_MOVE] = {serve_move, IS_CALL | NEEDS_SESSION},
    [PACKET_GREETED] = {serve_greeted, NEEDS_SESSION | OR_ARRIVAL},
    [PACKET_REFUSE] = {serve_refuse, NEEDS_SESSION | OR_ARRIVAL},
    [PACKET_LEAVING] = {serve_leaving, NEEDS_SESSION},
    [PACKET_LEFT] = {serve_left, NEEDS_SESSION},
    [PACKET_CHARGE] = {serve_charge, IS_CALL},
    [PACKET_REFUND] = {serve_refund},
    [PACKET_PRESSURE] = {serve_pressure, IS_CALL},
    [PACKET_SLAB_ADD] = {serve_slab_add, IS_CALL | NEEDS_FD},
    [PACKET_SLAB_FETCH] = {serve_slab_fetch, IS_CALL | NEEDS_SLAB},
    [PACKET_SLAB_DROP] = {serve_slab_drop},
    [PACKET_SLAB_HOLD] = {serve_slab_hold, NEEDS_SESSION | NEEDS_SLAB},
    [PACKET_SLAB_UNHOLD] = {serve_slab_unhold},
    [PACKET_PUBLISH] = {serve_publish, IS_CALL | NEEDS_SLAB},
    [PACKET_OPEN] = {serve_open, IS_CALL | NEEDS_SESSION},
    [PACKET_REMOVE] = {serve_remove, IS_CALL},
    [PACKET_LIST] = {serve_report, IS_CALL},
    [PACKET_STATS] = {serve_report, IS_CALL},
    [PACKET_CLEAR_CACHE] = {serve_report, IS_CALL},
    [PACKET_JOBS] = {serve_report, IS_CALL},
    [PACKET_CANCEL_JOB] = {serve_report, IS_CALL | NEEDS_FD},
    [PACKET_ABANDON] = {serve_abandon},
    [PACKET_BUILD] = {serve_build, IS_CALL | NEEDS_FD},
};

static bool call_resolve(Call *call, unsigned traits) {
    const Worker *worker = call->worker;
    if (traits & NEEDS_FD && *call->fd < 0)
        return fail(&call->error, ERR_LIMIT, "the daemon is out of file descriptors");
    Session *session = call->session =
        traits & NEEDS_SESSION ? session_find(worker->user->registry, call->packet->client) : NULL;
    bool is_its = session && (session->worker == worker ||
                              (traits & OR_ARRIVAL && session->move.target == worker));
    if (traits & NEEDS_SESSION && !is_its)
        return fail(&call->error, ERR_INTERNAL, "the worker has no such client");
    return !(traits & NEEDS_SLAB) ||
           (call->slab = slab_find(worker->user, worker->device, call->packet->slab, &call->error));
}

bool calls_serve(Supervisor *supervisor, Worker *worker, Packet *packet, int *fd) {
    if (packet->type >= PACKET_TYPE_COUNT || !packets[packet->type].serve)
        return false;
    unsigned traits = packets[packet->type].traits;
    Call call = {.supervisor = supervisor,
                 .worker = worker,
                 .packet = packet,
                 .fd = fd,
                 .lent_fd = -1,
                 .answer_fd = -1};
    bool served = call_resolve(&call, traits) && packets[packet->type].serve(&call);
    if (!(traits & IS_CALL))
        return served;
    if (!served)
        packet_set_error(&call.answer, &call.error);
    if (!call.answers_later)
        worker_answer(worker, packet->call, &call.answer,
                      !served               ? -1
                      : call.answer_fd >= 0 ? call.answer_fd
                                            : call.lent_fd);
    fd_close(&call.answer_fd);
    return true;
}
