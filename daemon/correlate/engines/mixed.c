/* The fused path for lengths with small odd factors: how each is cut up, and how it is launched. */
#include "daemon/correlate/engines/engine.h"
#include "daemon/correlate/engines/sources.h"
#include "daemon/correlate/sizes.h"

enum {
    LENGTH_MAX = 1 << 22,
    PRIME_MAX = 127,
    STAGE_COST = 1024,      /* one more stage is as slow as columns that are this much longer */
    BANKS = 16,             /* of shared memory, in points */
    SHARED_RESERVED = 1024, /* by the driver, for each block */
    BLOCKS_MAX = 6,
    SECTOR_POINTS = 4, /* the least that device memory moves */
};

/* The largest radix and the points in a tile that a pass aims for, as timed on an H100. */
typedef struct {
    uint32_t radix_max, points;
    uint32_t fewest_columns; /* or zero if its columns are not side by side in device memory */
} Aim;

/* For a transform in one pass, for a pass that moves rows, and for one that ends in records. */
static const Aim WHOLE = {.radix_max = 25, .points = 4096};
static const Aim IN_RUNS = {.radix_max = 16, .points = 8192, .fewest_columns = 2 * SECTOR_POINTS};
static const Aim TO_RECORDS = {.radix_max = 16, .points = 8192, .fewest_columns = SECTOR_POINTS};

static bool is_prime(uint32_t value) {
    for (uint32_t factor = 2; factor * factor <= value; factor++)
        if (value % factor == 0)
            return false;
    return true;
}

/* Deals the prime factors, largest first, each to the least radix. False if one grows too large. */
static bool radices_deal(Tile *tile, uint32_t length, uint32_t radix_max) {
    memset(tile->radices, 1, tile->stages);
    for (uint32_t prime = NARROW_RADIX_MAX; prime > 1; prime--) {
        for (; length % prime == 0 && is_prime(prime); length /= prime) {
            uint32_t i = tile->stages - 1;
            uint32_t grown = tile->radices[i] * prime;
            if (grown > max_u64(radix_max, prime))
                return false;
            for (; i && tile->radices[i - 1] < grown; i--)
                tile->radices[i] = tile->radices[i - 1];
            tile->radices[i] = (uint8_t)grown;
        }
    }
    return true;
}

/*
 * Splits the length into as few stages as possible, but into two rather than one, as with a single
 * stage neighbouring threads would read different rows. A prime above NARROW_RADIX_MAX, which two
 * threads must share, is called wide and can be neither the first stage nor the last.
 */
static bool radices_plan(Tile *tile, uint32_t radix_max) {
    uint32_t narrow = tile->length;
    uint32_t wide = 0;
    for (uint32_t prime = NARROW_RADIX_MAX + 1; prime <= PRIME_MAX && !wide; prime++)
        if (narrow % prime == 0 && is_prime(prime))
            wide = prime;
    narrow /= wide ? wide : 1;
    if (!is_smooth(narrow, NARROW_RADIX_MAX))
        return false;
    for (tile->stages = is_prime(narrow) ? 1 : 2; !radices_deal(tile, narrow, radix_max);)
        if (++tile->stages == STAGES_MAX)
            return false;
    if (!wide)
        return true;
    memmove(tile->radices + 2, tile->radices + 1, tile->stages - 1);
    tile->radices[1] = (uint8_t)wide;
    return ++tile->stages > 2;
}

static uint32_t tile_shared(const Tile *tile) {
    return tile->columns * tile->pitch * COMPLEX_SIZE;
}

bool tile_is_slow(const Tile *tile) {
    return tile->radices[1] > 2 * NARROW_RADIX_MAX;
}

/* How many threads a multiprocessor can hold, given the registers that the largest radix needs. */
static uint32_t tile_resident(const Tile *tile) {
    if (tile_is_slow(tile))
        return 384;
    uint64_t largest = max_u64(tile->radices[0], tile->radices[1]);
    return largest > 25 ? 512 : largest > 16 ? 768 : 1024;
}

/*
 * Lays the columns out in shared memory, and is false if they do not fit. Neighbouring threads take
 * columns that are `side_by_side` in device memory, so those begin in different banks.
 */
static bool tile_shape(const Device *gpu, Tile *tile, uint32_t columns, bool side_by_side) {
    tile->columns = columns;
    tile->pitch = tile->radices[0] * (tile->length / tile->radices[0] | 1);
    if (side_by_side)
        tile->pitch = (uint32_t)(round_up(tile->pitch, BANKS) + items_within(BANKS, columns));
    uint64_t blocks = (uint32_t)gpu->shared_max / (tile_shared(tile) + SHARED_RESERVED);
    tile->blocks = (uint32_t)min_u64(blocks, BLOCKS_MAX);
    tile->threads = blocks ? tile_resident(tile) / tile->blocks / WARP * WARP : 0;
    return blocks > 0;
}

static bool tile_plan(const Device *gpu, Tile *tile, uint32_t length, Aim aim) {
    *tile = (Tile){.length = length};
    if (!radices_plan(tile, aim.radix_max))
        return false;
    uint64_t columns = items_within(aim.points, length);
    if (!aim.fewest_columns)
        return tile_shape(gpu, tile, (uint32_t)columns, false);
    columns = max_u64(min_u64(power_of_two_below(columns), WARP), aim.fewest_columns);
    return tile_shape(gpu, tile, (uint32_t)columns, true) ||
           tile_shape(gpu, tile, SECTOR_POINTS, true);
}

