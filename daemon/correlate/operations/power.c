/*
 * Sums |z|² over the segments. The pairs' z go to scratch memory a batch at a time, a kernel adds
 * them into one row for each template, and the engines reduce those rows to the request's output.
 */
#include "daemon/correlate/operations/sources.h"
#include "daemon/correlate/operations/spectra.h"
#include "daemon/correlate/sizes.h"
#include "daemon/runtime/scratch.h"

enum { BATCH_SAMPLES = 1 << 25, CPU_BATCH_SAMPLES = 1 << 18 };

/* Fills the rows of `params->count` templates. A batch has several only if it has all segments. */
static bool rows_sum(const Correlation *correlation, PowerParams *params, uint64_t first,
                     uint64_t batch_segments, Stream *stream, Error *error) {
    uint64_t segments = correlation->pairs.segments.count;
    Correlation dense = *correlation;
    dense.output = OUTPUT_COMPLEX;
    dense.out_stride = params->n;
    dense.window_length = 0;
    CLEANUP(peaks_free) Peaks none = {0};
    for (uint64_t segment = 0; segment < segments; segment += batch_segments) {
        uint64_t pair = first * segments + segment;
        params->segments = (u32)min_u64(batch_segments, segments - segment);
        params->fresh = !segment;
        /* The engines count rows from the request's first. */
        dense.out = params->z - pair * params->n * COMPLEX_SIZE;
        if (!correlate_rows(&dense, pair, (uint64_t)params->count * params->segments, &none, stream,
                            error) ||
            !program_run(sums_source, "power_add",
                         (uint64_t)params->count * (params->to - params->from), params, stream,
                         error))
            return false;
    }
    return true;
}

static Correlation rows_reduction(const Correlation *correlation) {
    const Pairs *pairs = &correlation->pairs;
    Correlation reduction = *correlation;
    reduction.pairs = (Pairs){.templates.count = pairs->templates.count,
                              .segments.count = 1,
                              .start = pairs->start,
                              .stop = pairs->stop,
                              .scale = each_float(1),
                              .n = pairs->n,
                              .row_length = pairs->n};
    reduction.path = PATH_AUTO;
    reduction.load = NULL;
    return reduction;
}

bool power_stack_run(const Correlation *correlation, Peaks *peaks, Stream *stream, Error *error) {
    const Pairs *pairs = &correlation->pairs;
    uint64_t n = pairs->n;
    uint64_t templates = pairs->templates.count;
    if (!templates || pairs->start.value >= pairs->stop.value)
        return true;
    uint64_t batch =
        items_within(stream_device(stream)->cpu ? CPU_BATCH_SAMPLES : BATCH_SAMPLES, n);
    uint64_t segments = min_u64(batch, pairs->segments.count);
    uint64_t group = min_u64(items_within(batch, segments), templates);
    uint64_t z_size = group * segments * n * COMPLEX_SIZE;
    uint64_t skipped = 0;
    CLEANUP(scratch_release) Scratch scratch = {0};
    if (!scratch_acquire(&scratch, z_size + sizeof skipped + group * n * sizeof(float), stream,
                         error))
        return false;
    PowerParams params = {.z = scratch.address,
                          .skipped = scratch.address + z_size,
                          .rows = scratch.address + z_size + sizeof skipped,
                          .n = pairs->n,
                          .from = pairs->start.value,
                          .to = pairs->stop.value};
    if (!stream_fill(stream, params.skipped, sizeof skipped, (Str){"", 1}, error))
        return false;
    Correlation reduction = rows_reduction(correlation);
    for (uint64_t first = 0; first < templates; first += group) {
        params.count = (u32)min_u64(group, templates - first);
        reduction.series = (Series){params.rows - first * n * sizeof(float), n, true};
        if (!rows_sum(correlation, &params, first, segments, stream, error) ||
            !correlate_rows(&reduction, first, params.count, peaks, stream, error))
            return false;
    }
    if (correlation->skip_nonfinite &&
        !stream_download(stream, &skipped, params.skipped, sizeof skipped, error))
        return false;
    peaks->nonfinite += skipped;
    return true;
}
