/* The rows of bench-daemon's table. */
#pragma once

#include "tests/support/daemon.h"

#define QUEUES_VARIABLE "CUDA_DEVICE_MAX_CONNECTIONS"

typedef struct {
    Daemon daemon;
    bool smoke; /* small, without baselines and without figures */
    unsigned soak_s;
} Bench;

typedef struct {
    const char *name; /* NULL at the end of the table */
    bool (*run)(Bench *bench, Error *error);
} Row;

extern const Row bench_rows[];

typedef enum { UNIT_NS, UNIT_RATE, UNIT_BANDWIDTH, UNIT_PERCENT, UNIT_BYTES, UNIT_COUNT } Unit;

typedef enum {
    GOAL_NONE,
    GOAL_RATIO_ABOVE,   /* kiln / baseline is at least the target */
    GOAL_RATIO_BELOW,   /* or at most */
    GOAL_SPEEDUP_ABOVE, /* baseline / kiln is at least the target */
    GOAL_ABOVE,         /* kiln's own figure is */
    GOAL_BELOW,
} Goal;

/* One line of the table. `values` holds the baseline's figure and kiln's. */
void bench_report(const Bench *bench, const double values[2], Unit unit, Goal goal, double target,
                  const char *label, ...) PRINTF_LIKE(6, 7);
