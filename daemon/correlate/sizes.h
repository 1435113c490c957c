/* Limits, and arithmetic on sizes. */
#pragma once

#include "proto/base.h"

enum {
    TRANSFORM_SAMPLES_MAX = 1 << 27,
    SERIES_SAMPLES_MAX = 1 << 30,
    SERIES_TEMPLATE_MAX = 1 << 21,
    PEAKS_MAX = 3000000, /* they fit one reply */
    BANDS_MAX = 4096,
    COMPLEX_SIZE = 8,
    WARP = 32,
};

static inline uint64_t divide_up(uint64_t value, uint64_t step) {
    return (value + step - 1) / step;
}

/* The least power of two that is at least `value`. */
static inline uint64_t power_of_two_above(uint64_t value) {
    return value <= 1 ? 1 : (uint64_t)1 << (64 - __builtin_clzll(value - 1));
}

/* The greatest that is at most `value`, which is not zero. */
static inline uint64_t power_of_two_below(uint64_t value) {
    return power_of_two_above(value + 1) / 2;
}

/* How many items of this size fit the budget; always at least one. */
static inline uint64_t items_within(uint64_t budget, uint64_t size) {
    return max_u64(budget / max_u64(size, 1), 1);
}

/* Whether `value`, which is not zero, has no prime factor above `most`. */
static inline bool is_smooth(uint32_t value, uint32_t most) {
    for (uint32_t factor = 2; factor <= most; factor++)
        while (value % factor == 0)
            value /= factor;
    return value == 1;
}
