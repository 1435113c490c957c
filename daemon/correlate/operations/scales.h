/* Turns scales of any size into what the engines take: a float32 and a power of two. */
#pragma once

#include "daemon/correlate/operations/staged.h"

/* One value that every row shares, or with `values` one for each row. */
typedef struct {
    double shared;
    double *values;
} Numbers;

static inline double numbers_at(const Numbers *numbers, uint64_t row) {
    return numbers->values ? numbers->values[row] : numbers->shared;
}

/* Makes room for `count` values, which are zero. */
bool numbers_alloc(Numbers *numbers, uint64_t count, Error *error);
void numbers_free(Numbers *numbers);

/*
 * Sets `pairs->scale` and `exponent` so that each of the rows is scaled by scale · 2^exponent. If
 * `scales` is NULL they are on the device already.
 */
bool scales_stage(Staged *staged, const Numbers *scales, const Numbers *exponents, uint64_t rows,
                  Pairs *pairs, Error *error);
