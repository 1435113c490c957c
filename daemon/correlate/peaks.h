/* Gathers the loudest records of a request in bounded memory. */
#pragma once

#include "daemon/correlate/kernels/params.h"
#include "proto/error.h"

/* Start it as {.limit}. */
typedef struct {
    uint64_t limit;
    bool whole;   /* more records than `limit` are an error, and are not cut */
    bool by_real; /* records are as loud as their real part, not their magnitude */
    uint64_t total, nonfinite;
    Record *records;
    size_t count, capacity;
    uint64_t placed; /* records that went straight to `out`, and come before `records` */
    bool cut;
    double height; /* once records have been cut, a later one needs this height to be kept */
} Peaks;

/* How loud a record is. It is the very number that the kernels compare with `height`. */
static inline double record_height(const Record *record, bool by_real) {
    double re = record->re;
    double im = record->im;
    return by_real ? re : re * re + im * im;
}

/* Sorts by template, segment and index. */
bool records_sort(Record *records, size_t count, Error *error);

void peaks_free(Peaks *peaks);
/* Room for `count` more records. Fill it, then call peaks_commit. */
bool peaks_reserve(Peaks *peaks, size_t count, Record **room, Error *error);
/*
 * Drops the void ones. The rest may be in any order, but must sort after all earlier ones. It
 * leaves the `limit` loudest, the earliest on a tie, sorted by template, segment and index.
 */
bool peaks_commit(Peaks *peaks, size_t count, Error *error);
