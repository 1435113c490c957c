/* The daemon's life: start, the periodic checks, reload and drain. */
#include "daemon/supervisor/daemon.h"

#include <inttypes.h>
#include <signal.h>
#include <sys/resource.h>
#include <systemd/sd-daemon.h>

#include "daemon/common/confine.h"
#include "daemon/supervisor/clients/listener.h"
#include "daemon/supervisor/log.h"
#include "daemon/supervisor/workers/builds.h"
#include "daemon/supervisor/workers/fleet.h"

enum { TICK_MS = 20, IDLE_TICK_MS = 250 };

Daemon kilnd;

static uv_timer_t ticker, watchdog;
static uv_signal_t signals[3];
static int argument_count;
static char **arguments;

static void daemon_stop(void) {
    if (kilnd.draining)
        return;
    kilnd.draining = true;
    sd_notify(0, "STOPPING=1");
    listener_close();
    peers_expire(true);
    pool_drain();
    daemon_wake();
}

void daemon_probed(void) {
    bool usable = false;
    for (unsigned i = 0; i < kilnd.device_count; i++)
        usable |= kilnd.devices[i].usable;
    if (!usable) {
        const char *reason = kilnd.devices[0].failure.message;
        if (kilnd.config.device.cpu)
            log_line(LEVEL_ERROR, "cannot start the CPU device: %s", reason);
        else
            log_line(LEVEL_ERROR, "no usable GPU: %s. To run without one, pass --device cpu",
                     reason);
        kilnd.exit_status = EXIT_FAILURE;
        daemon_stop();
        return;
    }
    for (unsigned i = 0; i < kilnd.device_count; i++) {
        const Device *device = &kilnd.devices[i];
        if (device->usable)
            log_line(LEVEL_INFO, "device %u: %s, %" PRIu64 " MiB", i, device->info.name,
                     device->info.memory / MIB);
        else
            log_line(LEVEL_WARNING, "device %u is unusable: %s", i, device->failure.message);
    }
    if (!kilnd.landlock)
        log_line(LEVEL_WARNING, "this kernel lacks Landlock, so %s",
                 kilnd.config.allow_unconfined ? "clients can read the daemon's files"
                                               : "only the daemon's own user is served");
    kilnd.started = true;
    listener_start();
    log_line(LEVEL_INFO, "ready on %s", listener_name());
    sd_notify(0, "READY=1");
}

static bool daemon_is_idle(void) {
    list_for_each(Worker, worker, &workers, link)
        if (worker->leaving || !worker_is_dozing(worker))
            return false;
    return list_is_empty(&claims) && !peers_are_waiting() && !builds_are_running();
}

static void daemon_tick(uv_timer_t *timer) {
    peers_expire(false);
    sessions_expire();
    builds_tick();
    pool_tick();
    if (kilnd.draining && list_is_empty(&workers) && !builds_are_running())
        uv_stop(kilnd.loop);
    uv_timer_set_repeat(timer, daemon_is_idle() ? IDLE_TICK_MS : TICK_MS);
}

void daemon_wake(void) {
    if (uv_timer_get_due_in(&ticker) > TICK_MS || uv_timer_get_repeat(&ticker) != TICK_MS)
        uv_timer_start(&ticker, daemon_tick, TICK_MS, TICK_MS);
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
    fresh->warm_fft_count = old->warm_fft_count;
    memcpy(fresh->warm_ffts, old->warm_ffts, sizeof fresh->warm_ffts);
}

static void daemon_reload(void) {
    sd_notifyf(0, "RELOADING=1\nMONOTONIC_USEC=%" PRIu64, now_ns() / NS_PER_US);
    Config other;
    ConfigAction action;
    Error error = {0};
    if (config_load(&other, &action, argument_count, arguments, &error)) {
        config_keep_fixed(&other, &kilnd.config);
        SWAP(other, kilnd.config);
        log_set_verbose(kilnd.config.verbose);
        pool_tick();
        log_line(LEVEL_INFO, "reloaded the configuration");
    } else {
        log_line(LEVEL_ERROR, "keeping the old configuration: %s", error.message);
    }
    config_free(&other);
    if (kilnd.started)
        sd_notify(0, "READY=1");
}

static void signal_received(uv_signal_t *handle, int number) {
    (void)handle;
    if (kilnd.draining)
        return;
    if (number == SIGHUP) {
        daemon_reload();
        return;
    }
    log_line(LEVEL_INFO, "stopping once the work in flight is done");
    daemon_stop();
}

/* Each client and each slab is a descriptor here, and another in a worker. */
static void process_prepare(void) {
    struct rlimit limit;
    if (getrlimit(RLIMIT_NOFILE, &limit) == 0) {
        limit.rlim_cur = limit.rlim_max;
        setrlimit(RLIMIT_NOFILE, &limit);
    }
    (void)signal(SIGPIPE, SIG_IGN);
    (void)signal(SIGXFSZ, SIG_IGN);
    uv_disable_stdio_inheritance();
    if (kilnd.config.cuda_home)
        setenv("CUDA_HOME", kilnd.config.cuda_home, 1);
}

static void handles_start(void) {
    static const int numbers[COUNT_OF(signals)] = {SIGTERM, SIGINT, SIGHUP};
    for (size_t i = 0; i < COUNT_OF(signals); i++) {
        uv_signal_init(kilnd.loop, &signals[i]);
        uv_signal_start(&signals[i], signal_received, numbers[i]);
    }
    uv_timer_init(kilnd.loop, &ticker);
    uv_timer_init(kilnd.loop, &watchdog);
    daemon_wake();
    uint64_t interval = 0;
    if (sd_watchdog_enabled(0, &interval) > 0)
        uv_timer_start(&watchdog, watchdog_feed, 0, max_u64(interval / 1000 / 3, 1));
}

int daemon_run(int argc, char **argv) {
    argument_count = argc;
    arguments = argv;
    log_set_verbose(kilnd.config.verbose);
    process_prepare();
    kilnd.landlock = confine_has_landlock();
    Error error = {0};
    if (!(kilnd.loop = uv_default_loop())) {
        log_line(LEVEL_ERROR, "cannot create the event loop");
        return EXIT_FAILURE;
    }
    kilnd.start_time = daemon_now();
    handles_start();
    if (!listener_open(&error) || !builds_open(&error) || !workers_open(&error)) {
        log_line(LEVEL_ERROR, "%s", error.message);
        listener_close();
        return EXIT_FAILURE;
    }
    uv_update_time(kilnd.loop);
    pool_start();
    uv_run(kilnd.loop, UV_RUN_DEFAULT);
    list_for_each(Session, session, &sessions, link)
        session_free(session);
    jit_caches_sweep();
    return kilnd.exit_status;
}
