/* What every part of the supervisor is given: the event loop, the settings and the devices. */
#pragma once

#include <sys/types.h>
#include <uv.h>

#include "daemon/common/channel.h"
#include "daemon/common/list.h"
#include "daemon/supervisor/config/config.h"

/* What is known of a device. The supervisor never opens one; its workers report. */
typedef struct {
    bool probed; /* a worker has tried it */
    bool usable;
    DeviceInfo info;
    uint64_t opened_at;  /* when a worker first had a context on it */
    Error failure;       /* why its last worker could not start */
    unsigned failures;   /* in a row */
    uint64_t next_spare; /* no spare worker is started before this time */
} DeviceRecord;

typedef struct {
    uv_loop_t *loop;
    Config config;
    DeviceRecord devices[DEVICES_MAX];
    unsigned device_count;
    uint64_t host_memory; /* the machine's, or what a container allows if that is less */
    bool started;         /* every device has been probed, and clients are served */
    bool draining;        /* workers are ending, and no client is placed */
    bool handing_over;    /* the sessions and slabs will pass to another supervisor */
    bool landlock;
    uint64_t start_time;
    uv_timer_t ticker; /* runs the periodic checks */
    uv_timer_cb on_tick;
} Core;

/* The loop's clock, in milliseconds. */
static inline uint64_t core_now(const Core *core) {
    return uv_now(core->loop);
}

void core_start_ticking(Core *core, uv_timer_cb on_tick);
/* Call when something begins that the periodic checks must watch. */
void core_wake(Core *core);
/* Called by each tick, to slow the checks down while they have nothing to watch. */
void core_set_idle(Core *core, bool idle);
