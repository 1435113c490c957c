/* The ways to compute pairs and hand their samples to a Sink. */
#pragma once

#include "daemon/correlate/correlate.h"
#include "daemon/correlate/engines/fused.h"

enum { STAGES_MAX = 8 };

/* What one block of the mixed-radix kernels transforms: `columns` of `length` points. */
typedef struct {
    uint32_t length, stages, columns;
    uint32_t pitch;           /* from one column to the next in shared memory */
    uint32_t threads, blocks; /* that share a multiprocessor */
    uint8_t radices[STAGES_MAX];
} Tile;

/* The cuFFT path's products, if they have rows of their own in `work`. */
typedef struct {
    bool apart;
    uint64_t rows;
    uint64_t cleared; /* rows that are zero past the stored bins */
} Products;

typedef struct Engine Engine;

struct Engine {
    /*
     * Queues the launch's span, of at most `span_max` pairs, and may cut it down first. A span for
     * which there is no memory must have had no effect.
     */
    bool (*run)(Engine *engine, PairsParams *params, Error *error);
    uint64_t span_max;
    uint32_t cells_per_pair; /* that it fills for `max` */
    const Correlation *correlation;
    Stream *stream;
    Program *program;
    Scratch work;
    Fused fused[2]; /* Bluestein's method may need both */
    union {
        Chirp chirp;       /* chirp.c's */
        Tile tiles[2];     /* mixed.c's; the second is empty if one pass does */
        Products products; /* library.c's */
    };
};

/* Completes an engine that has its `correlation` and `stream`. Close it either way. */
bool engine_open(Engine *engine, uint64_t pairs, Error *error);
/* Queues the span's first pairs, fewer if memory is short, and cuts it down to those. */
bool engine_run(Engine *engine, PairsParams *params, Error *error);
void engine_close(Engine *engine);

/* Counting from the request's first. */
uint64_t span_first_pair(const PairsParams *params);
/* Pairs that take a millisecond or two, after which other clients get a turn. */
uint64_t launch_pairs(uint32_t n);
/* A power of two of them, whose rows take a small share of the device's memory. */
uint64_t batch_pairs(uint32_t n);

/* engine_open picks the kernel for a power of two, or one of these. */
bool mixed_open(Engine *engine, Error *error);
bool chirp_open(Engine *engine, uint64_t pairs, Error *error);
void library_open(Engine *engine, uint64_t pairs);

/* Whether they have a kernel for this request. If so, the first fills `tiles`. */
bool mixed_plan(Engine *engine);
bool chirp_serves(const Correlation *correlation);
/* A prime that leaves room for few threads loses to Bluestein's method, if that fits a block. */
bool tile_is_slow(const Tile *tile);
bool chirp_fits_a_block(const Correlation *correlation);
