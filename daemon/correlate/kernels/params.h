/* The kernels' parameters. The host includes this file, and it opens every kernel source. */
#ifndef KILN_CORRELATE_PARAMS_H
#define KILN_CORRELATE_PARAMS_H

typedef unsigned int u32;
typedef unsigned long long u64;

#ifdef __cplusplus
#define DEVICE_POINTER(Type) Type *
#else
#define DEVICE_POINTER(Type) u64
#endif

typedef enum {
    OUTPUT_MAX,
    OUTPUT_PEAKS,
    OUTPUT_COMPLEX,
    OUTPUT_POWER,
    OUTPUT_HALF,
    OUTPUT_REAL,
    OUTPUT_NONE,
} OutputKind;

/* What makes one sample louder than another. */
typedef enum { MEASURE_MAGNITUDE, MEASURE_REAL } Measure;

enum {
    POWER_INFINITE = 0x7f800000, /* a power is the bits of float32 |z|², which order as it does */
    RECORD_VOID = 0x7fffffff,    /* in `index`: the record is to be dropped */
    HELPER_THREADS = 256,
    PRODUCT_POINTS = 4,          /* samples that a thread of `product_rows` takes */
    SINK_POINTS = 16,            /* and one of `sink_rows` */
    NARROW_RADIX_MAX = 31,       /* a larger prime does not fit one thread's registers */
    CONFIRM_POINTS = 16,         /* bins that a thread of `confirm_sums` takes */
    GAUGE_POINTS = 64,           /* and one of `gauge_pairs` */
    SCREEN_HEIGHT = 64,          /* the screen scales z so that the threshold has this magnitude */
    TENSOR_TILE = 256,           /* points in a matrix of the tensor cores */
    TENSOR_RUN = 8,              /* segments that a warp of `tensor_screen` takes */
    WALK_THREADS = 1024,         /* in a block of `walk_rows` */
    WALK_POINTS = 8,             /* that each of them reads at once */
    ACROSS_LENGTH_MIN = 1 << 18, /* shorter kernels do not honour a span's `across` */
    CHAIN_WORDS = 32,            /* the fused path's counters lie a cache line apart */
};

/* The float32 kernels refuse a larger scale, which could lift products that have underflowed. */
#define FAST_SCALE_MAX 0x1p90F
/* Beside a product of this size, those that have underflowed do not matter. */
#define FAST_PRODUCT_MIN 0x1p-118

/* One value, or one per row. A float travels as its bits. */
typedef struct {
    DEVICE_POINTER(const u32) values;
    u32 value;
} Each;

typedef struct {
    DEVICE_POINTER(const float2) data;
    u64 stride;
    u32 count, length;
} Rows;

/*
 * What is to be correlated. Each pair fills one row of the output, except in overlap-save, where
 * `hop` is nonzero: there segment s gives `hop` samples of its template's row, from s · hop.
 */
typedef struct {
    Rows templates, segments;
    Each kmin, kmax, start, stop;
    Each scale, exponent; /* z is the sum times scale · 2^exponent; the exponent is signed */
    u32 n, zip, hop;
    u32 row_length;
} Pairs;

/* Rows of z that exist already. Row r begins r · stride samples after `data`. */
typedef struct {
    DEVICE_POINTER(const float) data;
    u64 stride;
    u32 real; /* the samples are float32, not complex64 */
} Series;

/* The pairs of one launch: those from the first on, or those that `list` counts from there. */
typedef struct {
    u32 first_template, first_segment, count;
    u32 across; /* if nonzero, they are those of so many templates, and go segment by segment */
    DEVICE_POINTER(const u32) list;
} Span;

typedef struct {
    u32 template_index, segment_index, index;
    float re, im;
} Record;

/* The loudest of some samples. A larger key is louder, or as loud and earlier; zero is empty. */
typedef struct __attribute__((aligned(16))) {
    u64 key;
    float re, im;
} Cell;

typedef struct {
    u64 total;
    u32 listed;  /* may pass the list's capacity */
    u32 suspect; /* a float32 kernel met samples outside the range that it can be trusted with */
    /* The rest is the verdict of range.cu. */
    u64 fault;     /* of the first pair that has one: the complement of pair << 8 | marks */
    u32 nonfinite; /* rows that were skipped */
    u32 redo;      /* the slice needs the wide kernels */
} Totals;

/* What range.cu has found out about a pair. */
enum {
    MARK_TEMPLATE = 1 << 0, /* that input is not finite */
    MARK_SEGMENT = 1 << 1,
    MARK_SCALE = 1 << 2,
    MARK_SPOILT = 1 << 3,   /* z is not finite before it is scaled */
    MARK_OVERFLOW = 1 << 4, /* a value is too large for the output */
    MARK_NONZERO = 1 << 5,  /* a value is not zero */
    MARK_SHOWN = 1 << 6,    /* and is large enough to keep its digits in the output */
    MARKS_INPUT = MARK_TEMPLATE | MARK_SEGMENT | MARK_SCALE,
};

typedef struct {
    u32 exponent; /* GAUGE_BIAS + that of the largest product before the scale; zero if all are */
    u32 marks;
} Gauge;

enum { GAUGE_BIAS = 1023 };

