/* Correlation, once a request has been checked and its buffers resolved. */
#pragma once

#include "daemon/correlate/callback.h"
#include "daemon/correlate/peaks.h"

typedef enum { PATH_AUTO, PATH_FUSED, PATH_CUFFT, PATH_SCREEN } Path;

/* How `cluster` thins peaks: by blocks of that many samples, or by PyCBC's findchirp rule. */
typedef enum { CLUSTER_BLOCKS, CLUSTER_DISTANCE } ClusterRule;

typedef struct {
    Pairs pairs;
    Path path;
    OutputKind output;
    CUdeviceptr out; /* rows of samples, or records; zero for none */
    uint64_t out_stride;
    uint32_t
        window_length; /* if nonzero, a dense row holds the window alone, and at most so much */
    Measure measure;
    double threshold;
    Each thresholds; /* float32, one for each template; without `values`, `threshold` applies */
    uint64_t cluster;
    ClusterRule cluster_rule;
    bool skip_nonfinite; /* a pair with a NaN or infinity gives no record, or a row of NaN */
    bool may_vanish;     /* a row too small for the output is no error */
    Series series;       /* with `data`, z is its rows of `pairs.n` times the scale; NaN is a gap */
    uint32_t first_template, first_segment; /* are added to the rows in records and messages */
    Callback *load, *store;                 /* open, or NULL */
} Correlation;

static inline bool output_has_records(OutputKind output) {
    return output == OUTPUT_MAX || output == OUTPUT_PEAKS;
}

static inline bool output_is_dense(OutputKind output) {
    return !output_has_records(output) && output != OUTPUT_NONE;
}

/* The rows of the output, and the pairs that fill each. */
static inline uint64_t pairs_rows(const Pairs *pairs) {
    return (uint64_t)pairs->templates.count *
           (pairs->zip || pairs->hop ? 1 : pairs->segments.count);
}

static inline uint64_t pairs_per_row(const Pairs *pairs) {
    return pairs->hop ? pairs->segments.count : 1;
}

/* At least one. The product is zero past them. */
static inline uint32_t pairs_stored_bins(const Pairs *pairs) {
    return (uint32_t)max_u64(min_u64(pairs->templates.length, pairs->segments.length), 1);
}

static inline Each each_float(float value) {
    Each each = {0};
    memcpy(&each.value, &value, sizeof value);
    return each;
}

/*
 * Computes some rows and waits for them. Records are added to `peaks`, so successive calls must go
 * through the rows in order. It fails, naming the row or pair, on input that is not finite and on a
 * z that does not fit the output.
 */
bool correlate_rows(const Correlation *correlation, uint64_t first, uint64_t count, Peaks *peaks,
                    Stream *stream, Error *error);
