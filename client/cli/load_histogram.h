/* Latencies in constant memory, to within half a percent. Start a Histogram as {0}. */
#pragma once

#include "proto/base.h"

/* Each doubling has 2^7 buckets; the last bucket takes everything from about 36 minutes up. */
enum { HISTOGRAM_BITS = 7, HISTOGRAM_BUCKETS = 35 << HISTOGRAM_BITS };

typedef struct {
    uint64_t count, max;
    uint64_t buckets[HISTOGRAM_BUCKETS];
} Histogram;

static inline void histogram_add(Histogram *histogram, uint64_t ns) {
    int shift = 63 - __builtin_clzll(ns | 1U << HISTOGRAM_BITS) - HISTOGRAM_BITS;
    uint64_t bucket = ((uint64_t)shift << HISTOGRAM_BITS) + (ns >> shift);
    histogram->buckets[min_u64(bucket, HISTOGRAM_BUCKETS - 1)]++;
    histogram->max = max_u64(histogram->max, ns);
    histogram->count++;
}

static inline void histogram_merge(Histogram *into, const Histogram *from) {
    for (size_t i = 0; i < HISTOGRAM_BUCKETS; i++)
        into->buckets[i] += from->buckets[i];
    into->max = max_u64(into->max, from->max);
    into->count += from->count;
}

/* The least latency that at least `share` of the samples do not exceed; 0 without samples. */
static inline uint64_t histogram_quantile(const Histogram *histogram, double share) {
    uint64_t seen = 0;
    for (uint64_t i = 0; i < HISTOGRAM_BUCKETS; i++) {
        seen += histogram->buckets[i];
        if (seen && (double)seen >= share * (double)histogram->count) {
            uint64_t shift = max_u64(i >> HISTOGRAM_BITS, 1) - 1;
            uint64_t low = (i - (shift << HISTOGRAM_BITS)) << shift;
            return min_u64(low + ((uint64_t)1 << shift) / 2, histogram->max);
        }
    }
    return 0;
}
