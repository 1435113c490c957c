#include "daemon/supervisor/workers/fleet.h"

#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <sys/stat.h>

#include "daemon/supervisor/log.h"
#include "daemon/supervisor/registry/registry.h"
#include "daemon/supervisor/workers/child.h"

/* Creating a context stalls other processes' driver calls, so a new client gets a head start. */
enum { REPLACE_DELAY_MS = 200, RETRY_MS = 1000, RETRY_DOUBLINGS_MAX = 5 };
enum { WARM_PATIENCE_MS = 3000 };

static void source_pack(Pack *sources, const char *path) {
    CLEANUP(fd_close) int fd = open(path, O_RDONLY | O_CLOEXEC);
    struct stat status;
    size_t size = fd >= 0 && fstat(fd, &status) == 0
                      ? min_u64((uint64_t)status.st_size, BUILD_REQUEST_SIZE_MAX)
                      : 0;
    CLEANUP(pointer_free) char *text = malloc(size + 1);
    if (fd < 0 || !text || read(fd, text, size) != (ssize_t)size) {
        log_line(LEVEL_WARNING, "cannot warm %s: %s", path, strerror(errno));
        return;
    }
    pack_map(sources, NULL);
    pack_text(sources, "path", path);
    pack_bin(sources, "text", text, size);
    pack_end(sources);
}

bool fleet_open(Fleet *fleet, Registry *registry, WorkerEvents events, Error *error) {
    Core *core = registry->core;
    *fleet = (Fleet){core, .template = {core, &registry->operator_user, events}};
    fleet->warm_patience = WARM_PATIENCE_MS;
    list_init(&fleet->workers);
    cpu_set_t cores;
    if (sched_getaffinity(0, sizeof cores, &cores) == 0)
        fleet->poller_total = (uint32_t)CPU_COUNT(&cores) / 2;
    jit_root_open(&fleet->template.jit_root, core);
    Pack *sources = &fleet->template.warm_sources;
    pack_array(sources, NULL);
    for (unsigned i = 0; i < core->config.warm_source_count; i++)
        source_pack(sources, core->config.warm_sources[i]);
    pack_finish(sources);
    return !sources->failed || fail_memory(error);
}

void fleet_close(Fleet *fleet) {
    jit_root_sweep(&fleet->template.jit_root);
    pack_free(&fleet->template.warm_sources);
}

bool fleet_has_probed(const Fleet *fleet) {
    for (unsigned i = 0; i < fleet->core->device_count; i++)
        if (!fleet->core->devices[i].probed)
            return false;
    return true;
}

static Worker *fleet_spawn(Fleet *fleet, unsigned device, bool dumps, Error *error) {
    Worker *worker = worker_spawn(&fleet->template, device, dumps, error);
    if (worker)
        list_append(&fleet->workers, &worker->link);
    return worker;
}

static void device_failed(Core *core, unsigned index, const Error *error) {
    DeviceRecord *device = &core->devices[index];
    if (core->started && !device->failures)
        log_line(LEVEL_ERROR, "cannot start a worker on device %u: %s", index, error->message);
    device->failure = *error;
    device->next_spare =
        core_now(core) + ((uint64_t)RETRY_MS << min_u64(device->failures++, RETRY_DOUBLINGS_MAX));
    device->probed = true;
}

/* A device that has not yet proved itself, or has just failed, gets one try at a time. */
static void device_replenish(Fleet *fleet, unsigned index) {
    Core *core = fleet->core;
    const DeviceRecord *device = &core->devices[index];
    uint64_t wanted = !device->usable    ? 1
                      : device->failures ? min_u64(core->config.spares, 1)
                                         : core->config.spares;
    uint64_t spares = 0;
    list_for_each(Worker, worker, &fleet->workers, link)
        if (worker->device == index && worker->role == WORKER_SPARE &&
            ++spares > max_u64(core->config.spares, 1))
            worker_retire(worker);
    Error error = {0};
    for (; spares < wanted && !core->draining && core_now(core) >= device->next_spare; spares++)
        if (!fleet_spawn(fleet, index, false, &error))
            device_failed(core, index, &error);
}

static void fleet_replenish(Fleet *fleet) {
    for (unsigned i = 0; i < fleet->core->device_count; i++)
        device_replenish(fleet, i);
}

void fleet_start(Fleet *fleet) {
    fleet->core->device_count = (unsigned)max_u64(fleet->core->config.device.count, 1);
    fleet_replenish(fleet);
}

void fleet_worker_opened(Fleet *fleet, Worker *worker, const DeviceInfo *info, uint64_t count) {
    Core *core = fleet->core;
    DeviceRecord *record = &core->devices[worker->device];
    worker->opened = info != NULL;
    /* Only a worker that has served nobody describes the device. */
    if (worker->role != WORKER_SPARE)
        return;
    if (info && !record->usable) {
        record->info = *info;
        record->opened_at = core_now(core);
        if (!fleet->warm_patience)
            record->probed = record->usable = true;
    }
    if (!core->started && !core->config.device.count && !core->config.device.cpu) {
        core->device_count = (unsigned)min_u64(max_u64(count, core->device_count), DEVICES_MAX);
        fleet_replenish(fleet);
    }
}

void fleet_worker_ready(Fleet *fleet, Worker *worker) {
    DeviceRecord *device = &fleet->core->devices[worker->device];
    if (worker->ready || worker->leaving)
        return;
    worker->ready = true;
    worker->kill_at = 0;
    device->probed = device->usable = true;
    device->failures = 0;
    log_line(LEVEL_DEBUG, "worker %d is ready on device %u", worker->process.pid, worker->device);
    fleet_replenish(fleet);
}

