/* The kernels for powers of two: which one serves each length, and how it is launched. */
#pragma once

#include "daemon/correlate/kernels/params.h"
#include "daemon/correlate/program.h"
#include "daemon/runtime/scratch.h"

/*
 * Base-2 logarithms, as the kernels name them. Only the two-pass kernel has `n1`. A short first
 * pass reads templates in long runs; a short second pass writes samples in long runs.
 */
typedef struct {
    uint8_t points, threads, folds, n1;
} Layout;

typedef struct {
    uint32_t n;
    Layout layout;
    uint64_t chains;
    Program *program;
    Scratch work;
} Fused;

typedef struct {
    FusedMode mode;
    uint32_t n;
    uint32_t samples; /* the first so many are needed */
    bool dense;       /* and are written as rows */
} FusedSpec;

bool fused_serves(uint32_t n, bool dense);
/* Whether one block holds a whole transform of this length, which it serves, as MODE_BOTH needs. */
bool fused_fits_a_block(uint32_t n);

/* Prepares for launches of up to `pairs`. Close it either way. */
bool fused_open(Fused *fused, FusedSpec spec, uint64_t pairs, Stream *stream, Error *error);
/* How many cells each pair fills for `max`. */
uint32_t fused_cells(const Fused *fused);
bool fused_launch(const Fused *fused, PairsParams *params, Stream *stream, Error *error);
/* Accepts {0}. */
void fused_close(Fused *fused, Stream *stream);
