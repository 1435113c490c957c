/*
 * The supervisor's root object. Its members stand in the order of their layers: each part is given
 * only parts above it in this list, and calls no others. Events that travel the other way, such as
 * a hello or a worker's exit, reach supervisor.c through callbacks.
 */
#pragma once

#include "daemon/supervisor/clients/listener.h"
#include "daemon/supervisor/clients/sessions.h"
#include "daemon/supervisor/workers/builds.h"
#include "daemon/supervisor/workers/pressure.h"

typedef enum {
    INTENT_SERVE,
    INTENT_STOP,    /* exit, and leave everything to systemd's store if there is one */
    INTENT_EXECUTE, /* become the next supervisor */
} Intent;

typedef struct {
    Core core;
    Store store;
    Registry registry;
    Cache cache;
    Fleet fleet;
    Builds builds;
    Pressure pressure;
    Peers peers;
    Listener listener;
    Sessions sessions;

    /* supervisor.c's. */
    int argc;
    char **argv; /* read again for a reload */
    uv_timer_t watchdog;
    uv_signal_t signals[4];
    uint64_t needed_at;     /* when there last was a client or a named buffer */
    char program[PATH_MAX]; /* where this program was at its start, and an upgrade puts the next */
    Intent intent;
    uint64_t drain_at; /* when it stops waiting for the last hellos, once its intent is not SERVE */
    int exit_status;
} Supervisor;
