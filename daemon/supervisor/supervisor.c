/* The supervisor's life: its start, what it does about each event, reloading and stopping. */
#include "daemon/supervisor/supervisor.h"

#include <fcntl.h>
#include <inttypes.h>
#include <signal.h>
#include <sys/resource.h>
#include <systemd/sd-daemon.h>

#include "daemon/common/confine.h"
#include "daemon/common/instrumented.h"
#include "daemon/supervisor/calls.h"
#include "daemon/supervisor/clients/blame.h"
#include "daemon/supervisor/clients/moves.h"
#include "daemon/supervisor/clients/placement.h"
#include "daemon/supervisor/clients/sharing.h"
#include "daemon/supervisor/greeting.h"
#include "daemon/supervisor/log.h"
#include "daemon/supervisor/restart/restore.h"
#include "daemon/supervisor/restart/snapshot.h"
#include "daemon/supervisor/workers/child.h"
#include "daemon/supervisor/workers/deadlines.h"

/* How long a restart waits for the hellos of connections that it has already accepted. */
enum { HELLOS_WAIT_MS = 500 };

static const int signal_numbers[] = {SIGTERM, SIGINT, SIGHUP, SIGUSR2};

static void supervisor_place(Supervisor *supervisor) {
    placement_run(&supervisor->sessions, &supervisor->fleet);
}

static bool hellos_are_pending(const Supervisor *supervisor) {
    list_for_each(Session, session, &supervisor->registry.sessions, link)
        if (session->claimant)
            return true;
    return peers_are_waiting(&supervisor->peers);
}

/* Takes the next step towards the end of this supervisor, if one is due. */
static void supervisor_wind_down(Supervisor *supervisor) {
    Core *core = &supervisor->core;
    if (supervisor->intent == INTENT_SERVE)
        return;
    if (!core->draining &&
        (core_now(core) >= supervisor->drain_at || !hellos_are_pending(supervisor))) {
        core->draining = true;
        core->handing_over = supervisor->intent == INTENT_EXECUTE || supervisor->store.capacity;
        peers_expire(&supervisor->peers, true);
        fleet_drain(&supervisor->fleet);
        supervisor_place(supervisor);
    }
    if (core->draining && list_is_empty(&supervisor->fleet.workers) &&
        !builds_are_running(&supervisor->builds))
        uv_stop(core->loop);
}

/* Where another supervisor may follow, new connections queue for it. */
static void supervisor_end(Supervisor *supervisor, Intent intent) {
    Core *core = &supervisor->core;
    bool has_heir = intent == INTENT_EXECUTE || supervisor->store.capacity;
    supervisor->intent = intent;
    supervisor->drain_at = core_now(core) + (has_heir && core->started ? HELLOS_WAIT_MS : 0);
    if (has_heir)
        listener_pause(&supervisor->listener);
    else
        listener_close(&supervisor->listener);
    supervisor_wind_down(supervisor);
    core_wake(core);
}

static void supervisor_stop(Supervisor *supervisor) {
    sd_notify(0, "STOPPING=1");
    supervisor_end(supervisor, INTENT_STOP);
}

static void notify_reloading(void) {
    sd_notifyf(0, "RELOADING=1\nMONOTONIC_USEC=%" PRIu64, now_ns() / NS_PER_US);
}

/* A successor that could not start would take everything with it, so it is tried first. */
static bool successor_check(const Supervisor *supervisor, Error *error) {
    size_t count = (size_t)supervisor->argc;
    CLEANUP(pointer_free) const char **arguments = (const char **)calloc(count + 2, sizeof(char *));
    if (!arguments)
        return fail_memory(error);
    memcpy((void *)arguments, (void *)supervisor->argv, count * sizeof *arguments);
    arguments[count] = "--check-config";
    char line[ERROR_MESSAGE_SIZE];
    return child_read_line(supervisor->program, arguments, true, line, sizeof line, error);
}

static void supervisor_restart(Supervisor *supervisor) {
    Error error = {0};
    if (!successor_check(supervisor, &error)) {
        log_line(LEVEL_ERROR, "not restarting: %s", error.message);
        return;
    }
    log_line(LEVEL_INFO, "restarting once the work in flight is done");
    notify_reloading();
    uv_update_time(supervisor->core.loop);
    supervisor_end(supervisor, INTENT_EXECUTE);
}

