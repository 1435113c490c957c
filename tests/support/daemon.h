/*
 * A real kilnd on a private socket, for tests and benchmarks. It is killed when the thread that
 * started it ends. Nothing here needs cmocka; tests use the wrappers in test.h.
 */
#pragma once

#include "tests/support/raw.h"
#include "tests/support/system.h"

/* A NULL-terminated list of strings. */
#define WORDS(...) ((const char *const[]){__VA_ARGS__, NULL})

/* Every member may be left out. */
typedef struct {
    const char *const *flags;       /* follow --socket, --cache-dir and --device */
    const char *const *environment; /* NAME=value */
    const char *device;             /* by default test_device(); "" leaves the flag out */
    const char *program;            /* from the running program's folder; ../bin/kilnd */
    const char *socket;             /* by default a fresh path */
    const char *cache;              /* by default one folder for all this program's daemons */
    bool fresh_cache;               /* an empty cache of its own instead */
    void (*before_exec)(void);      /* runs in the child, to set limits or change user */
} DaemonOptions;

typedef struct {
    pid_t pid;  /* 0 once it has ended */
    int status; /* then its exit status, or 128 + the signal */
    char socket[PATH_MAX], cache[PATH_MAX], log[PATH_MAX];
    Raw stats;
} Daemon;

/* Starts it and does not wait. `options` may be NULL. */
void daemon_spawn(Daemon *daemon, const DaemonOptions *options);
/* Waits until it answers. On failure it has ended. */
bool daemon_wait_ready(Daemon *daemon, Error *error);
/* Both of the above. A failure prints the log. */
bool daemon_start(Daemon *daemon, const DaemonOptions *options, Error *error);
/* A client that takes the spare worker has another started, which would disturb a benchmark. */
bool daemon_wait_spare(Daemon *daemon, Error *error);
/* Waits for it to end, by itself or after a signal from the caller; returns `status`, or -1. */
int daemon_wait_exit(Daemon *daemon, unsigned timeout_ms);
/*
 * Sends SIGTERM, unless it has been seen to end already. Fails, printing the log, unless it then
 * exits with 0 and no sanitizer has reported anything.
 */
bool daemon_stop(Daemon *daemon, Error *error);

bool daemon_log_has(const Daemon *daemon, const char *text);
/* Prints the end of the log. */
void daemon_print_log(const Daemon *daemon);

/* Fresh statistics, asked for without a session; valid until the next such call. NULL on failure.
 */
Value daemon_stats(Daemon *daemon);
/* One number in them, such as "devices.0.spares"; 0 if it is absent. */
uint64_t daemon_stat(Daemon *daemon, const char *path);
/* One number of one user, such as "cache.misses" or "usage.handles.used". */
uint64_t daemon_user_stat(Daemon *daemon, uid_t uid, const char *path);
uint64_t daemon_my_stat(Daemon *daemon, const char *path);
