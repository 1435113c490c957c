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
    bool wide; /* they are formed in double precision */
    uint64_t rows;
    uint64_t cleared; /* rows that are zero past the stored bins */
} Products;

typedef struct Sieve Sieve;

/* The screen's settings, and what it has learnt from the chunks so far. */
typedef struct {
    Screen screen;
    const Sieve *sieve;
    uint64_t chunk; /* the most pairs that are screened before their hits are confirmed */
    bool paid;      /* the last chunk saved time, so the next needs no trial */
    bool counted;   /* in the statistics */
} Screener;

typedef struct Engine Engine;

struct Engine {
    /*
     * Queues the launch's span, of at most `span_max` pairs, and may cut it down first. A span for
     * which there is no memory must have had no effect.
     */
    bool (*run)(Engine *engine, PairsParams *params, Error *error);
    uint64_t span_max;
    bool steady; /* its rounding may depend on its spans, so they do not shrink for other clients */
    uint32_t cells_per_pair; /* how many it fills for `max` */
    const Correlation *correlation;
    Stream *stream;
    const Device *device;
    Program *program;
    Scratch work;
    Fused fused[2]; /* the screen needs both, and Bluestein's method may */
    union {
        Chirp chirp;       /* chirp.c's */
        Tile tiles[2];     /* mixed.c's; the second is empty if one pass does */
        Products products; /* library.c's */
        Screener screener; /* screen.c's */
    };
};

/* Completes an engine that has its `correlation`, `stream` and `device`. Close it either way. */
bool engine_open(Engine *engine, uint64_t pairs, Error *error);
/* The same for a request that only the wide kernels of kernels/range.cu can serve. */
bool engine_open_wide(Engine *engine, uint64_t pairs, Error *error);
/* Queues the span's first pairs, fewer if memory is short, and cuts it down to those. */
bool engine_run(Engine *engine, PairsParams *params, Error *error);
void engine_close(Engine *engine);

/* Clears the error, and is true, if it is a lack of memory. */
bool error_forgive_memory(Error *error);

/* The pairs from number `first` of the request on, as many of `count` as a span can have. */
Span span_at(const Pairs *pairs, uint64_t first, uint64_t count);
/* The number of the span's first pair within the request. */
uint64_t span_first_pair(const PairsParams *params);
/* Pairs that take a millisecond or two. */
uint64_t launch_pairs(const Device *gpu, uint32_t n);
/* As many of them as one launch may take now: fewer while other clients want their turn. */
uint64_t launch_share(const Engine *engine, uint64_t pairs);
/* A number of pairs, a power of two, whose rows take a small share of the device's memory. */
uint64_t batch_pairs(const Device *gpu, uint32_t n);

/* engine_open picks the kernel for a power of two, or one of these. */
bool mixed_open(Engine *engine, Error *error);
bool chirp_open(Engine *engine, uint64_t pairs, Error *error);
void library_open(Engine *engine, uint64_t pairs, bool wide);
/* Puts the screen in front of the kernel for a power of two, which is open. */
bool screen_open(Engine *engine, uint64_t pairs, Error *error);

/* Runs a kernel whose threads each take `points` of the first `length` of a row of the span. */
bool rows_launch(const char *kernel, PairsParams *params, uint32_t length, uint32_t points,
                 Stream *stream, Error *error);

/* Whether each engine has a kernel for the request. mixed_plan then also fills `tiles`. */
bool mixed_plan(Engine *engine);
bool mixed_serves(const Device *gpu, uint32_t n, bool dense);
bool chirp_serves(const Engine *engine);
bool screen_serves(const Engine *engine);
/* Whether the screen also is likely to save time. */
bool screen_is_worth(const Engine *engine, uint64_t pairs);
/* A prime that leaves room for few threads loses to Bluestein's method, if that fits a block. */
bool tile_is_slow(const Tile *tile);
bool chirp_fits_a_block(const Engine *engine);