/* Logs what the first workers found. False if no device is usable. */
static bool devices_report(const Core *core) {
    bool usable = false;
    for (unsigned i = 0; i < core->device_count; i++)
        usable |= core->devices[i].usable;
    if (!usable) {
        const char *reason = core->devices[0].failure.message;
        if (core->config.device.cpu)
            log_line(LEVEL_ERROR, "cannot start the CPU device: %s", reason);
        else
            log_line(LEVEL_ERROR, "no usable GPU: %s. To run without one, pass --device cpu",
                     reason);
        return false;
    }
    for (unsigned i = 0; i < core->device_count; i++) {
        const DeviceRecord *device = &core->devices[i];
        if (device->usable)
            log_line(LEVEL_INFO, "device %u: %s, %" PRIu64 " MiB", i, device->info.name,
                     device->info.memory / MIB);
        else
            log_line(LEVEL_WARNING, "device %u is unusable: %s", i, device->failure.message);
    }
    return true;
}

/* Begins to serve, or gives up, once every device has been tried. */
static void supervisor_start_if_probed(Supervisor *supervisor) {
    Core *core = &supervisor->core;
    if (core->started || core->draining || !fleet_has_probed(&supervisor->fleet))
        return;
    if (!devices_report(core)) {
        Error error = {0};
        error_set(&error, ERR_NO_DEVICE, "kilnd has no usable device: %s",
                  core->devices[0].failure.message);
        listener_refuse_waiting(&supervisor->listener, &error);
        supervisor->exit_status = EXIT_FAILURE;
        supervisor_stop(supervisor);
        return;
    }
    if (!core->landlock)
        log_line(LEVEL_WARNING, "without Landlock, %s: %s",
                 core->config.allow_unconfined ? "clients can read the daemon's files"
                                               : "only the daemon's own user is served",
                 confine_landlock_obstacle());
    core->started = true;
    supervisor->needed_at = core_now(core);
    listener_start(&supervisor->listener);
    log_line(LEVEL_INFO, "ready on %s", listener_name(&supervisor->listener));
    sd_notify(0, "READY=1");
    supervisor_place(supervisor);
}

static void request_received(void *context, Peer *peer, const Message *request) {
    Supervisor *supervisor = context;
    if (greeting_serve(supervisor, peer, request))
        supervisor->needed_at = core_now(&supervisor->core);
    supervisor_place(supervisor);
}

static bool packet_received(void *context, Worker *worker, Packet *packet, int *fd) {
    bool sound = calls_serve(context, worker, packet, fd);
    supervisor_start_if_probed(context);
    return sound;
}

static void worker_exited(void *context, Worker *worker) {
    Supervisor *supervisor = context;
    fleet_worker_gone(&supervisor->fleet, worker);
    builds_abandon(&supervisor->builds, worker, 0);
    blame_lay(worker);
    Error error = worker->failure;
    if (!error.code)
        error_set(&error, ERR_INTERRUPTED, "%s", worker->end.reason);
    list_for_each(Session, session, &worker->arrivals, move.link)
        move_fail(&supervisor->sessions, session, &error, !worker->failure.code);
    list_for_each(Session, session, &worker->sessions, worker_link)
        session_detach(&supervisor->sessions, session);
    pressure_forget(&supervisor->pressure, worker);
    supervisor_start_if_probed(supervisor);
    supervisor_place(supervisor);
    supervisor_wind_down(supervisor);
}

static bool supervisor_is_idle(const Supervisor *supervisor) {
    list_for_each(Worker, worker, &supervisor->fleet.workers, link)
        if (!worker_takes_clients(worker) || !worker->ready || !worker_is_dozing(worker))
            return false;
    return supervisor->intent == INTENT_SERVE && list_is_empty(&supervisor->sessions.claims) &&
           !peers_are_waiting(&supervisor->peers) && !builds_are_running(&supervisor->builds);
}

static bool supervisor_is_needed(const Supervisor *supervisor) {
    list_for_each(User, user, &supervisor->registry.users, link)
        if (!list_is_empty(&user->named))
            return true;
    return !supervisor->core.started || !list_is_empty(&supervisor->registry.sessions);
}

static void supervisor_stop_if_unneeded(Supervisor *supervisor) {
    const Core *core = &supervisor->core;
    uint64_t patience = core->config.exit_when_idle;
    if (!patience || supervisor->intent != INTENT_SERVE || supervisor_is_needed(supervisor)) {
        supervisor->needed_at = core_now(core);
    } else if (core_now(core) >= supervisor->needed_at + patience &&
               !peers_are_waiting(&supervisor->peers)) {
        log_line(LEVEL_INFO, "stopping, as there is no client and no named buffer");
        supervisor_stop(supervisor);
    }
}

