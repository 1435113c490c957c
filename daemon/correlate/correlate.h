/* Correlation, once a request has been checked and its buffers resolved. */
#pragma once

#include "daemon/correlate/callback.h"
#include "daemon/correlate/peaks.h"

typedef enum { PATH_AUTO, PATH_FUSED, PATH_CUFFT } Path;

typedef struct {
    Pairs pairs;
    Path path;
    OutputKind output;
    CUdeviceptr out; /* rows of samples, or records; zero for none */
    uint64_t out_stride;
    double threshold;
    uint64_t cluster;
    Callback *load, *store; /* open, or NULL */
    const int *socket;      /* the work stops if this hangs up; may be NULL */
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
 * Queues some rows of a dense output. For records it waits and adds them to `peaks`, so successive
 * calls must go through the rows in order.
 */
bool correlate_rows(const Correlation *correlation, uint64_t first, uint64_t count, Peaks *peaks,
                    Stream *stream, Error *error);

/* A series and templates in the time domain. */
typedef struct {
    CUdeviceptr signal;
    uint32_t signal_length;
    Rows templates;
    bool real, full;
} Overlap;

/* How many samples each template gives. */
uint32_t overlap_length(const Overlap *overlap);
/* As correlate_rows, for all rows. Of `correlation.pairs`, only `scale` is read. */
bool overlap_run(const Overlap *overlap, Correlation correlation, Peaks *peaks, Stream *stream,
                 Error *error);

/* Queues the sums of `count` peaks. */
bool sums_run(SumsJob job, uint64_t count, Stream *stream, Error *error);
