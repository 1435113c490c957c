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
} Order;

enum { GROUP_MAX = 64, FIGURES_MAX = 4 };

/* Processes that start together. Begin as {side}, and clean up with group_free. */
typedef struct {
    Side side;
    unsigned count;
    struct {
        pid_t pid;
        int input;
        FILE *output;
        double figures[FIGURES_MAX];
    } members[GROUP_MAX];
} Group;

/* Adds `count` processes and waits until each is ready. */
bool group_add(Group *group, unsigned count, Order order, Error *error);
void group_start(Group *group);
/* Waits until every member has exited, and collects the figures. */
bool group_finish(Group *group, Error *error);
/* Kills the members that are left. */
void group_free(Group *group);

/*
 * Runs `count` short processes, one every `interval_ms` whether or not earlier ones have ended, or
 * one after the other if that is 0. Each is timed from when it was due until it has exited.
 */
bool visits_run(Side side, const char *name, unsigned count, unsigned interval_ms, Histogram *times,
                Error *error);

typedef struct {
    uint64_t cpu_ns, memory, fds;
} Usage;

/* Of a process together with its children. */
Usage family_usage(pid_t parent);
