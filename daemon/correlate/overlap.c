/*
 * Time-domain correlation by overlap-save. Overlapping blocks of the signal become the segments of
 * an ordinary correlation, whose sink joins the valid part of each block into the template's row.
 */
#include "daemon/correlate/correlate.h"
#include "daemon/correlate/sizes.h"
#include "daemon/correlate/transform.h"
#include "daemon/runtime/scratch.h"

enum { BLOCK_MIN = 1 << 10, BLOCK_MAX = 2 * SERIES_TEMPLATE_MAX, GROUP_SAMPLES = 1 << 23 };

uint32_t overlap_length(const Overlap *overlap) {
    uint32_t signal = overlap->signal_length;
    uint32_t length = overlap->templates.length;
    if (overlap->full)
        return signal + length - 1;
    return (signal > length ? signal - length : length - signal) + 1;
}

/* The lag of the first output: where the template begins in the signal. */
static int64_t overlap_first_lag(const Overlap *overlap) {
    int64_t shorter = (int64_t)min_u64(overlap->signal_length, overlap->templates.length);
    return (overlap->full ? 1 : shorter) - overlap->templates.length;
}

/* At four to eight templates' length, a block wastes under a quarter of its samples. */
static uint32_t overlap_block(const Overlap *overlap) {
    uint64_t length = overlap->templates.length;
    uint64_t block = power_of_two_above(min_u64(4 * length, overlap_length(overlap) + length - 1));
    return (uint32_t)min_u64(max_u64(block, BLOCK_MIN), BLOCK_MAX);
}

static bool spectra_make(const PadJob *job, Stream *stream, Error *error) {
    return helper_launch("pad_rows", (uint64_t)job->count * job->n, job, stream, error) &&
           transform_rows(job->rows, job->n, job->count, stream, error);
}

static bool templates_run(const Overlap *overlap, Correlation *correlation, Peaks *peaks,
                          Stream *stream, Error *error) {
    const Rows *templates = &overlap->templates;
    uint32_t n = correlation->pairs.n;
    uint64_t group = min_u64(items_within(GROUP_SAMPLES, n), templates->count);
    CLEANUP(scratch_release) Scratch spectra = {0};
    if (!scratch_acquire(&spectra, group * n * COMPLEX_SIZE, stream, error))
        return false;
    for (uint64_t first = 0; first < templates->count; first += group) {
        PadJob job = {.data = templates->data,
                      .first = (long long)(first * templates->stride),
                      .step = (long long)templates->stride,
                      .samples = UINT64_MAX,
                      .real = overlap->real,
                      .length = templates->length,
                      .n = n,
                      .count = (u32)min_u64(group, templates->count - first),
                      .scale = 1,
                      .rows = spectra.address};
        /* The kernels count templates from the request's first. */
        correlation->pairs.templates =
            (Rows){spectra.address - first * n * COMPLEX_SIZE, n, templates->count, n};
        if (!spectra_make(&job, stream, error) ||
            !correlate_rows(correlation, first, job.count, peaks, stream, error))
            return false;
    }
    return true;
}

bool overlap_run(const Overlap *overlap, Correlation correlation, Peaks *peaks, Stream *stream,
                 Error *error) {
    if (!overlap->templates.count)
        return true;
    uint32_t n = overlap_block(overlap);
    uint32_t hop = n - overlap->templates.length + 1;
    uint32_t blocks = (uint32_t)divide_up(overlap_length(overlap), hop);
    CLEANUP(scratch_release) Scratch spectra = {0};
    if (!scratch_acquire(&spectra, (uint64_t)blocks * n * COMPLEX_SIZE, stream, error))
        return false;
    PadJob job = {.data = overlap->signal,
                  .first = overlap_first_lag(overlap),
                  .step = hop,
                  .samples = overlap->signal_length,
                  .real = overlap->real,
                  .length = n,
                  .n = n,
                  .count = blocks,
                  .scale = 1.0F / (float)n,
                  .rows = spectra.address};
    correlation.pairs = (Pairs){.segments = {spectra.address, n, blocks, n},
                                .kmax = {.value = n},
                                .scale = correlation.pairs.scale,
                                .n = n,
                                .hop = hop,
                                .row_length = overlap_length(overlap)};
    return spectra_make(&job, stream, error) &&
           templates_run(overlap, &correlation, peaks, stream, error);
}
