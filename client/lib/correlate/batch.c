#include "client/lib/correlate/batch.h"

#include "proto/base.h"

static uint32_t index_at(kiln_indices list, size_t row, uint32_t absent) {
    return !list.values || !list.count ? absent : list.values[row % list.count];
}

uint32_t dense_length(const kiln_correlate_options *options) {
    if (!options->crop)
        return options->n;
    uint32_t longest = 0;
    for (size_t s = 0; s < max_u64(max_u64(options->start.count, options->stop.count), 1); s++) {
        uint32_t start = index_at(options->start, s, 0);
        uint32_t stop = index_at(options->stop, s, options->n);
        if (stop > start && stop - start > longest)
            longest = stop - start;
    }
    return longest;
}

#define MISFITS(name, rows) \
    (options->name.values && options->name.count != 1 && options->name.count != (rows))

const char *batch_misfit(const kiln_correlate_options *options) {
    uint64_t templates = options->templates.count;
    uint64_t segments = options->segments.count;
    uint64_t pairs = templates * template_pairs(options);
    const struct {
        const char *name;
        bool misfits;
    } lists[] = {
        {"segments", options->zip && segments != templates},
        {"kmin", MISFITS(kmin, templates)},
        {"kmax", MISFITS(kmax, templates)},
        {"thresholds", MISFITS(thresholds, templates)},
        {"template_exponents", MISFITS(template_exponents, templates)},
        {"start", MISFITS(start, segments)},
        {"stop", MISFITS(stop, segments)},
        {"segment_exponents", MISFITS(segment_exponents, segments)},
        {"scale", MISFITS(scale, pairs)},
        {"wide_scale", MISFITS(wide_scale, pairs)},
    };
    for (size_t i = 0; i < COUNT_OF(lists); i++)
        if (lists[i].misfits)
            return lists[i].name;
    return NULL;
}

static void rows_slice(kiln_rows *rows, uint32_t first, uint32_t count) {
    rows->offset += first * (rows->stride ? rows->stride : rows->length) * 2 * sizeof(float);
    rows->count = count;
}

kiln_correlate_options batch_options(const kiln_correlate_options *options, uint32_t first,
                                     uint32_t count) {
    kiln_correlate_options batch = *options;
    rows_slice(&batch.templates, first, count);
    batch.first_template += first;
    LIST_SLICE(batch.kmin, first, count, 1);
    LIST_SLICE(batch.kmax, first, count, 1);
    LIST_SLICE(batch.thresholds, first, count, 1);
    LIST_SLICE(batch.template_exponents, first, count, 1);
    LIST_SLICE(batch.scale, first, count, template_pairs(options));
    LIST_SLICE(batch.wide_scale, first, count, template_pairs(options));
    if (!options->zip)
        return batch;
    rows_slice(&batch.segments, first, count);
    batch.first_segment += first;
    LIST_SLICE(batch.start, first, count, 1);
    LIST_SLICE(batch.stop, first, count, 1);
    LIST_SLICE(batch.segment_exponents, first, count, 1);
    return batch;
}

/* Orders as the daemon does. Double precision holds the square of any float32. */
static double peak_height(const kiln_peak *peak, kiln_by by) {
    double re = peak->re;
    double im = peak->im;
    return by == KILN_BY_REAL ? re : re * re + im * im;
}

static int heights_compare(const void *a, const void *b) {
    double left = *(const double *)a;
    double right = *(const double *)b;
    return (left < right) - (left > right);
}

/* Keeps the records' order, and the earliest on a tie. */
static bool peaks_cut(kiln_peaks *peaks, size_t most, kiln_by by) {
    CLEANUP(pointer_free) double *heights = malloc(peaks->count * sizeof *heights);
    if (!heights)
        return false;
    for (size_t i = 0; i < peaks->count; i++)
        heights[i] = peak_height(&peaks->records[i], by);
    qsort(heights, peaks->count, sizeof *heights, heights_compare);
    double least = heights[most - 1];
    size_t ties = 0;
    while (ties < most && heights[most - 1 - ties] == least)
        ties++;
    size_t kept = 0;
    for (size_t i = 0; i < peaks->count; i++) {
        double height = peak_height(&peaks->records[i], by);
        bool tied = height == least && ties;
        ties -= tied;
        if (height > least || tied)
            peaks->records[kept++] = peaks->records[i];
    }
    peaks->count = kept;
    return true;
}

bool peaks_append(kiln_peaks **all, const kiln_peaks *batch, size_t most, kiln_by by) {
    kiln_peaks before = *all ? **all : (kiln_peaks){0};
    size_t count = before.count + batch->count;
    kiln_peaks *grown = realloc(*all, sizeof *grown + count * sizeof(kiln_peak));
    if (!grown)
        return false;
    *grown = (kiln_peaks){(kiln_peak *)(grown + 1), count, before.total + batch->total,
                          before.nonfinite + batch->nonfinite};
    *all = grown;
    if (batch->count)
        memcpy(grown->records + before.count, batch->records, batch->count * sizeof(kiln_peak));
    return !most || count <= most || peaks_cut(grown, most, by);
}
