/* What bench-signal compares kiln with: the best use of cuFFT, in this process. */
#pragma once

#include <kiln.h>

#include "proto/error.h"

/* One-sided templates, packed, against one segment. */
typedef struct {
    uint32_t n, length, count;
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
#define SEGMENT_BYTES (32 * MIB)
#define DATA_BYTES (SEGMENT_BYTES + 2 * GIB + 16 * MIB)
#define DENSE_BYTES (4 * GIB)

/* The product as whole rows, as a load callback, or as the band of rows that are otherwise zero. */
typedef enum { WAY_ROWS, WAY_CALLBACK, WAY_BAND, WAY_COUNT } Way;
extern const char *const WAY_NAMES[WAY_COUNT];

typedef struct {
    double seconds;
    Way way;
    uint32_t batch;
} Timing;

typedef struct {
    Timing max, dense;
    float *powers; /* each template's largest |z|², from malloc */
} Baseline;

/* `k` only compiles. Failures here end the program. Returns the copy bandwidth in bytes a second.
 */
double baseline_open(kiln *k, uint64_t seed);
void baseline_prepare(const Problem *problems, size_t count);
/* The best times for one of those problems. `quick` tries three batch sizes, not five. */
Baseline baseline_measure(size_t number, bool quick);

void require_kiln(kiln *k, kiln_code code);
/* Has the daemon compile what this length needs. */
void problem_warm(kiln *k, Problem problem);
/* The median of `repeats` runs after one that warms up. */
double median_seconds(void (*run)(void *), void *context, unsigned repeats);
