/*
 * Each call for help opens a numbered round, and is answered once the workers that it concerns
 * have served that round: by a trim that began after it, or by exiting.
 */
#include "daemon/supervisor/workers/pressure.h"

enum {
    /* Unmapping gigabytes or tearing down a context takes seconds on a busy machine. */
    OWN_WAIT_MS = 5000,
    /* One user must not stall another, nor keep another's state cold. */
    OTHERS_WAIT_MS = 500,
    OTHERS_INTERVAL_MS = 2000,
};

typedef struct {
    List link;
    Worker *worker;
    uint32_t call;
    bool device_full;
    uint64_t round, since;
} Waiter;

void pressure_init(Pressure *pressure, Fleet *fleet) {
    *pressure = (Pressure){.fleet = fleet};
    list_init(&pressure->waiters);
}

static bool waiter_concerns(const Waiter *waiter, const Worker *other) {
    const Worker *asker = waiter->worker;
    return other != asker && other->role != WORKER_SPARE &&
           (other->user == asker->user || (waiter->device_full && other->device == asker->device));
}

static bool waiter_is_pending(const Pressure *pressure, const Waiter *waiter) {
    list_for_each(Worker, other, &pressure->fleet->workers, link) {
        uint64_t patience = other->user == waiter->worker->user ? OWN_WAIT_MS : OTHERS_WAIT_MS;
        if (other->trim.round && other->trim.round <= waiter->round &&
            waiter_concerns(waiter, other) && core_now(other->core) < waiter->since + patience)
            return true;
    }
    return false;
}

static void trim_begin(Worker *worker, uint64_t round) {
    worker->trim = (Trim){.round = round, .began_at = core_now(worker->core)};
    if (!worker->leaving)
        worker_send(worker, &(Packet){.type = PACKET_TRIM}, -1);
}

static void waiter_ask(const Waiter *waiter, Worker *other) {
    const Worker *asker = waiter->worker;
    if (other->user != asker->user &&
        core_now(other->core) <= other->trim.began_at + OTHERS_INTERVAL_MS)
        return;
    if (waiter->device_full && other->device == asker->device && worker_is_empty(other))
        worker_retire(other);
    if (!other->trim.round)
        trim_begin(other, waiter->round);
    else if (!other->trim.next_round)
        other->trim.next_round = waiter->round;
}

bool pressure_begin(Pressure *pressure, Worker *worker, uint32_t call, bool device_full) {
    Waiter draft = {.worker = worker,
                    .call = call,
                    .device_full = device_full,
                    .round = ++pressure->last_round,
                    .since = core_now(worker->core)};
    list_for_each(Worker, other, &pressure->fleet->workers, link)
        if (waiter_concerns(&draft, other))
            waiter_ask(&draft, other);
    Waiter *waiter = waiter_is_pending(pressure, &draft) ? malloc(sizeof *waiter) : NULL;
    if (!waiter)
        return false;
    *waiter = draft;
    list_append(&pressure->waiters, &waiter->link);
    worker->active_at = core_now(worker->core);
    core_wake(worker->core);
    return true;
}

void pressure_trimmed(Pressure *pressure, Worker *worker) {
    if (worker->leaving)
        return;
    if (worker->trim.next_round)
        trim_begin(worker, worker->trim.next_round);
    else
        worker->trim.round = 0;
    pressure_review(pressure);
}

static void waiter_finish(Waiter *waiter) {
    worker_answer(waiter->worker, waiter->call, &(Packet){0}, -1);
    list_remove(&waiter->link);
    free(waiter);
}

void pressure_review(Pressure *pressure) {
    list_for_each(Waiter, waiter, &pressure->waiters, link)
        if (!waiter_is_pending(pressure, waiter))
            waiter_finish(waiter);
}

void pressure_forget(Pressure *pressure, const Worker *worker) {
    list_for_each(Waiter, waiter, &pressure->waiters, link)
        if (waiter->worker == worker)
            waiter_finish(waiter);
    pressure_review(pressure);
}
