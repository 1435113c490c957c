/* `kiln load`: load.c starts the client processes and reports; load_client.c is one of them. */
#pragma once

#include <stdatomic.h>

#include "client/cli/cli.h"
#include "client/cli/load_histogram.h"

typedef enum {
    LOAD_COMPILE,
    LOAD_ALLOC,
    LOAD_LAUNCH,
    LOAD_COPY,
    LOAD_CORRELATE,
    LOAD_KINDS
} LoadKind;

typedef struct {
    uint64_t clients, duration_ms, seed;
    uint64_t size, length, sources;
    double rate; /* of all clients together; 0 for a closed loop */
    uint64_t weights[LOAD_KINDS];
} LoadPlan;

typedef struct {
    Histogram times; /* of the requests that gave the right result */
    uint64_t errors, wrong;
} LoadTally;

/* One client's account. The parent reads the atomics as it runs, and the rest once it has exited.
 */
typedef struct {
    atomic_bool ready;
    _Atomic uint64_t done;
    uint64_t ended;
    ExitStatus status; /* of the first failure, which `message` describes */
    char message[512];
    LoadTally kinds[LOAD_KINDS];
} LoadAccount;

/* In memory that all the processes share. */
typedef struct {
    _Atomic uint64_t start;
    atomic_bool stop;
    LoadAccount accounts[];
} LoadBoard;

const char *load_kind_name(LoadKind kind);
/* Sets itself up, waits for the pipe `gate` to close, and makes requests until the time is up. */
void load_client_run(const LoadPlan *plan, LoadBoard *board, unsigned index, int gate);
