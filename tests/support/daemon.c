#include "tests/support/daemon.h"

#include <fcntl.h>
#include <signal.h>
#include <stdio.h>

enum { ARGUMENTS_MAX = 64, START_MS = 60000, STOP_MS = 30000, LOG_SHOWN = 12000 };

static void path_choose(char path[PATH_MAX], const char *given, const char *stem, unsigned number) {
    char name[64];
    snprintf(name, sizeof name, "%s-%u", stem, number);
    if (given)
        snprintf(path, PATH_MAX, "%s", given);
    else
        scratch_path(path, name);
}

static void daemon_exec(const Daemon *daemon, const DaemonOptions *options) {
    char program[PATH_MAX];
    program_path(program, options->program ? options->program : "../bin/kilnd");
    const char *device = options->device ? options->device : test_device();
    const char *argv[ARGUMENTS_MAX] = {program,       "--socket", daemon->socket, "--cache-dir",
                                       daemon->cache, "--device", device};
    size_t count = *device ? 7 : 5;
    for (const char *const *flag = options->flags; flag && *flag && count + 1 < ARGUMENTS_MAX;)
        argv[count++] = *flag++;
    argv[count] = NULL;

    int log = open(daemon->log, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600);
    if (log < 0 || dup2(log, STDOUT_FILENO) < 0 || dup2(log, STDERR_FILENO) < 0)
        return;
    /* Whatever supervises the tests is not this daemon's to notify. */
    unsetenv("NOTIFY_SOCKET");
    unsetenv("WATCHDOG_USEC");
    for (const char *const *setting = options->environment; setting && *setting; setting++)
        putenv((char *)*setting);
    if (options->before_exec)
        options->before_exec();
    execv(program, (char *const *)argv);
    perror(program);
}

void daemon_spawn(Daemon *daemon, const DaemonOptions *options) {
    static const DaemonOptions defaults;
    static unsigned number;
    if (!options)
        options = &defaults;
    *daemon = (Daemon){.stats.link.socket = -1};
    path_choose(daemon->socket, options->socket, "socket", ++number);
    path_choose(daemon->cache, options->cache, "cache", options->fresh_cache ? number : 0);
    path_choose(daemon->log, NULL, "log", number);
    daemon->pid = process_fork();
    if (daemon->pid == 0) {
        daemon_exec(daemon, options);
        _exit(127);
    }
}

bool daemon_wait_spare(Daemon *daemon, Error *error) {
    return eventually(20000, daemon_stat(daemon, "devices.0.spares") > 0) ||
           fail(error, ERR_INTERNAL, "no spare worker became ready");
}

int daemon_wait_exit(Daemon *daemon, unsigned timeout_ms) {
    if (daemon->pid && (daemon->status = process_wait(daemon->pid, timeout_ms)) >= 0)
        daemon->pid = 0;
    return daemon->status;
}

static void daemon_kill(Daemon *daemon) {
    if (daemon->pid)
        kill(daemon->pid, SIGKILL);
    daemon_wait_exit(daemon, STOP_MS);
}

bool daemon_wait_ready(Daemon *daemon, Error *error) {
    if (eventually(START_MS, daemon_wait_exit(daemon, 0) >= 0 || daemon_stats(daemon)) &&
        daemon->pid)
        return true;
    if (daemon->pid)
        error_set(error, ERR_TIMEOUT, "kilnd does not answer: %s", daemon->stats.error.message);
    else
        error_set(error, ERR_INTERNAL, "kilnd ended with status %d as it started", daemon->status);
    daemon_kill(daemon);
    raw_close(&daemon->stats);
    return false;
}

bool daemon_start(Daemon *daemon, const DaemonOptions *options, Error *error) {
    daemon_spawn(daemon, options);
    if (daemon_wait_ready(daemon, error))
        return true;
    daemon_print_log(daemon);
    return false;
}

static bool daemon_terminate(Daemon *daemon, Error *error) {
    kill(daemon->pid, SIGTERM);
    if (daemon_wait_exit(daemon, STOP_MS) < 0) {
        daemon_kill(daemon);
        return fail(error, ERR_TIMEOUT, "kilnd did not exit within %d ms of SIGTERM", STOP_MS);
    }
    return daemon->status == 0 ||
           fail(error, ERR_INTERNAL, "kilnd ended with status %d", daemon->status);
}

bool daemon_stop(Daemon *daemon, Error *error) {
    raw_close(&daemon->stats);
    bool clean = !daemon->pid || daemon_terminate(daemon, error);
    if (daemon_log_has(daemon, "Sanitizer") || daemon_log_has(daemon, "runtime error:"))
        clean = fail(error, ERR_INTERNAL, "kilnd's log holds a sanitizer's report");
    if (!clean)
        daemon_print_log(daemon);
    return clean;
}

bool daemon_log_has(const Daemon *daemon, const char *text) {
    size_t size = 0;
    CLEANUP(pointer_free) char *log = file_slurp(daemon->log, &size);
    return log && memmem(log, size, text, strlen(text));
}

void daemon_print_log(const Daemon *daemon) {
    size_t size = 0;
    CLEANUP(pointer_free) char *log = file_slurp(daemon->log, &size);
    size_t start = size - min_u64(size, LOG_SHOWN);
    const char *report = log ? strstr(log, "Sanitizer") : NULL;
    if (report)
        start = min_u64(start, max_u64((size_t)(report - log), 500) - 500);
    fprintf(stderr, "---- log of the daemon at %s\n%.*s---- end of the log\n", daemon->socket,
            LOG_SHOWN, log ? log + start : "");
}

Value daemon_stats(Daemon *daemon) {
    Raw *raw = &daemon->stats;
    raw_close(raw);
    if (!raw_connect(raw, daemon->socket))
        return NULL;
    return map_get(raw_call(raw, "hello", "{version: 1, stats: true}"), "stats");
}

static uint64_t number_at(Value value, const char *path) {
    value = value_at(value, path);
    return value && value->type == MSGPACK_OBJECT_POSITIVE_INTEGER ? value->via.u64 : 0;
}

/* Without an answer a zero would let a test pass for the wrong reason. */
static Value daemon_need_stats(Daemon *daemon) {
    Value stats = daemon_stats(daemon);
    if (!stats) {
        fprintf(stderr, "kilnd gives no statistics: %s\n", daemon->stats.error.message);
        daemon_print_log(daemon);
        exit(1);
    }
    return stats;
}

uint64_t daemon_stat(Daemon *daemon, const char *path) {
    return number_at(daemon_need_stats(daemon), path);
}

uint64_t daemon_user_stat(Daemon *daemon, uid_t uid, const char *path) {
    return number_at(value_find_u64(daemon_need_stats(daemon), "users", "uid", uid), path);
}

uint64_t daemon_my_stat(Daemon *daemon, const char *path) {
    return daemon_user_stat(daemon, geteuid(), path);
}
