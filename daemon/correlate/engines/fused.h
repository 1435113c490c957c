/* The kernels for powers of two: which one serves each length, and how it is launched. */
#pragma once

#include "daemon/correlate/kernels/params.h"
#include "daemon/correlate/program.h"
#include "daemon/runtime/scratch.h"

enum { FUSED_POINTS = 32 }; /* that a thread holds, from n = 2^8 on */

/* How a transform is cut up. Each field but the last is a base-2 logarithm. */
typedef struct {
    uint8_t points;  /* that one thread holds */
    uint8_t threads; /* in a block */
    uint8_t folds;   /* blocks that share a transform, each giving every so many samples */
    /*
     * The length of the first of two passes, or zero for the one-pass kernel. A short first pass
     * reads templates in long runs; a long one lets the second write samples in long runs.
     */
    uint8_t first_pass;
    uint8_t blocks; /* that share a multiprocessor, if more than have 128 registers a thread */
} Layout;

typedef struct {
    uint32_t n;
    Layout layout;
    bool across; /* whether it honours that field of a span */
    uint64_t chains;
    Program *program;
    Scratch work;
} Fused;

typedef struct {
    FusedMode mode;
    uint32_t n;
    uint32_t samples; /* how many of the first outputs are needed */
    bool dense;       /* they are written as rows */
    Measure measure;
    bool listed; /* it honours a span's `list` instead of its `across`, which costs a little */
    uint32_t live_points; /* nonzero for the screen: of each thread, those that the bands reach */
    SharedRow shared;
} FusedSpec;

bool fused_serves(const Device *gpu, uint32_t n, bool dense);
/* Whether one block holds a whole transform of this length, which it serves, as MODE_BOTH needs. */
bool fused_fits_a_block(const Device *gpu, uint32_t n);
/* Whether it also has a half-precision kernel for this length. */
bool fused_screens(const Device *gpu, uint32_t n);

/* Prepares for launches of up to `pairs`. Close it either way. */
bool fused_open(Fused *fused, FusedSpec spec, uint64_t pairs, Stream *stream, Error *error);
/* How many cells each pair fills for `max`. */
uint32_t fused_cells(const Fused *fused);
bool fused_launch(const Fused *fused, PairsParams *params, Stream *stream, Error *error);
/* Accepts {0}. */
void fused_close(Fused *fused, Stream *stream);