static void supervisor_tick(uv_timer_t *timer) {
    Supervisor *supervisor = CONTAINER_OF(timer, Supervisor, core.ticker);
    Core *core = &supervisor->core;
    peers_expire(&supervisor->peers, false);
    sessions_expire(&supervisor->sessions);
    builds_tick(&supervisor->builds);
    list_for_each(Worker, worker, &supervisor->fleet.workers, link)
        deadlines_watch(&supervisor->fleet, worker);
    groups_gather(&supervisor->fleet);
    fleet_tick(&supervisor->fleet);
    pressure_review(&supervisor->pressure);
    supervisor_start_if_probed(supervisor);
    supervisor_place(supervisor);
    supervisor_stop_if_unneeded(supervisor);
    supervisor_wind_down(supervisor);
    snapshot_renew(&supervisor->registry);
    core_set_idle(core, supervisor_is_idle(supervisor));
}

static void watchdog_feed(uv_timer_t *timer) {
    (void)timer;
    sd_notify(0, "WATCHDOG=1");
}

#define SWAP(a, b)              \
    do {                        \
        __typeof__(a) kept = a; \
        (a) = b;                \
        (b) = kept;             \
    } while (0)

/* Where the daemon listens, what it runs on and what it warms are fixed at its start. */
static void config_keep_fixed(Config *fresh, Config *old) {
    SWAP(fresh->socket, old->socket);
    SWAP(fresh->cache_dir, old->cache_dir);
    SWAP(fresh->coredump_dir, old->coredump_dir);
    SWAP(fresh->cuda_home, old->cuda_home);
    fresh->device = old->device;
    fresh->instrumented = old->instrumented;
    fresh->warm_fft_count = old->warm_fft_count;
    memcpy(fresh->warm_ffts, old->warm_ffts, sizeof fresh->warm_ffts);
}

static void supervisor_reload(Supervisor *supervisor) {
    Core *core = &supervisor->core;
    notify_reloading();
    Config other;
    ConfigAction action;
    Error error = {0};
    if (config_load(&other, &action, supervisor->argc, supervisor->argv, &error)) {
        config_keep_fixed(&other, &core->config);
        SWAP(other, core->config);
        log_set_verbose(core->config.verbose);
        fleet_tick(&supervisor->fleet);
        log_line(LEVEL_INFO, "reloaded the configuration");
    } else {
        log_line(LEVEL_ERROR, "keeping the old configuration: %s", error.message);
    }
    config_free(&other);
    if (core->started)
        sd_notify(0, "READY=1");
}

static void signal_received(uv_signal_t *handle, int number) {
    Supervisor *supervisor = handle->data;
    if (number == SIGTERM || number == SIGINT) {
        if (supervisor->intent == INTENT_STOP)
            return;
        log_line(LEVEL_INFO, "stopping once the work in flight is done");
        supervisor_stop(supervisor);
    } else if (supervisor->intent == INTENT_SERVE) {
        (number == SIGHUP ? supervisor_reload : supervisor_restart)(supervisor);
    }
}

/* A signal that comes between two supervisors waits for the second one's handlers. */
static void signals_mask(int how) {
    sigset_t set;
    sigemptyset(&set);
    for (size_t i = 0; i < COUNT_OF(signal_numbers); i++)
        sigaddset(&set, signal_numbers[i]);
    pthread_sigmask(how, &set, NULL);
}

/* Each client and each slab is a descriptor here, and another in a worker. */
static void process_prepare(const Config *config) {
    struct rlimit limit;
    if (getrlimit(RLIMIT_NOFILE, &limit) == 0) {
        limit.rlim_cur = limit.rlim_max;
        setrlimit(RLIMIT_NOFILE, &limit);
    }
    (void)signal(SIGPIPE, SIG_IGN);
    (void)signal(SIGXFSZ, SIG_IGN);
    uv_disable_stdio_inheritance();
    /* That call takes in the standard descriptors, which the next supervisor needs. */
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        fcntl(fd, F_SETFD, 0);
    if (config->cuda_home)
        setenv("CUDA_HOME", config->cuda_home, 1);
    instrumented_set(config->instrumented);
}

static void handles_start(Supervisor *supervisor) {
    _Static_assert(COUNT_OF(supervisor->signals) == COUNT_OF(signal_numbers), "one handle each");
    Core *core = &supervisor->core;
    for (size_t i = 0; i < COUNT_OF(signal_numbers); i++) {
        uv_signal_init(core->loop, &supervisor->signals[i]);
        supervisor->signals[i].data = supervisor;
        uv_signal_start(&supervisor->signals[i], signal_received, signal_numbers[i]);
    }
    core_start_ticking(core, supervisor_tick);
    uv_timer_init(core->loop, &supervisor->watchdog);
    uint64_t interval = 0;
    if (sd_watchdog_enabled(0, &interval) > 0)
        uv_timer_start(&supervisor->watchdog, watchdog_feed, 0, max_u64(interval / 1000 / 3, 1));
}

