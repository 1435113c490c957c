#include "daemon/supervisor/pressure.h"

enum { WAIT_MS = 500, OTHERS_INTERVAL_MS = 2000 };

typedef struct {
    List link;
    Worker *worker;
    uint32_t call;
    uint64_t deadline;
} Waiter;

static List waiters = LIST_INIT(waiters);

static bool pressure_is_pending(void) {
    list_for_each(Worker, worker, &workers, link)
        if (worker->trimming)
            return true;
    return false;
}

static void worker_trim(Worker *worker, const Worker *asker, bool device_full) {
    bool same_user = worker->user == asker->user;
    /* One user must not keep another's state cold. */
    bool concerned = same_user || (device_full && worker->device == asker->device &&
                                   daemon_now() > worker->trimmed_at + OTHERS_INTERVAL_MS);
    if (worker == asker || worker->role == ROLE_SPARE || worker->trimming || !concerned)
        return;
    worker->trimming = true;
    worker->trimmed_at = daemon_now();
    if (device_full && worker->device == asker->device && !worker->session_count)
        worker_retire(worker);
    if (!worker->leaving)
        worker_send(worker, &(Packet){.type = PACKET_TRIM}, -1);
}

bool pressure_begin(Worker *worker, uint32_t call, bool device_full) {
    list_for_each(Worker, other, &workers, link)
        worker_trim(other, worker, device_full);
    Waiter *waiter = pressure_is_pending() ? malloc(sizeof *waiter) : NULL;
    if (!waiter)
        return false;
    *waiter = (Waiter){.worker = worker, .call = call, .deadline = daemon_now() + WAIT_MS};
    list_append(&waiters, &waiter->link);
    worker->active_at = daemon_now();
    daemon_wake();
    return true;
}

static void waiter_finish(Waiter *waiter) {
    worker_answer(waiter->worker, waiter->call, &(Packet){0}, -1);
    list_remove(&waiter->link);
    free(waiter);
}

void pressure_review(void) {
    list_for_each(Waiter, waiter, &waiters, link)
        if (daemon_now() >= waiter->deadline || !pressure_is_pending())
            waiter_finish(waiter);
}

void pressure_forget(const Worker *worker) {
    list_for_each(Waiter, waiter, &waiters, link)
        if (waiter->worker == worker)
            waiter_finish(waiter);
    pressure_review();
}
