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

enum {
    POWER_INFINITE = 0x7f800000, /* a power is the bits of float32 |z|², which order as it does */
    RECORD_VOID = 0x7fffffff,    /* in `index`: the record is to be dropped */
    HELPER_THREADS = 256,
    PRODUCT_POINTS = 4,    /* samples that a thread of `product_rows` takes */
    SINK_POINTS = 16,      /* and one of `sink_rows` */
    NARROW_RADIX_MAX = 31, /* a larger prime does not fit one thread's registers */
    CHAIN_WORDS = 32,      /* the fused path's counters lie a cache line apart */
};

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
    Each kmin, kmax, start, stop, scale;
    u32 n, zip, hop;
    u32 row_length;
} Pairs;

/* The consecutive pairs of one launch. */
typedef struct {
    u32 first_template, first_segment, count;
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
    u32 listed; /* may pass the list's capacity */
    u32 nonfinite;
} Totals;

/* Where samples go. `cells` and `tallies` begin at row `first_row`, and `out` at row 0. */
typedef struct {
    u32 output;
    DEVICE_POINTER(char) out;
    u64 out_stride;
    u64 first_row;
    u32 rows;

    /* For `max`, a cell for each group of threads; for `peaks`, one for each `cluster` samples. */
    DEVICE_POINTER(Cell) cells;
    u32 cells_per_pair, cells_per_row, cluster;
    DEVICE_POINTER(u32) tallies; /* a row's unclustered peaks, and in the top bit `nonfinite` */
    u32 level;                   /* the least power of a peak */

    /* Every peak is counted, but listed only from this power up and within these indices. */
    u32 list_level, list_from, list_to, capacity;
    DEVICE_POINTER(Totals) totals;
    DEVICE_POINTER(Record) list;
} Sink;

/* What a power-of-two kernel does: all but the first are Bluestein's method, as in roles.cu. */
typedef enum { MODE_PLAIN, MODE_SPREAD, MODE_GATHER, MODE_BOTH } FusedMode;

/* For Bluestein's method with transforms of `size` points. */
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
} PairsParams;
typedef PairsParams Job;

typedef struct {
    Pairs pairs;
    DEVICE_POINTER(const Record) peaks;
    DEVICE_POINTER(const u32) edges;
    u64 template_step, pair_step; /* from one row of edges to the next, or zero */
    DEVICE_POINTER(float2) sums;
    u32 bands;
} SumsJob;

/* Copies rows that may overlap, and may reach past the data, into zero-padded complex rows. */
typedef struct {
    DEVICE_POINTER(const float) data;
    long long first, step; /* where row 0 begins, and the next, in samples */
    u64 samples;           /* in `data` */
    u32 real, length, n, count;
    float scale;
    DEVICE_POINTER(float2) rows;
} PadJob;

/* Copies rows of 4-byte words. */
typedef struct {
    DEVICE_POINTER(u32) to;
    DEVICE_POINTER(const u32) from;
    u64 to_stride, from_stride;
    u32 length, count;
} CopyJob;

#endif