/* The inherited registry stays in systemd's store until its successor is there. */
static bool registry_take_over(Supervisor *supervisor, Error *error) {
    restore_run(&supervisor->sessions, &supervisor->peers);
    if (supervisor->store.capacity && !snapshot_write(&supervisor->registry, error))
        return false;
    store_discard_inherited(&supervisor->store);
    if (!list_is_empty(&supervisor->registry.sessions))
        supervisor->fleet.warm_patience = 0;
    return true;
}

static bool supervisor_open(Supervisor *supervisor, Error *error) {
    Core *core = &supervisor->core;
    Registry *registry = &supervisor->registry;
    registry_init(registry, core, &supervisor->store);
    cache_init(&supervisor->cache, registry);
    pressure_init(&supervisor->pressure, &supervisor->fleet);
    peers_init(&supervisor->peers, registry, request_received, supervisor);
    sessions_init(&supervisor->sessions, registry);
    WorkerEvents events = {packet_received, worker_exited, supervisor};
    if (!listener_open(&supervisor->listener, &supervisor->peers, error) ||
        !fleet_open(&supervisor->fleet, registry, events, error) ||
        !registry_take_over(supervisor, error))
        return false;
    /* The first workers create their contexts while the compiler is asked for its version. */
    fleet_start(&supervisor->fleet);
    return builds_open(&supervisor->builds, core, &supervisor->cache, error);
}

/* If this returns, the same supervisor takes up its clients again or has been told to stop. */
static void supervisor_execute(Supervisor *supervisor) {
    Core *core = &supervisor->core;
    signals_mask(SIG_BLOCK);
    uv_run(core->loop, UV_RUN_NOWAIT);
    if (supervisor->intent != INTENT_EXECUTE)
        return;
    Error error = {0};
    if (snapshot_write(&supervisor->registry, &error))
        store_execute(&supervisor->store, supervisor->program, supervisor->argv, &error);
    log_line(LEVEL_ERROR, "not restarting: %s", error.message);
    signals_mask(SIG_UNBLOCK);
    supervisor->intent = INTENT_SERVE;
    core->draining = core->handing_over = core->started = false;
    supervisor_start_if_probed(supervisor);
}

/* What is freed here stays in systemd's store, if there is one. */
static void supervisor_close(Supervisor *supervisor) {
    Registry *registry = &supervisor->registry;
    snapshot_renew(registry);
    store_close(&supervisor->store);
    journal_close(registry->journal, &supervisor->store);
    listener_close(&supervisor->listener);
    list_for_each(Session, session, &registry->sessions, link)
        session_free(session);
    fleet_close(&supervisor->fleet);
}

static bool process_open(Supervisor *supervisor, Error *error) {
    Core *core = &supervisor->core;
    log_set_verbose(core->config.verbose);
    process_prepare(&core->config);
    uint64_t allowed = uv_get_constrained_memory();
    core->host_memory = min_u64(uv_get_total_memory(), allowed ? allowed : UINT64_MAX);
    core->landlock = confine_has_landlock();
    if (!realpath("/proc/self/exe", supervisor->program))
        return fail_errno(error, "find the daemon's own program");
    if (!store_open(&supervisor->store, error))
        return false;
    if (!(core->loop = uv_default_loop()))
        return fail(error, ERR_INTERNAL, "cannot create the event loop");
    core->start_time = core_now(core);
    handles_start(supervisor);
    signals_mask(SIG_UNBLOCK);
    return true;
}

int supervisor_run(Supervisor *supervisor, int argc, char **argv) {
    supervisor->argc = argc;
    supervisor->argv = argv;
    Error error = {0};
    if (!process_open(supervisor, &error)) {
        log_line(LEVEL_ERROR, "%s", error.message);
        return EXIT_FAILURE;
    }
    if (!supervisor_open(supervisor, &error)) {
        log_line(LEVEL_ERROR, "%s", error.message);
        listener_close(&supervisor->listener);
        return EXIT_FAILURE;
    }
    while (supervisor->intent == INTENT_SERVE) {
        uv_update_time(supervisor->core.loop);
        uv_run(supervisor->core.loop, UV_RUN_DEFAULT);
        if (supervisor->intent == INTENT_EXECUTE)
            supervisor_execute(supervisor);
    }
    supervisor_close(supervisor);
    return supervisor->exit_status;
}
