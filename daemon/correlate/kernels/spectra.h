/* The parameters of the kernels that make, measure and sum spectra. */
#ifndef KILN_CORRELATE_SPECTRA_H
#define KILN_CORRELATE_SPECTRA_H

/* A kernel source has it already. */
#ifndef KILN_CORRELATE_PARAMS_H
#include "daemon/correlate/kernels/params.h"
#endif

enum {
    KNOT_POINTS = 64,   /* bins that a thread of `knots_expand` writes */
    NORM_CHUNK = 512,   /* bins in one partial sum of a norm */
    NORM_TEMPLATES = 4, /* that a warp of `norms_partial` reads side by side */
    NORM_WEIGHTS = 8,   /* rows of weights that one pass over the templates serves */
};

typedef struct {
    double frequency, amplitude, phase;
} Knot;

/* What can be wrong with a template's knots. */
typedef enum {
    KNOTS_SOUND,
    KNOTS_OUTSIDE,
    KNOTS_NONFINITE,
    KNOTS_UNSORTED,
    KNOTS_RANGE,
    KNOTS_FLAWS,
} KnotsFlaw;

/* Template t has the knots from starts[t] up to starts[t + 1]. */
typedef struct {
    DEVICE_POINTER(const Knot) knots;
    DEVICE_POINTER(const u32) starts;
    u32 knot_count, count, length;
    u32 first; /* the launch's first template */
    double spacing;
    Each kmin, kmax;
    DEVICE_POINTER(float2) out;
    u64 stride;
    DEVICE_POINTER(u64) flaw; /* the least of template · KNOTS_FLAWS + flaw */
} KnotsParams;

/* A result is one template's with one row of weights. Results are numbered template-major. */
typedef struct {
    Rows templates;
    Each exponent, kmin, kmax, bands;   /* per template */
    DEVICE_POINTER(const void) weights; /* or null for one row of ones */
    u64 weights_stride;
    u32 weights_count, weights_wide;
    u32 length;       /* of the shorter of a template and a row of weights */
    u32 first, count; /* the launch's templates */
    u32 chunks, bands_max;
    double factor;
    DEVICE_POINTER(double) partials; /* by chunk, then by the launch's result */
    DEVICE_POINTER(double) norm;     /* any of these three may be null */
    DEVICE_POINTER(float) scale;
    DEVICE_POINTER(u32) edges;
} NormsParams;

/* What the bands of one peak met with. */
enum {
    SUM_BAD_TEMPLATE = 1,
    SUM_BAD_SEGMENT = 2,
    SUM_BAD_SCALE = 4,
    SUM_TOO_LARGE = 8,
    SUM_TOO_SMALL = 16,
    SUM_ORDINARY = 32,
};

typedef struct {
    Pairs pairs;
    DEVICE_POINTER(const Record) peaks;
    DEVICE_POINTER(const u32) edges;
    u64 template_step, pair_step; /* from one row of edges to the next, or zero */
    DEVICE_POINTER(float2) sums;
    DEVICE_POINTER(u32) outcomes; /* for each peak */
    u32 bands;
} SumsParams;

/* Each of `rows` becomes the root of its summed power with that of its `segments` rows of z. */
typedef struct {
    DEVICE_POINTER(const float2) z;
    DEVICE_POINTER(float) rows;
    u32 n, from, to;
    u32 count, segments;
    u32 fresh;                   /* the rows hold nothing yet */
    DEVICE_POINTER(u64) skipped; /* counts the rows of z that are NaN */
} PowerParams;

#endif
