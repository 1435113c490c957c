/* Gathers the loudest records of a request in bounded memory. */
#pragma once

#include "daemon/correlate/kernels/params.h"
#include "proto/error.h"

/* Start it as {.limit}. */
typedef struct {
    uint64_t limit;
    uint64_t total, nonfinite;
    Record *records;
    size_t count, capacity;
    uint64_t placed; /* records that went straight to `out`, and come before `records` */
    uint32_t level;  /* a record that sorts after all so far needs this power to be kept */
} Peaks;

void peaks_free(Peaks *peaks);
/* Room for `count` more records. Fill it, then call peaks_commit. */
bool peaks_reserve(Peaks *peaks, size_t count, Record **room, Error *error);
/*
 * Drops the void ones. The rest may be in any order, but must sort after all earlier ones. It
 * leaves the `limit` loudest, the earliest on a tie, sorted by template, segment and index.
 */
bool peaks_commit(Peaks *peaks, size_t count, Error *error);
