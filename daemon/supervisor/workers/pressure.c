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

static List waiters = LIST_INIT(waiters);

static bool waiter_concerns(const Waiter *waiter, const Worker *other) {
    const Worker *asker = waiter->worker;
    return other != asker && other->role != ROLE_SPARE &&
           (other->user == asker->user || (waiter->device_full && other->device == asker->device));
}

static bool waiter_is_pending(const Waiter *waiter) {
    list_for_each(Worker, other, &workers, link) {
        uint64_t patience = other->user == waiter->worker->user ? OWN_WAIT_MS : OTHERS_WAIT_MS;
        if (other->trim.round && other->trim.round <= waiter->round &&
            waiter_concerns(waiter, other) && daemon_now() < waiter->since + patience)
            return true;
    }
    return false;
}

static void trim_begin(Worker *worker, uint64_t round) {
    worker->trim = (Trim){.round = round, .began_at = daemon_now()};
    if (!worker->leaving)
        worker_send(worker, &(Packet){.type = PACKET_TRIM}, -1);
}

static void waiter_ask(const Waiter *waiter, Worker *other) {
    const Worker *asker = waiter->worker;
    if (other->user != asker->user && daemon_now() <= other->trim.began_at + OTHERS_INTERVAL_MS)
        return;
    if (waiter->device_full && other->device == asker->device && !other->session_count)
        worker_retire(other);
    if (!other->trim.round)
        trim_begin(other, waiter->round);
    else if (!other->trim.next_round)
        other->trim.next_round = waiter->round;
}

bool pressure_begin(Worker *worker, uint32_t call, bool device_full) {
    static uint64_t last_round;
    Waiter draft = {.worker = worker,
                    .call = call,
                    .device_full = device_full,
                    .round = ++last_round,
                    .since = daemon_now()};
    list_for_each(Worker, other, &workers, link)
        if (waiter_concerns(&draft, other))
            waiter_ask(&draft, other);
    Waiter *waiter = waiter_is_pending(&draft) ? malloc(sizeof *waiter) : NULL;
    if (!waiter)
        return false;
    *waiter = draft;
    list_append(&waiters, &waiter->link);
    worker->active_at = daemon_now();
    daemon_wake();
    return true;
}

void pressure_trimmed(Worker *worker) {
    if (worker->leaving)
        return;
    if (worker->trim.next_round)
        trim_begin(worker, worker->trim.next_round);
    else
        worker->trim.round = 0;
    pressure_review();
}

static void waiter_finish(Waiter *waiter) {
    worker_answer(waiter->worker, waiter->call, &(Packet){0}, -1);
    list_remove(&waiter->link);
    free(waiter);
}

void pressure_review(void) {
    list_for_each(Waiter, waiter, &waiters, link)
        if (!waiter_is_pending(waiter))
            waiter_finish(waiter);
}

void pressure_forget(const Worker *worker) {
    list_for_each(Waiter, waiter, &waiters, link)
        if (waiter->worker == worker)
            waiter_finish(waiter);
    pressure_review();
}
