/* The screen's tensor-core kernel, which kernels/tensor.cu explains: when it serves, and its
 * launches. */
#include "daemon/correlate/engines/screen.h"
#include "daemon/correlate/engines/sources.h"
#include "daemon/correlate/sizes.h"

enum {
    LENGTH_MIN = 1 << 9,
    LENGTH_MAX = 1 << 12, /* a warp's registers hold no more */
    ROWS_MIN = 16,        /* of each kind, for their conversion to pay */
    ROWS_MAX = 4096,      /* of each kind in a chunk, which bounds its memory */
    LOG_THREADS = 7,
    WARPS = (1 << LOG_THREADS) / WARP,
    TILE_SIZE = TENSOR_TILE * sizeof(u32),
};

bool tensor_serves(const Pairs *pairs) {
    return !pairs->zip && pairs->n >= LENGTH_MIN && pairs->n <= LENGTH_MAX &&
           pairs->templates.count >= ROWS_MIN && pairs->segments.count >= ROWS_MIN &&
           pairs->segments.count <= ROWS_MAX;
}

/* The tiles of a row that are stored: those of a one-sided spectrum, or all. */
static uint64_t live_tiles(uint32_t n, const Screen *screen) {
    uint64_t tiles = n / TENSOR_TILE;
    return screen->end_bin <= (tiles / 2 + 1) * TENSOR_TILE ? tiles / 2 + 1 : tiles;
}

static uint64_t chunk_runs(const Screen *screen) {
    return divide_up(screen->segments, TENSOR_RUN);
}

/* Lays out [factors][rows][norms][redo][counts]. */
static bool tensor_prepare(const Engine *engine, PairsParams *params, Scratch *memory,
                           Error *error) {
    Screen *screen = &params->screen;
    uint64_t rows = (uint64_t)screen->templates + screen->segments;
    uint64_t room = power_of_two_above(rows);
    uint64_t factors = 2 * params->pairs.n / TENSOR_TILE + 1;
    uint64_t tiles = room * live_tiles(params->pairs.n, screen);
    uint64_t pairs = power_of_two_above(params->span.count);
    uint64_t size = (factors + tiles) * TILE_SIZE + (room + pairs) * sizeof(u32);
    if (!scratch_acquire(memory, size + sizeof(ScreenCounts), engine->stream, error))
        return false;
    screen->factors = memory->address;
    screen->rows = screen->factors + factors * TILE_SIZE;
    screen->norms = screen->rows + tiles * TILE_SIZE;
    screen->redo = screen->norms + room * sizeof(float);
    screen->counts = memory->address + size;
    ProgramLaunch launch = {.kernel = "tensor_rows",
                            .blame = "correlate",
                            .blocks = rows + factors,
                            .threads = 1 << LOG_THREADS,
                            .parameter = params};
    return program_launch(engine->program, launch, engine->stream, error);
}

static Steps tensor_steps(const Screen *screen) {
    uint64_t rows = divide_up(screen->templates, WARPS);
    return (Steps){rows * chunk_runs(screen), divide_up(rows, TRIAL_SHARE) * chunk_runs(screen),
                   (uint64_t)WARPS * TENSOR_RUN};
}

static bool tensor_launch(const Engine *engine, PairsParams params, uint64_t first, uint64_t count,
                          Error *error) {
    params.screen.first_block = (u32)first;
    ProgramLaunch launch = {.kernel = "tensor_screen",
                            .blame = "correlate",
                            .blocks = count,
                            .threads = 1 << LOG_THREADS,
                            .parameter = &params};
    return program_launch(engine->program, launch, engine->stream, error);
}

bool tensor_open(Engine *engine, Screener *screener, Error *error) {
    static const Sieve SIEVE = {tensor_prepare, tensor_steps, tensor_launch, 0.4};
    const Pairs *pairs = &engine->correlation->pairs;
    screener->sieve = &SIEVE;
    screener->chunk = min_u64(screener->chunk, (uint64_t)ROWS_MAX * pairs->segments.count);
    /* transform.cu wants a layout, of which only the threads matter here. */
    const Macro macros[] = {{"LOG_N", (uint64_t)__builtin_ctz(pairs->n)},
                            {"LOG_POINTS", 1},
                            {"LOG_FOLDS", 0},
                            {"LOG_THREADS", LOG_THREADS},
                            {"BLOCKS", 3},
                            {"LIVE_POINTS", live_tiles(pairs->n, &screener->screen)}};
    return program_acquire(engine_tensor_source, macros, COUNT_OF(macros), engine->stream,
                           &engine->program, error);
}