/* Where samples go. `cells`, `tallies` and `gauges` begin at row `first_row`, and `out` at row 0.
 */
typedef struct {
    u32 output, measure;
    DEVICE_POINTER(char) out;
    u64 out_stride;
    u32 window_length; /* if nonzero, a dense row holds the window alone, and at most this much */
    u32 rows;
    u64 first_row;
    u32 first_template, first_segment; /* are added to the numbers in each record */

    /*
     * The float32 kernels leave out the power of two `gain` until a sample is stored. They set
     * `suspect` unless the largest power of each thread is from `floor` up to below `ceiling`.
     */
    float gain, inverse_gain;
    u32 floor, ceiling;
    DEVICE_POINTER(u32) suspect;
    double faint;                 /* the least magnitude that they are right for */
    DEVICE_POINTER(Gauge) gauges; /* one for each pair */
    u32 normalised;               /* the wide kernels divide products by their pair's gauge */
    u32 skip_nonfinite, may_vanish;

    /* For `max`, a cell for each group of threads; for `peaks`, one for each `cluster` samples. */
    DEVICE_POINTER(Cell) cells;
    u32 cells_per_pair, cells_per_row, cluster;
    DEVICE_POINTER(u32) tallies; /* each row's unclustered peaks */

    DEVICE_POINTER(const float) thresholds; /* one for each template; or none, and these apply */
    double threshold;
    u32 level; /* the least rank of a peak in the float32 kernels */

    /* Every peak is counted, but listed only from this height up and within these indices. */
    double list_height;
    u32 list_from, list_to, capacity;
    DEVICE_POINTER(Totals) totals;
    DEVICE_POINTER(Record) list;
} Sink;

/* Which row two twins have in common. */
typedef enum { SHARED_NONE, SHARED_SEGMENT, SHARED_TEMPLATE } SharedRow;

/* Two pairs that the screen takes through one transform. Bins count from `h` and `s`. */
typedef struct __attribute__((aligned(16))) {
    DEVICE_POINTER(const float2) h[2];
    DEVICE_POINTER(const float2) s[2];
    u32 first_bin[2], bins[2];
    float gain[2];
    u32 number[2]; /* within the chunk. A pair that has no twin is given twice */
} Twins;

/* A sample of the screen's grid that may stand for a peak. */
typedef struct {
    u32 place; /* on the grid */
    u32 slot;  /* its number among all hits */
} Hit;

typedef struct {
    u32 hits, marked, redo;
} ScreenCounts;

/* What the bands of a request have in common: the least `from`, the greatest `to` and width. */
typedef struct {
    u32 from_complement, to, widest;
} Bands;

/* The half-precision screen of one chunk: the pairs of so many templates and segments. */
typedef struct {
    u32 templates, segments;
    u32 first_bin, end_bin; /* every band lies within these */
    u32 log_step;           /* the grid has every 2^log_step-th sample */
    float hit_power, loud_power;
    float least;   /* the lowest threshold that the screen can be trusted with */
    u32 most_hits; /* a pair with more goes to `redo` */
    u32 pieces;    /* into which `confirm_sums` cuts the bins */
    DEVICE_POINTER(Bands) bands;
    DEVICE_POINTER(ScreenCounts) counts;
    DEVICE_POINTER(u32) redo; /* the pairs for the float32 kernel */

    /* For twins. */
    u32 shared;
    u32 own_bins;   /* each band is moved down by its own first bin, not by `first_bin` */
    u32 trial_rows; /* of transforms, that come before all others */
    DEVICE_POINTER(Twins) twins;
    DEVICE_POINTER(u32) hit_counts; /* for each pair */
    DEVICE_POINTER(Hit) hits;       /* `most_hits` for each pair */
    DEVICE_POINTER(u32) marked;     /* the pairs with hits to confirm */
    DEVICE_POINTER(float2) sums;    /* by slot, sample of the hit, and piece */

    /* For tensor cores. The templates come first among the rows. */
    u32 first_block;
    DEVICE_POINTER(u32) factors;
    DEVICE_POINTER(u32) rows;
    DEVICE_POINTER(float) norms;
} Screen;

/* What a power-of-two kernel does: all but the first are Bluestein's method, as in modes.cu. */
typedef enum { MODE_PLAIN, MODE_SPREAD, MODE_GATHER, MODE_BOTH } FusedMode;

/* For Bluestein's method with transforms of `size` points, as modes.cu explains it. */
typedef struct {
    DEVICE_POINTER(float2) table;    /* size + 1 factors */
    DEVICE_POINTER(float2) spectrum; /* the transform of the first `size`, over `size` */
    DEVICE_POINTER(float2) rows;     /* of `size`, between two kernels; from where row 0 would be */
    u32 size;
} Chirp;

typedef struct {
    Pairs pairs;
    Span span;
    Sink sink;
    DEVICE_POINTER(float2) work; /* the cuFFT path's rows, or the fused path's intermediate */
    DEVICE_POINTER(u32) counters;
    u32 chains;
    u32 bins;  /* how much of each row of `work` the product is written to */
    u32 lanes; /* threads that share one piece of a helper's work: a power of two */
    Chirp chirp;
    Series series;
    Screen screen;
} PairsParams;

#endif
