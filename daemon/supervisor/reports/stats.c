#include "daemon/supervisor/reports/stats.h"
#include "daemon/common/confine.h"

#include "daemon/supervisor/registry/names.h"
#include "daemon/supervisor/workers/jobs.h"

static void devices_pack(const Fleet *fleet, Pack *pack) {
    const Core *core = fleet->core;
    pack_array(pack, "devices");
    for (unsigned i = 0; i < core->device_count; i++) {
        unsigned spares = 0;
        unsigned serving = 0;
        list_for_each(Worker, worker, &fleet->workers, link) {
            serving += worker->device == i && worker->role != WORKER_SPARE;
            spares += worker->device == i && worker->role == WORKER_SPARE && worker->ready &&
                      !worker->leaving;
        }
        pack_map(pack, NULL);
        device_info_pack(pack, &core->devices[i].info, i, core->config.device.cpu);
        pack_u64(pack, "workers", serving);
        pack_u64(pack, "spares", spares);
        pack_u64(pack, "clients", fleet_count_clients(fleet, i));
        pack_end(pack);
    }
    pack_end(pack);
}

static void workers_pack(const Fleet *fleet, const User *asker, Pack *pack) {
    static const char *const roles[] = {"spare", "shared", "isolated", "quarantine"};
    pack_array(pack, "workers");
    list_for_each(Worker, worker, &fleet->workers, link) {
        if (!user_may_see(asker, worker->user))
            continue;
        pack_map(pack, NULL);
        pack_i64(pack, "pid", worker->process.pid);
        pack_u64(pack, "uid", worker->user->uid);
        pack_u64(pack, "device", worker->device);
        pack_text(pack, "role", roles[worker->probation ? WORKER_QUARANTINE : worker->role]);
        pack_u64(pack, "clients", worker->session_count);
        pack_bool(pack, "ending", !worker_takes_clients(worker));
        pack_end(pack);
    }
    pack_end(pack);
}

static void clients_pack(const User *asker, Pack *pack) {
    pack_array(pack, "clients");
    list_for_each(Session, session, &asker->registry->sessions, link) {
        if (!user_may_see(asker, session->user))
            continue;
        pack_map(pack, NULL);
        pack_u64(pack, "id", session->id);
        pack_text(pack, "name", session->name);
        pack_i64(pack, "pid", session->pid);
        pack_u64(pack, "uid", session->user->uid);
        pack_u64(pack, "device", session->device);
        if (session->worker)
            pack_i64(pack, "worker", session->worker->process.pid);
        else
            pack_nil(pack, "worker");
        pack_u64(pack, "faults", session->faults);
        pack_f64(pack, "gpu_s", (double)session->device_ms / 1000);
        pack_u64(pack, "device_memory", session->slabs.device_bytes);
        pack_u64(pack, "pinned_memory", session->slabs.pinned_bytes);
        pack_end(pack);
    }
    pack_end(pack);
}

static void method_pack(Method method, const MethodTotals *totals, Pack *pack) {
    uint64_t count = 0;
    for (size_t i = 0; i < LATENCY_BUCKETS; i++)
        count += totals->buckets[i];
    if (!count)
        return;
    pack_map(pack, method_name(method));
    pack_u64(pack, "count", count);
    pack_u64(pack, "errors", totals->errors);
    pack_f64(pack, "seconds", (double)totals->nanoseconds / NS_PER_S);
    pack_array(pack, "buckets");
    for (size_t i = 0; i < LATENCY_BUCKETS; i++)
        pack_u64(pack, NULL, totals->buckets[i]);
    pack_end(pack);
    pack_end(pack);
}

#define COUNTER_NAME(NAME, name) #name,

static void totals_pack(const Fleet *fleet, const User *user, Pack *pack) {
    static const char *const counters[] = {COUNTERS(COUNTER_NAME)};
    Totals totals = user->totals;
    list_for_each(Worker, worker, &fleet->workers, link)
        if (worker->user == user)
            totals_add(&totals, &worker->board->tally);
    pack_map(pack, "requests");
    for (Method method = 0; method < METHOD_COUNT; method++)
        method_pack(method, &totals.methods[method], pack);
    pack_end(pack);
    pack_map(pack, "counters");
    for (size_t i = 0; i < COUNTER_COUNT; i++)
        pack_u64(pack, counters[i], totals.counters[i]);
    pack_end(pack);
}

static void user_pack(Supervisor *supervisor, User *user, Pack *pack) {
    cache_open(&supervisor->cache, user);
    pack_map(pack, NULL);
    pack_u64(pack, "uid", user->uid);
    pack_f64(pack, "gpu_s", (double)user->device_ms / 1000);
    pack_map(pack, "usage");
    for (Resource resource = 0; resource < RESOURCE_COUNT; resource++) {
        pack_map(pack, resource_name(resource));
        pack_u64(pack, "used", user->used[resource]);
        pack_u64(pack, "limit", quota_limit(user->core, resource));
        pack_end(pack);
    }
    pack_end(pack);
    totals_pack(&supervisor->fleet, user, pack);
    pack_map(pack, "faults");
    pack_u64(pack, "device_fault", user->device_faults);
    pack_u64(pack, "timeout", user->timeouts);
    pack_u64(pack, "cancelled", user->cancels);
    pack_u64(pack, "crash", user->crashes);
    pack_end(pack);
    pack_map(pack, "cache");
    pack_u64(pack, "memory_hits", user->cache.memory_hits);
    pack_u64(pack, "disk_hits", user->cache.disk_hits);
    pack_u64(pack, "misses", user->cache.misses);
    pack_u64(pack, "merged", user->cache.merged);
    pack_u64(pack, "entries", user->cache.count);
    pack_u64(pack, "bytes", user->used[RESOURCE_CACHE_BYTES]);
    pack_end(pack);
    names_pack(user, -1, pack);
    pack_end(pack);
}

void stats_pack(Supervisor *supervisor, const User *asker, Pack *pack) {
    const Core *core = &supervisor->core;
    pack_text(pack, "version", KILN_VERSION);
    pack_i64(pack, "pid", getpid());
    pack_f64(pack, "uptime_s", (double)(core_now(core) - core->start_time) / 1000);
    pack_text(pack, "compiler", supervisor->builds.compiler_version);
    pack_bool(pack, "landlock", core->landlock);
    if (!core->landlock)
        pack_text(pack, "landlock_obstacle", confine_landlock_obstacle());
    devices_pack(&supervisor->fleet, pack);
    workers_pack(&supervisor->fleet, asker, pack);
    clients_pack(asker, pack);
    jobs_pack(&supervisor->fleet, asker, pack);
    pack_array(pack, "latency_bounds_s");
    for (size_t i = 0; i + 1 < LATENCY_BUCKETS; i++)
        pack_f64(pack, NULL, (double)(NS_PER_US << 2 * i) / NS_PER_S);
    pack_end(pack);
    pack_array(pack, "users");
    list_for_each(User, user, &supervisor->registry.users, link)
        if (user_may_see(asker, user))
            user_pack(supervisor, user, pack);
    pack_end(pack);
}