/* Ranks the ways to split a length. A small first radix costs more, as few loads are in flight. */
static uint32_t tile_cost(const Tile *tile) {
    return tile->stages * STAGE_COST + tile->length + 4 * STAGE_COST / tile->radices[0];
}

/*
 * Plans one pass if that fits, and otherwise the cheapest two. The shorter pass has more columns
 * and so longer runs in memory. It comes first to read templates, or second to write dense rows.
 */
static bool tiles_plan(const Device *gpu, Tile tiles[2], uint32_t n, bool dense) {
    tiles[1] = (Tile){0};
    if (n < 2 || n > LENGTH_MAX)
        return false;
    if (tile_plan(gpu, &tiles[0], n, WHOLE))
        return true;
    uint32_t best = UINT32_MAX;
    for (uint32_t length = 2; length * length <= n; length++) {
        Tile shorter;
        Tile longer;
        if (n % length || !tile_plan(gpu, &longer, n / length, dense ? IN_RUNS : TO_RECORDS) ||
            !tile_plan(gpu, &shorter, length, IN_RUNS) ||
            tile_cost(&shorter) + tile_cost(&longer) >= best)
            continue;
        best = tile_cost(&shorter) + tile_cost(&longer);
        tiles[dense] = shorter;
        tiles[!dense] = longer;
    }
    return best != UINT32_MAX;
}

bool mixed_serves(const Device *gpu, uint32_t n, bool dense) {
    Tile tiles[2];
    return tiles_plan(gpu, tiles, n, dense);
}

/* Planning takes as long as a small request, so each client's thread remembers its last plan. */
bool mixed_plan(Engine *engine) {
    static _Thread_local struct {
        uint32_t n;
        bool dense, found;
        Tile tiles[2];
    } last;
    uint32_t n = engine->correlation->pairs.n;
    bool dense = output_is_dense(engine->correlation->output);
    if (last.n != n || last.dense != dense) {
        last.n = n;
        last.dense = dense;
        last.found = tiles_plan(engine->device, last.tiles, n, dense);
    }
    if (last.found)
        memcpy(engine->tiles, last.tiles, sizeof last.tiles);
    return last.found;
}

static bool pass_launch(const Engine *engine, const PairsParams *params, unsigned pass,
                        const char *kernel, uint64_t blocks, Error *error) {
    ProgramLaunch launch = {.kernel = kernel,
                            .blame = "correlate",
                            .blocks = blocks,
                            .threads = engine->tiles[pass].threads,
                            .shared = tile_shared(&engine->tiles[pass]),
                            .parameter = params};
    return program_launch(engine->program, launch, engine->stream, error);
}

static bool mixed_run(Engine *engine, PairsParams *params, Error *error) {
    const Tile *first = &engine->tiles[0];
    const Tile *second = &engine->tiles[1];
    uint64_t count = params->span.count;
    if (!second->length)
        return pass_launch(engine, params, 0, "whole", divide_up(count, first->columns), error);
    uint64_t size = first->length * round_up(second->length, first->columns) * COMPLEX_SIZE;
    CLEANUP(scratch_release) Scratch work = {0};
    if (!scratch_acquire(&work, power_of_two_above(count) * size, engine->stream, error))
        return false;
    params->work = work.address;
    return pass_launch(engine, params, 0, "first",
                       count * divide_up(second->length, first->columns), error) &&
           pass_launch(engine, params, 1, "second",
                       count * divide_up(first->length, second->columns), error);
}

/* For `max`, each warp of the last stage fills a cell, or one for each pair if it has several. */
static uint32_t tiles_cells(const Tile tiles[2]) {
    const Tile *last = &tiles[tiles[1].length > 0];
    uint64_t butterflies = last->length / last->radices[last->stages - 1];
    if (last == tiles)
        return (uint32_t)divide_up(butterflies, WARP);
    return (uint32_t)(divide_up(tiles->length, last->columns) *
                      divide_up(butterflies * last->columns, WARP));
}

static uint64_t tile_radices(const Tile *tile) {
    uint64_t packed = 0;
    for (uint32_t i = 0; i < tile->stages; i++)
        packed |= (uint64_t)tile->radices[i] << 8 * i;
    return packed;
}

bool mixed_open(Engine *engine, Error *error) {
    uint32_t n = engine->correlation->pairs.n;
    const Tile *tiles = engine->tiles;
    engine->run = mixed_run;
    engine->span_max = launch_pairs(engine->device, n);
    if (tiles[1].length)
        engine->span_max = min_u64(engine->span_max, batch_pairs(engine->device, n));
    engine->cells_per_pair = tiles_cells(tiles);
    const Macro macros[] = {{"RADICES_1", tile_radices(&tiles[0])},
                            {"RADICES_2", tile_radices(&tiles[1])},
                            {"COLUMNS_1", tiles[0].columns},
                            {"COLUMNS_2", tiles[1].columns},
                            {"PITCH_1", tiles[0].pitch},
                            {"PITCH_2", tiles[1].pitch},
                            {"THREADS_1", tiles[0].threads},
                            {"THREADS_2", tiles[1].threads},
                            {"BLOCKS_1", tiles[0].blocks},
                            {"BLOCKS_2", tiles[1].blocks},
                            {"MEASURE", engine->correlation->measure}};
    return program_acquire(engine_mixed_source, macros, COUNT_OF(macros), engine->stream,
                           &engine->program, error);
}