/* Half the cores may poll. Workers that poll now keep a fair share; what is left goes round. */
static void pollers_allot(Fleet *fleet) {
    uint32_t total = fleet->poller_total;
    uint32_t active = 0;
    uint32_t polling = 0;
    list_for_each(Worker, worker, &fleet->workers, link) {
        active += worker->session_count > 0;
        polling += (uint32_t)min_u64(atomic_load(&worker->board->pollers), total);
    }
    uint32_t unused = total > polling ? total - polling : 0;
    list_for_each(Worker, worker, &fleet->workers, link) {
        uint32_t own = atomic_load(&worker->board->pollers);
        uint32_t fair = total / (uint32_t)max_u64(active, 1);
        uint64_t budget = polling > total ? fair : max_u64(fair, (uint64_t)own + unused);
        atomic_store(&worker->board->poller_budget, (uint32_t)min_u64(budget, total));
    }
}

static void worker_configure(Worker *worker) {
    const Config *config = &worker->core->config;
    atomic_store(&worker->board->default_timeout_ms,
                 (uint32_t)min_u64(config->default_timeout, INT32_MAX));
    atomic_store(&worker->board->max_timeout_ms, (uint32_t)min_u64(config->max_timeout, INT32_MAX));
}

/* What it charged for the operator's warm list becomes the user's. */
static void worker_assign(Worker *worker, User *user, WorkerRole role) {
    for (Resource resource = 0; resource < RESOURCE_COUNT; resource++) {
        user_refund(worker->user, resource, worker->charged[resource]);
        user->used[resource] += worker->charged[resource];
    }
    worker->user = user;
    worker->role = role;
    worker->charged[RESOURCE_WORKERS] = 1;
    worker->active_at = core_now(worker->core);
    worker_configure(worker);
}

Worker *fleet_take_spare(Fleet *fleet, User *user, unsigned device, WorkerRole role, bool dumps,
                         Error *error) {
    Worker *chosen = NULL;
    list_for_each(Worker, worker, &fleet->workers, link)
        if (worker->device == device && worker->role == WORKER_SPARE && !worker->leaving &&
            !dumps && (!chosen || (worker->ready && !chosen->ready)))
            chosen = worker;
    if (!chosen && !(chosen = fleet_spawn(fleet, device, dumps, error)))
        return NULL;
    worker_assign(chosen, user, role);
    pollers_allot(fleet);
    uint64_t now = core_now(fleet->core);
    DeviceRecord *record = &fleet->core->devices[device];
    if (now > record->next_spare + REPLACE_DELAY_MS)
        record->next_spare = now + REPLACE_DELAY_MS;
    return chosen;
}

unsigned fleet_count_clients(const Fleet *fleet, unsigned device) {
    unsigned count = 0;
    list_for_each(Worker, worker, &fleet->workers, link)
        count += worker->device == device ? worker->session_count : 0;
    return count;
}

void fleet_worker_idle(Worker *worker) {
    worker->idle_since = core_now(worker->core);
    if (worker->role != WORKER_SHARED)
        worker_retire(worker);
    /* Parked clients are waiting for its end. */
    if (worker->core->handing_over && worker->retired && worker_is_empty(worker))
        child_kill(&worker->process);
}

static void worker_report_end(const Worker *worker) {
    const End *end = &worker->end;
    User *user = worker->user;
    if (worker->retired && end->kind == END_KILLED) {
        log_line(LEVEL_DEBUG, "worker %d has retired", worker->process.pid);
        return;
    }
    /* Deadlines and cancels are counted as they condemn the worker. */
    if (end->kind == END_FAULT)
        user->device_faults++;
    else if (!worker->condemned_at)
        user->crashes++;
    if (worker->role == WORKER_SPARE)
        log_line(LEVEL_WARNING, "spare worker %d ended: %s", worker->process.pid, end->reason);
    else
        log_line(LEVEL_WARNING, "worker %d of uid %u ended: %s", worker->process.pid, user->uid,
                 end->reason);
}

void fleet_worker_gone(Fleet *fleet, Worker *worker) {
    bool failed_to_start = !worker->ready && !worker->retired && worker->role == WORKER_SPARE;
    if (failed_to_start && !worker->failure.code)
        error_set(&worker->failure, ERR_NO_DEVICE, "%s", worker->end.reason);
    if (worker->failure.code && worker->failure.code != ERR_OUT_OF_MEMORY)
        worker->failure.code = ERR_NO_DEVICE;
    if (worker->failure.code)
        device_failed(fleet->core, worker->device, &worker->failure);
    else
        worker_report_end(worker);
    holds_clear(&worker->slabs);
    for (Resource resource = 0; resource < RESOURCE_COUNT; resource++)
        user_refund(worker->user, resource, worker->charged[resource]);
    totals_add(&worker->user->totals, &worker->board->tally);
}

void fleet_tick(Fleet *fleet) {
    uint64_t now = core_now(fleet->core);
    list_for_each(Worker, worker, &fleet->workers, link) {
        DeviceRecord *device = &fleet->core->devices[worker->device];
        if (worker->opened && !worker->leaving && !device->probed &&
            now >= device->opened_at + fleet->warm_patience)
            device->probed = device->usable = true;
        worker_configure(worker);
        if (worker->role == WORKER_SHARED && worker_is_empty(worker) &&
            now >= worker->idle_since + fleet->core->config.idle_timeout)
            worker_retire(worker);
        if (worker->kill_at && now >= worker->kill_at) {
            worker->leaving = true;
            child_kill(&worker->process);
        }
    }
    pollers_allot(fleet);
    fleet_replenish(fleet);
}

void fleet_drain(Fleet *fleet) {
    list_for_each(Worker, worker, &fleet->workers, link) {
        worker_retire(worker);
        if (worker_is_empty(worker))
            fleet_worker_idle(worker);
    }
}
