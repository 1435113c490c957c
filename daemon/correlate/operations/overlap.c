/*
 * Overlapping blocks of the signal become the segments of an ordinary correlation, whose sink joins
 * the valid part of each block into the template's row. That is all that a plain request needs.
 * Gaps, offsets, Pearson's coefficient and several channels go through stack.c.
 */
#include "daemon/correlate/operations/overlap.h"

#include "daemon/correlate/operations/stack.h"
#include "daemon/correlate/sizes.h"
#include "daemon/correlate/transform.h"

enum { GROUP_SAMPLES = 1 << 23 };

void overlap_free(OverlapSave *overlap) {
    numbers_free(&overlap->scale);
    numbers_free(&overlap->shifts);
    numbers_free(&overlap->weights);
}

uint32_t overlap_lags(const OverlapSave *overlap) {
    uint32_t signal = overlap->signal.length;
    uint32_t taps = overlap->templates.length;
    if (overlap->full)
        return signal + taps - 1;
    return (signal > taps ? signal - taps : taps - signal) + 1;
}

static bool plain_run(const Lineup *lineup, const Correlation *correlation, Peaks *peaks,
                      Stream *stream, Error *error) {
    SeriesParams params = lineup->params;
    uint32_t n = params.n;
    uint32_t total = lineup->pairs.templates.count;
    uint64_t group = min_u64(items_within(GROUP_SAMPLES, n), total);
    uint64_t samples = (uint64_t)params.blocks * n;
    CLEANUP(scratch_release) Scratch blocks = {0};
    CLEANUP(scratch_release) Scratch templates = {0};
    if (!scratch_acquire(&blocks, samples * COMPLEX_SIZE, stream, error) ||
        !scratch_acquire(&templates, group * n * COMPLEX_SIZE, stream, error))
        return false;
    params.padded = blocks.address;
    if (!program_run(lineup->source, "series_blocks_plain", samples / SLIDE_POINTS, &params, stream,
                     error) ||
        !transform_rows(blocks.address, n, params.blocks, stream, error))
        return false;
    Correlation joined = *correlation;
    Pairs *pairs = &joined.pairs;
    *pairs = lineup->pairs;
    pairs->segments = (Rows){blocks.address, n, params.blocks, n};
    pairs->kmax.value = pairs->n = n;
    pairs->hop = params.hop;
    params.padded = templates.address;
    for (; params.first < total; params.first += params.count) {
        params.count = (u32)min_u64(group, total - params.first);
        /* The engines count templates from the request's first. */
        pairs->templates =
            (Rows){templates.address - (uint64_t)params.first * n * COMPLEX_SIZE, n, total, n};
        if (!lineup_templates(lineup, &params, stream, error) ||
            !correlate_rows(&joined, params.first, params.count, peaks, stream, error))
            return false;
    }
    return true;
}

bool overlap_save_run(const OverlapSave *overlap, const Correlation *correlation, Peaks *peaks,
                      Stream *stream, Error *error) {
    if (!overlap->templates.count || overlap->start == overlap->stop)
        return true;
    CLEANUP(lineup_close) Lineup lineup = {0};
    if (!lineup_open(&lineup, overlap, correlation, stream, error))
        return false;
    bool ok = (lineup.plain ? plain_run : stack_run)(&lineup, correlation, peaks, stream, error);
    /* The engines count every block of a template that they skip. */
    peaks->nonfinite = lineup.skipped;
    return ok;
}
