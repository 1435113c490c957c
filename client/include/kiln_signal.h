/* Correlation and FFTs. Include kiln.h; docs/correlate.md gives the mathematics and the limits. */
#ifndef KILN_SIGNAL_H
#define KILN_SIGNAL_H

#include "kiln.h"

#ifdef __cplusplus
extern "C" {
#endif

/* `count` rows of `length` samples, `stride` samples apart (zero: `length`), from byte `offset`. */
typedef struct kiln_rows {
    kiln_buffer buffer;
    uint32_t count, length;
    uint64_t offset, stride;
} kiln_rows;

/* Rows whose number and length follow from the request. A zero `stride` packs them. */
typedef struct kiln_strided {
    kiln_buffer buffer;
    uint64_t offset, stride;
} kiln_strided;

/* One value (`count` 1), one per row (`count` of them), or one per row in a buffer. */
typedef struct kiln_indices {
    const uint32_t *values;
    size_t count;
    kiln_place place;
} kiln_indices;

typedef struct kiln_scales {
    const float *values;
    size_t count;
    kiln_place place;
} kiln_scales;

/* Likewise. In a buffer, numbers are float32. */
typedef struct kiln_numbers {
    const double *values;
    size_t count;
    kiln_place place;
} kiln_numbers;

typedef struct kiln_integers {
    const int32_t *values;
    size_t count;
    kiln_place place;
} kiln_integers;

/* For C: `.kmin = KILN_INDEX(640)`. The value lives until the end of the enclosing block. */
#define KILN_INDEX(value) ((kiln_indices){(const uint32_t[]){value}, 1, {0, 0}})
#define KILN_SCALE(value) ((kiln_scales){(const float[]){value}, 1, {0, 0}})
#define KILN_NUMBER(value) ((kiln_numbers){(const double[]){value}, 1, {0, 0}})

/*
 * `params` are laid out as a C struct would be; one KILN_PACKED gives the whole block. After other
 * members a KILN_PACKED is refused where its type might need padding, so give that as well.
 */
typedef struct kiln_callback {
    size_t size;
    const char *source, *name;
    const kiln_arg *params;
    size_t param_count;
    const char *params_global; /* a global struct in `source` that stands for the block */
} kiln_callback;

typedef enum kiln_output_kind {
    KILN_OUTPUT_MAX,
    KILN_OUTPUT_PEAKS,
    KILN_OUTPUT_COMPLEX,
    KILN_OUTPUT_POWER,
    KILN_OUTPUT_HALF,
    KILN_OUTPUT_REAL,
    KILN_OUTPUT_NONE,
} kiln_output_kind;

typedef enum kiln_path {
    KILN_PATH_AUTO,
    KILN_PATH_FUSED,
    KILN_PATH_CUFFT,
    KILN_PATH_SCREEN
} kiln_path;

typedef enum kiln_by { KILN_BY_MAGNITUDE, KILN_BY_REAL } kiln_by;

typedef enum kiln_clustering { KILN_CLUSTERING_BLOCKS, KILN_CLUSTERING_DISTANCE } kiln_clustering;

typedef enum kiln_sample_type {
    KILN_SAMPLE_DEFAULT,
    KILN_SAMPLE_F32,
    KILN_SAMPLE_F64,
    KILN_SAMPLE_I32,
    KILN_SAMPLE_C64,
    KILN_SAMPLE_C128,
} kiln_sample_type;

typedef struct kiln_peak {
    uint32_t template_index, segment_index, index;
    float re, im;
} kiln_peak;

/* Release it with free(), which frees the records too. */
typedef struct kiln_peaks {
    kiln_peak *records; /* NULL if they went to `out` */
    size_t count;
    uint64_t total;     /* found, before the cut to `max_peaks` */
    uint64_t nonfinite; /* pairs that `skip_nonfinite` left out */
} kiln_peaks;

typedef struct kiln_correlate_options {
    size_t size;
    uint32_t n;
    kiln_rows templates, segments;
    bool zip;                 /* the i-th template with the i-th segment, not all with all */
    kiln_indices kmin, kmax;  /* per template */
    kiln_indices start, stop; /* per segment */
    kiln_scales scale;        /* per pair */
    kiln_output_kind output;
    kiln_strided out; /* for a dense output; optional for records */
    double threshold;
    uint32_t cluster, max_peaks;
    const kiln_callback *load, *store;
    kiln_path path;
    kiln_stream stream;
    uint32_t timeout_ms;
    kiln_numbers wide_scale; /* instead of `scale`, for values beyond float32's range */
    kiln_numbers thresholds; /* instead of `threshold`: one per template */
    kiln_by by;
    kiln_clustering clustering;
    bool crop;           /* a dense row holds just the window */
    bool skip_nonfinite; /* a pair with a NaN or infinity is left out, and is no error */
    bool stack_power;    /* one row per template: the root of the sum of |z|² over the segments */
    /* A row stands for its values times two to this power. */
    kiln_integers template_exponents, segment_exponents;
    uint32_t first_template, first_segment; /* what records and messages call the first rows */
    /*
     * A bank of any size in this process's memory, as pairs of re and im. It takes the place of
     * `templates.buffer`, and is sent in batches while earlier ones are searched.
     */
    const float *host_templates;
} kiln_correlate_options;

typedef struct kiln_correlate_time_options {
    size_t size;
    kiln_place signal;
    uint32_t signal_length;
    kiln_rows templates;
    bool real;         /* the samples are float32, not complex64 */
    bool full;         /* scipy's mode `full`, not `valid` */
    kiln_scales scale; /* per template */
    kiln_output_kind output;
    kiln_strided out;
    double threshold;
    uint32_t cluster, max_peaks;
    kiln_path path;
    kiln_stream stream;
    uint32_t timeout_ms;
    kiln_numbers wide_scale, thresholds; /* these seven are as for kiln_correlate */
    kiln_by by;
    kiln_clustering clustering;
    bool crop, skip_nonfinite;
    uint32_t first_template;
    bool normalize;                              /* Pearson's coefficient */
    kiln_indices start, stop;                    /* one value each */
    kiln_sample_type signal_type, template_type; /* by default as `real` says */
    /*
     * If nonzero, the signal has this many rows, `signal_stride` samples apart (zero: packed), and
     * every template as many consecutive rows of `templates`. The channels' correlations are
     * summed.
     */
    uint32_t channels;
    uint64_t signal_stride;
    kiln_integers shifts; /* per row of `templates` */
    kiln_numbers weights;
} kiln_correlate_time_options;

/* `peaks` is for the outputs MAX and PEAKS. The others are posted, and it may be NULL. */
KILN_API kiln_code kiln_correlate(kiln *k, const kiln_correlate_options *options,
                                  kiln_peaks **peaks);
KILN_API kiln_code kiln_correlate_time(kiln *k, const kiln_correlate_time_options *options,
                                       kiln_peaks **peaks);

typedef enum kiln_edges_per {
    KILN_EDGES_PER_REQUEST,
    KILN_EDGES_PER_TEMPLATE,
    KILN_EDGES_PER_PAIR,
} kiln_edges_per;

typedef struct kiln_band_sums_options {
    size_t size;
    uint32_t n;
    kiln_rows templates, segments;
    bool zip;
    kiln_indices kmin, kmax;
    kiln_scales scale;
    const kiln_peak *peaks; /* or NULL, and they lie at `peaks_at` */
    kiln_place peaks_at;
    size_t peak_count;
    uint32_t bands;
    kiln_indices edges; /* rows of `bands` + 1 */
    kiln_edges_per edges_per;
    kiln_place out;
    kiln_stream stream;
    uint32_t timeout_ms;
    kiln_numbers wide_scale; /* these four are as for kiln_correlate */
    kiln_integers template_exponents, segment_exponents;
    bool skip_nonfinite;
} kiln_band_sums_options;

/* `sums` gets `bands` pairs of re and im for each peak. With `out` it is posted and `sums` unused.
 */
KILN_API kiln_code kiln_band_sums(kiln *k, const kiln_band_sums_options *options, float *sums);

typedef struct kiln_knot {
    double frequency, amplitude, phase;
} kiln_knot;

typedef struct kiln_from_knots_options {
    size_t size;
    kiln_place knots; /* `knot_count` of kiln_knot */
    uint32_t knot_count;
    kiln_indices starts;     /* each template's first knot, and one past the last template's last */
    double spacing;          /* of the bins, in the knots' unit of frequency; zero means 1 */
    kiln_indices kmin, kmax; /* per template */
    kiln_rows out;
    kiln_stream stream;
    uint32_t timeout_ms;
} kiln_from_knots_options;

/* Posted. */
KILN_API kiln_code kiln_from_knots(kiln *k, const kiln_from_knots_options *options);

typedef struct kiln_norms_options {
    size_t size;
    kiln_rows templates;
    kiln_integers template_exponents;
    kiln_rows weights;             /* none: one row of ones */
    kiln_sample_type weights_type; /* F32, the default, or F64 */
    kiln_indices kmin, kmax;       /* per template */
    double factor;                 /* zero means 1 */
    kiln_indices bands;            /* per template; for `edges` */
    /* Any of these, for each template and row of weights: a double, a float, a row of uint32_t. */
    kiln_place norm, scale, edges;
    kiln_stream stream;
    uint32_t timeout_ms;
} kiln_norms_options;

/* Posted. */
KILN_API kiln_code kiln_norms(kiln *k, const kiln_norms_options *options);

typedef enum kiln_fft_type { KILN_FFT_C2C, KILN_FFT_R2C, KILN_FFT_C2R } kiln_fft_type;

typedef struct kiln_fft_options {
    size_t size;
    uint32_t shape[3]; /* the last nonzero length is the contiguous one */
    kiln_fft_type type;
    bool double_precision;
    bool inverse; /* for C2C */
    uint64_t batch;
    kiln_strided input, out;
    const kiln_callback *load, *store;
    bool separate; /* run the callbacks as kernels of their own */
    kiln_stream stream;
    uint32_t timeout_ms;
} kiln_fft_options;

/* Posted. */
KILN_API kiln_code kiln_fft(kiln *k, const kiln_fft_options *options);

#ifdef __cplusplus
}
#endif

#endif
