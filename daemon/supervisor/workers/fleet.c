#include "daemon/supervisor/workers/fleet.h"

#include <sched.h>

#include "daemon/supervisor/log.h"
#include "daemon/supervisor/workers/builds.h"
#include "daemon/supervisor/workers/child.h"
#include "daemon/supervisor/workers/pressure.h"

/* Creating a context stalls other processes' driver calls, so a new client gets a head start. */
enum { REPLACE_DELAY_MS = 200, RETRY_MS = 1000, RETRY_DOUBLINGS_MAX = 5 };

static void devices_review(void) {
    for (unsigned i = 0; i < kilnd.device_count; i++)
        if (!kilnd.devices[i].probed)
            return;
    if (!kilnd.started && !kilnd.draining)
        daemon_probed();
}

static void device_failed(unsigned index, const Error *error) {
    Device *device = &kilnd.devices[index];
    if (kilnd.started && !device->failures)
        log_line(LEVEL_ERROR, "cannot start a worker on device %u: %s", index, error->message);
    device->failure = *error;
    device->next_spare =
        daemon_now() + ((uint64_t)RETRY_MS << min_u64(device->failures++, RETRY_DOUBLINGS_MAX));
    device->probed = true;
    devices_review();
}

/* A device that has not yet proved itself, or has just failed, gets one try at a time. */
static void device_replenish(unsigned index) {
    Device *device = &kilnd.devices[index];
    uint64_t wanted = !device->usable    ? 1
                      : device->failures ? min_u64(kilnd.config.spares, 1)
                                         : kilnd.config.spares;
    uint64_t spares = 0;
    list_for_each(Worker, worker, &workers, link)
        if (worker->device == index && worker->role == ROLE_SPARE &&
            ++spares > max_u64(kilnd.config.spares, 1))
            worker_retire(worker);
    Worker *worker = NULL;
    Error error = {0};
    for (; spares < wanted && !kilnd.draining && daemon_now() >= device->next_spare; spares++)
        if (!worker_spawn(index, false, &worker, &error))
            device_failed(index, &error);
}

static void devices_replenish(void) {
    for (unsigned i = 0; i < kilnd.device_count; i++)
        device_replenish(i);
}

void pool_start(void) {
    kilnd.device_count = (unsigned)max_u64(kilnd.config.device.count, 1);
    devices_replenish();
}

void pool_device_opened(unsigned device, const DeviceInfo *info, uint64_t count) {
    if (info && !kilnd.devices[device].usable)
        kilnd.devices[device].info = *info;
    if (!kilnd.started && !kilnd.config.device.count && !kilnd.config.device.cpu) {
        kilnd.device_count = (unsigned)min_u64(max_u64(count, kilnd.device_count), DEVICES_MAX);
        devices_replenish();
    }
}

void pool_worker_ready(Worker *worker) {
    Device *device = &kilnd.devices[worker->device];
    if (worker->ready || worker->leaving)
        return;
    worker->ready = true;
    worker->kill_at = 0;
    device->probed = device->usable = true;
    device->failures = 0;
    log_line(LEVEL_DEBUG, "worker %d is ready on device %u", worker->process.pid, worker->device);
    devices_review();
    pool_place_waiting();
    devices_replenish();
}

static uint32_t poller_total(void) {
    static uint32_t total;
    cpu_set_t cores;
    if (!total)
        total =
            sched_getaffinity(0, sizeof cores, &cores) == 0 ? (uint32_t)CPU_COUNT(&cores) / 2 : 0;
    return total;
}

/* Half the cores may poll. Workers that poll now keep a fair share; what is left goes round. */
static void pollers_allot(void) {
    uint32_t active = 0;
    uint32_t polling = 0;
    list_for_each(Worker, worker, &workers, link) {
        uint32_t pollers = (uint32_t)min_u64(atomic_load(&worker->board->pollers), poller_total());
        active += worker->session_count > 0;
        polling += pollers;
    }
    uint32_t spare = poller_total() > polling ? poller_total() - polling : 0;
    list_for_each(Worker, worker, &workers, link) {
        uint32_t own = atomic_load(&worker->board->pollers);
        uint32_t fair = poller_total() / (uint32_t)max_u64(active, 1);
        uint64_t budget = polling > poller_total() ? fair : max_u64(fair, (uint64_t)own + spare);
        atomic_store(&worker->board->poller_budget, (uint32_t)min_u64(budget, poller_total()));
    }
}

