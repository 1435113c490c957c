/* A correlation as `kiln correlate` has understood and checked it, ready to run. */
#pragma once

#include "client/cli/npy.h"

/* Rows from a file, or with `named` from a named buffer. */
typedef struct {
    const char *label;
    const char *named;
    Array array;
    uint32_t count, length;
    kiln_buffer buffer;
} Rows;

/* Nothing, one value, or one for each row or pair. */
typedef struct {
    void *values; /* uint32_t, or float for a scale */
    size_t count;
} PerRow;

typedef struct {
    Rows templates, segments;
    const DataType *sample; /* of both */
    bool time, full, zip, csv;
    uint32_t n; /* the length of an output row */
    PerRow kmin, kmax, start, stop, scale;
    kiln_output_kind output;
    double threshold;
    uint64_t cluster, max_peaks, batch, timeout_ms;
    const char *out;
} Search;

static inline bool search_is_dense(const Search *search) {
    return search->output != KILN_OUTPUT_MAX && search->output != KILN_OUTPUT_PEAKS;
}

/* Runs it in batches of templates, so that a bank may be larger than the device, and reports. */
void search_run(kiln *k, Search *search);
