/*
 * The supervisor: one libuv loop that accepts connections, hands them to workers, and owns all that
 * must outlive a worker. It never loads CUDA and is not on the data path.
 */
#pragma once

#include <sys/types.h>
#include <uv.h>

#include "daemon/common/channel.h"
#include "daemon/common/list.h"
#include "daemon/supervisor/config/config.h"

typedef struct {
    bool probed; /* a worker has tried it */
    bool usable;
    DeviceInfo info;
    Error failure;     /* why its last worker could not start */
    unsigned failures; /* in a row */
    uint64_t next_spare;
} Device;

typedef struct {
    uv_loop_t *loop;
    Config config;
    Device devices[DEVICES_MAX];
    unsigned device_count;
    bool started; /* every device has been probed */
    bool draining;
    bool landlock;
    uint64_t start_time;
    int exit_status;
} Daemon;

extern Daemon kilnd;

/* The loop's clock, in milliseconds. */
static inline uint64_t daemon_now(void) {
    return uv_now(kilnd.loop);
}

/* Runs until it is told to stop. `argv` is read again on SIGHUP. */
int daemon_run(int argc, char **argv);
/* The pool calls this once every device has been probed. */
void daemon_probed(void);
/* Call when something begins that the periodic checks must watch. */
void daemon_wake(void);
