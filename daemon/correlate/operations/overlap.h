/* Correlation in the time domain, by overlap-save. */
#pragma once

#include "daemon/correlate/correlate.h"
#include "daemon/correlate/kernels/series.h"
#include "daemon/correlate/operations/scales.h"

enum { TRACES_MAX = 1 << 22 }; /* rows of the templates */

typedef struct {
    SampleRows signal;    /* a row for each channel */
    SampleRows templates; /* a row for each template and channel, template-major */
    bool full, normalize;
    bool stacked;            /* a gap counts as zero */
    uint32_t start, stop;    /* the window, within overlap_lags */
    Numbers scale;           /* per template */
    Numbers shifts, weights; /* per row of the templates */
} OverlapSave;

void overlap_free(OverlapSave *overlap);

/* How many samples each template gives, without a window. */
uint32_t overlap_lags(const OverlapSave *overlap);

static inline uint32_t overlap_templates(const OverlapSave *overlap) {
    return overlap->signal.count ? overlap->templates.count / overlap->signal.count : 0;
}

static inline bool format_is_complex(SampleFormat format) {
    return format == FORMAT_COMPLEX64 || format == FORMAT_COMPLEX128;
}

static inline bool overlap_is_complex(const OverlapSave *overlap) {
    return format_is_complex(overlap->signal.format) ||
           format_is_complex(overlap->templates.format);
}

/*
 * As correlate_rows, for all rows. `correlation->pairs` is not read. A row holds just the window,
 * so indices and dense rows begin at its start.
 */
bool overlap_save_run(const OverlapSave *overlap, const Correlation *correlation, Peaks *peaks,
                      Stream *stream, Error *error);
