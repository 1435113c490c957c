/* The parameters of the kernels for series in the time domain. */
#ifndef KILN_CORRELATE_SERIES_H
#define KILN_CORRELATE_SERIES_H

/* A kernel source has it already. */
#ifndef KILN_CORRELATE_PARAMS_H
#include "daemon/correlate/kernels/params.h"
#endif

typedef enum {
    FORMAT_FLOAT32,
    FORMAT_FLOAT64,
    FORMAT_INT32,
    FORMAT_COMPLEX64,
    FORMAT_COMPLEX128,
} SampleFormat;

enum {
    SURVEY_POINTS = 64, /* samples that a thread of `series_survey` reads */
    SLIDE_POINTS = 4,   /* consecutive lags that a thread of `series_blocks` takes at a time */
    TILE_BLOCKS = 16,   /* blocks that the fused stack runs side by side, to share their spectra */
};

/* A client's rows of samples, `stride` samples apart. */
typedef struct {
    DEVICE_POINTER(const void) data;
    u64 stride;
    u32 count, length, format;
} SampleRows;

/*
 * The extremes of a row's finite samples: the greatest re, −re, im and −im. Each is a double's
 * bits, changed to order as unsigned integers do, and zero if there is no such sample.
 */
typedef struct {
    u64 extremes[4];
    u64 gaps; /* nonzero if some sample is not finite */
} Survey;

/* A sample x of a row is read as (x − offset) · unit, which is at most 1 in each part. */
typedef struct {
    double offset_re, offset_im, unit;
} Level;

/* Only the samples from `from` up to `to` matter to the lags that were asked for. */
typedef struct {
    Level level;
    u32 from, to;
    long long origin; /* the lag at which the first block begins */
} Channel;

/* One template's row for one channel. */
typedef struct {
    Level level;
    float gain;      /* its share of the template's stack */
    long long delay; /* lags from the channel's origin to its part in the window's first sample */
    /* series_traces sets these, in the units of `level`. */
    double sum_re, sum_im, inverse_norm;
} Trace;

typedef struct {
    SampleRows rows;
    DEVICE_POINTER(const Channel) channels; /* or null: whole rows */
    DEVICE_POINTER(Survey) surveys;
    u32 pieces; /* of a row, each for a group of `lanes` threads */
    u32 lanes;
} SurveyParams;

/*
 * Block b of a channel has the n samples from lag origin + b · hop on, and a factor for each of its
 * first n − taps + 1 lags. A lag's correlation is multiplied by its factor. Zero drops the lag, NaN
 * marks a gap, and minus zero marks a lag that `series_repair` computes.
 */
typedef struct {
    SampleRows signal, templates;
    DEVICE_POINTER(const Channel) channels;
    DEVICE_POINTER(Trace) traces;
    long long lead; /* the sample at which a template begins at lag 0 */
    u32 lags;       /* that the mode has */
    u32 n, hop, blocks;
    u32 normalize, stacked;
    u32 fused; /* blocks are real, and templates are packed in twos with their delays and gains */

    u32 first, count;              /* the launch's channels, blocks or templates */
    DEVICE_POINTER(float) padded;  /* their rows of n samples, to be transformed */
    DEVICE_POINTER(float) factors; /* rows of n, by channel and block */
    DEVICE_POINTER(u32) marked;    /* by channel and block: whether a lag needs repair */

    DEVICE_POINTER(const float2) signal_spectra;
    DEVICE_POINTER(const float2) template_spectra;
    DEVICE_POINTER(const float) z; /* one channel's correlations, in rows of blocks · hop */
    u32 channel;
    DEVICE_POINTER(float) stack; /* the launch's templates' rows */
    u64 stack_stride;
    u32 window;     /* samples in a row of the stack */
    u32 first_tile; /* where a launch begins, if its work takes several */
} SeriesParams;

#endif
