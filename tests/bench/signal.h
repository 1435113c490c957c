/* What the parts of bench-signal share. A failure in any of them ends the program. */
#pragma once

#include <kiln.h>

#include "proto/error.h"

/* One-sided templates, packed, against segments that are packed too. */
typedef struct {
    uint32_t n, length, count, segments;
} Problem;

/* Both sides fill their templates and segment with this kernel, so their answers must agree. */
#define FILL_SOURCE                                                                         \
    "typedef unsigned long long u64;\n"                                                     \
    "extern \"C\" __global__ void fill(float *to, u64 count, u64 seed) {\n"                 \
    "    for (u64 i = blockIdx.x * 256 + threadIdx.x; i < count; i += gridDim.x * 256) {\n" \
    "        u64 x = (i + seed) * 0x9e3779b97f4a7c15;\n"                                    \
    "        x = (x ^ x >> 31) * 0xbf58476d1ce4e5b9;\n"                                     \
    "        x = (x ^ x >> 29) * 0x94d049bb133111eb;\n"                                     \
    "        to[i] = (int)(x >> 32) / 2147483648.0f;\n"                                     \
    "    }\n"                                                                               \
    "}\n"
enum { FILL_BLOCKS = 4096, FILL_THREADS = 256 };

/* One allocation holds the segment and then the templates. */
#define SEGMENT_BYTES (34 * MIB)
#define DATA_BYTES (SEGMENT_BYTES + 2 * GIB + 16 * MIB)
#define DENSE_BYTES (4 * GIB)

typedef enum {
    CONTENDER_KILN,
    CONTENDER_OTHER,
    CONTENDER_CUFFT,
    CONTENDER_CUFFTDX,
    CONTENDER_COUNT
} Contender;

typedef struct Kind Kind;
typedef struct Subject Subject;

typedef struct {
    const char *name, *description;
    const Kind *kind; /* of a search; NULL for a row that times small requests */
    Problem problem;
    Subject *subject;                /* its baselines, or NULL */
    double figures[CONTENDER_COUNT]; /* zero where a contender was not timed */
} Row;

typedef struct {
    kiln *k;
    uint64_t seed;
    bool foreign; /* it times another build than this one */
    kiln_buffer data, dense, records;
    const kiln_peak *mapped; /* the memory of `records` */
} Bench;

enum { REPEATS_MAX = 15 };

/* signal.c */
void require_kiln(kiln *k, kiln_code code);
kiln *bench_connect(void);
/* Sorts the values. */
double percentile(double *values, size_t count, unsigned percent);
/* The median of `repeats` runs after one that warms up. */
double median_seconds(void (*run)(void *), void *context, unsigned repeats);

/* signal_search.c */
void kinds_print(void);
bool search_parse(const char *name, Row *row);
/* Fills the bench's buffers, and has every kernel compiled, side by side. */
void searches_prepare(Bench *bench, Row *rows, size_t count, bool baselines);
void search_measure(Bench *bench, Row *row);

/* signal_latency.c */
bool latency_parse(const char *name, Row *row);
void latency_measure(Bench *bench, Row *row);

/* signal_baseline.c: the best times in seconds, or zero where there is no such baseline. */
typedef struct {
    double cufft_max, cufft_dense, cufftdx_max;
    float *powers; /* each pair's largest |z|², or NULL */
} Baseline;

/* `k` only compiles. */
void baseline_open(kiln *k, uint64_t seed);
/* Starts to prepare the baselines of a problem, unless they are known already. */
Subject *baseline_subject(Problem problem);
void baseline_await(void);
const Baseline *baseline_measure(Subject *subject);
