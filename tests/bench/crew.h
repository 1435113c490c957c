/* Starts and times the processes of a benchmark; trials.c says what they do. */
#pragma once

#include <stdio.h>
#include <sys/types.h>

#include "client/cli/load_histogram.h"
#include "proto/error.h"

typedef enum { SIDE_DIRECT, SIDE_KILN } Side;

typedef struct {
    const char *name;
    uint64_t ms, amount;
} Task;

enum { CREW_MAX = 64, FIGURES_MAX = 4 };

/* Processes that start together. Begin as {side}, and clean up with crew_free. */
typedef struct {
    Side side;
    unsigned count;
    struct {
        pid_t pid;
        int input;
        FILE *output;
        double figures[FIGURES_MAX];
    } members[CREW_MAX];
} Crew;

/* Adds `count` processes and waits until each is ready. */
bool crew_add(Crew *crew, unsigned count, Task task, Error *error);
void crew_start(Crew *crew);
/* Waits until every member has exited, and collects the figures. */
bool crew_finish(Crew *crew, Error *error);
/* Kills the members that are left. */
void crew_free(Crew *crew);

/*
 * Runs `count` short processes, one every `interval_ms` whether or not earlier ones have ended, or
 * one after the other if that is 0. Each is timed from when it was due until it has exited.
 */
bool jobs_run(Side side, const char *name, unsigned count, unsigned interval_ms, Histogram *times,
              Error *error);

typedef struct {
    uint64_t cpu_ns, memory, fds;
} Usage;

/* Of a process together with its children. */
Usage family_usage(pid_t parent);
