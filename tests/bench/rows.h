/* The rows of bench-daemon's table. */
#pragma once

#include "tests/support/daemon.h"

#define QUEUES_VARIABLE "CUDA_DEVICE_MAX_CONNECTIONS"

typedef struct {
    Daemon daemon;
    bool smoke; /* small, without baselines and without figures */
    unsigned soak_s, kernel_s;
} Bench;

typedef struct {
    const char *name; /* NULL at the end of the table */
    bool (*run)(Bench *bench, Error *error);
} Row;

extern const Row bench_rows[];

typedef enum { UNIT_NS, UNIT_RATE, UNIT_BANDWIDTH, UNIT_PERCENT, UNIT_BYTES, UNIT_COUNT } Unit;

/* One line of the table. `values` holds the baseline's figure and kiln's. */
void bench_report(const Bench *bench, const double values[2], Unit unit, const char *label, ...)
    PRINTF_LIKE(4, 5);
