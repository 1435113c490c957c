/* The worker process's root object. Its locks' order is in daemon/runtime/runtime.h. */
#pragma once

#include <signal.h>

#include "daemon/runtime/runtime.h"
#include "daemon/worker/process/output.h"
#include "proto/message.h"

/* The worker's clients; see session/roster.h. */
typedef struct {
    pthread_mutex_t lock;
    List clients;
    End cause;            /* once the worker is condemned: the first reason */
    bool output_gathered; /* for the last time, as the worker ends */
} Roster;

typedef struct Worker {
    Runtime runtime;
    Document setup_document;
    WorkerSetup setup; /* what the supervisor asked for; it points into the document */
    int board_fd;      /* read-only, for clients */
    uint64_t board_id; /* tells it from any other board that a client has mapped */
    char *coredump_dir, *jit_cache;
    Output output;
    Roster roster;
    atomic_bool evacuating; /* the daemon restarts, so the clients move out */
    sigset_t sleep_mask;    /* lets the signal that wakes a client's thread through */
    pthread_mutex_t warmup_lock;
    atomic_bool handed_over; /* the worker holds no memory that was made for the operator */
} Worker;