static void worker_configure(Worker *worker) {
    atomic_store(&worker->board->default_timeout_ms,
                 (uint32_t)min_u64(kilnd.config.default_timeout, INT32_MAX));
    atomic_store(&worker->board->max_timeout_ms,
                 (uint32_t)min_u64(kilnd.config.max_timeout, INT32_MAX));
}

/* What it charged for the operator's warm list becomes the user's. */
static void worker_assign(Worker *worker, User *user, Role role) {
    for (Resource resource = 0; resource < RESOURCE_COUNT; resource++) {
        user_refund(worker->user, resource, worker->charged[resource]);
        user->used[resource] += worker->charged[resource];
    }
    worker->user = user;
    worker->role = role;
    worker->charged[RESOURCE_WORKERS] = 1;
    worker->active_at = daemon_now();
    worker_configure(worker);
    pollers_allot();
}

bool pool_take_spare(const Session *session, Role role, Worker **taken, Error *error) {
    unsigned device = session->device;
    User *user = session->user;
    Worker *chosen = NULL;
    list_for_each(Worker, worker, &workers, link)
        if (worker->device == device && worker->role == ROLE_SPARE && !worker->leaving &&
            !session->dumps && (!chosen || (worker->ready && !chosen->ready)))
            chosen = worker;
    if (!user_charge(user, RESOURCE_WORKERS, 1, error))
        return false;
    if (!chosen && !worker_spawn(device, session->dumps, &chosen, error)) {
        user_refund(user, RESOURCE_WORKERS, 1);
        return false;
    }
    worker_assign(chosen, user, role);
    if (daemon_now() > kilnd.devices[device].next_spare + REPLACE_DELAY_MS)
        kilnd.devices[device].next_spare = daemon_now() + REPLACE_DELAY_MS;
    *taken = chosen;
    return true;
}

unsigned pool_count_clients(unsigned device) {
    unsigned count = 0;
    list_for_each(Worker, worker, &workers, link)
        count += worker->device == device ? worker->session_count : 0;
    return count;
}

void pool_worker_idle(Worker *worker) {
    worker->idle_since = daemon_now();
    if (worker->role != ROLE_SHARED)
        worker_retire(worker);
}

static void worker_report_end(const Worker *worker) {
    const End *end = &worker->end;
    User *user = worker->user;
    if (worker->retired && end->kind == END_KILLED) {
        log_line(LEVEL_DEBUG, "worker %d has retired", worker->process.pid);
        return;
    }
    ++*(end->kind == END_FAULT      ? &user->device_faults
        : end->kind == END_DEADLINE ? &user->timeouts
                                    : &user->crashes);
    if (worker->role == ROLE_SPARE)
        log_line(LEVEL_WARNING, "spare worker %d ended: %s", worker->process.pid, end->reason);
    else
        log_line(LEVEL_WARNING, "worker %d of uid %u ended: %s", worker->process.pid, user->uid,
                 end->reason);
}

void pool_worker_gone(Worker *worker) {
    bool failed_to_start = !worker->ready && !worker->retired && worker->role == ROLE_SPARE;
    if (failed_to_start && !worker->failure.code)
        error_set(&worker->failure, ERR_NO_DEVICE, "%s", worker->end.reason);
    if (worker->failure.code && worker->failure.code != ERR_OUT_OF_MEMORY)
        worker->failure.code = ERR_NO_DEVICE;
    if (!worker->failure.code)
        worker_report_end(worker);
    builds_forget(worker);
    list_for_each(Session, session, &worker->sessions, worker_link)
        session_detach(session);
    holds_clear(&worker->slabs);
    for (Resource resource = 0; resource < RESOURCE_COUNT; resource++)
        user_refund(worker->user, resource, worker->charged[resource]);
    totals_add(&worker->user->totals, &worker->board->tally);
    pressure_forget(worker);
    if (worker->failure.code)
        device_failed(worker->device, &worker->failure);
    pool_place_waiting();
}

void pool_tick(void) {
    uint64_t now = daemon_now();
    list_for_each(Worker, worker, &workers, link) {
        worker_configure(worker);
        worker_watch(worker);
        if (worker->role == ROLE_SHARED && !worker->session_count &&
            now >= worker->idle_since + kilnd.config.idle_timeout)
            worker_retire(worker);
        if (worker->kill_at && now >= worker->kill_at) {
            worker->leaving = true;
            child_kill(&worker->process);
        }
    }
    pollers_allot();
    pressure_review();
    pool_place_waiting();
    devices_replenish();
}

void pool_drain(void) {
    list_for_each(Worker, worker, &workers, link)
        worker_retire(worker);
    pool_place_waiting();
}
