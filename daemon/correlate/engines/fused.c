#include "daemon/correlate/engines/fused.h"

#include "daemon/correlate/engines/sources.h"
#include "daemon/correlate/sizes.h"

enum {
    RESIDENT_THREADS = 512, /* on a multiprocessor, at 128 registers each */
    LARGEST_BLOCK_LOG = 9,
};

/* The fastest layouts on Hopper. Dense outputs take the one for records unless they have their
 * own. */
typedef struct {
    Layout records, dense;
} Layouts;

// clang-format off
/* By the base-2 logarithm of n. */
static const Layouts LAYOUTS[] = {
    /* A block holds several transforms. */
    [1]  = {{.points = 1, .threads = 7}},
    [2]  = {{.points = 2, .threads = 7}},
    [3]  = {{.points = 2, .threads = 7}},
    [4]  = {{.points = 2, .threads = 7}},
    [5]  = {{.points = 3, .threads = 7}},
    [6]  = {{.points = 4, .threads = 7}},
    [7]  = {{.points = 4, .threads = 7}},
    [8]  = {{.points = 5, .threads = 7}},
    [9]  = {{.points = 5, .threads = 7}},
    [10] = {{.points = 5, .threads = 6}},
    /* A block holds one transform. */
    [11] = {{.points = 5, .threads = 6}},
    [12] = {{.points = 5, .threads = 7}},
    [13] = {{.points = 5, .threads = 8}},
    [14] = {{.points = 5, .threads = 9}},
    /* Two blocks share one. */
    [15] = {{.points = 5, .threads = 9, .folds = 1}},
    /* A transform takes two passes. */
    [16] = {{.points = 5, .threads = 6, .first_pass = 5}, {.points = 5, .threads = 6, .first_pass = 8}},
    [17] = {{.points = 5, .threads = 7, .first_pass = 5}, {.points = 5, .threads = 7, .first_pass = 9}},
    [18] = {{.points = 5, .threads = 7, .first_pass = 8}, {.points = 5, .threads = 8, .first_pass = 9}},
    [19] = {{.points = 5, .threads = 7, .first_pass = 7}, {.points = 5, .threads = 8, .first_pass = 9}},
    [20] = {{.points = 5, .threads = 7, .first_pass = 8}, {.points = 5, .threads = 8, .first_pass = 10}},
    [21] = {{.points = 5, .threads = 8, .first_pass = 8}, {.points = 5, .threads = 9, .first_pass = 10}},
    [22] = {{.points = 5, .threads = 9, .first_pass = 9}, {.points = 5, .threads = 9, .first_pass = 11}},
};

/* The same for the screen, which needs fewer registers and cannot fold. */
static const Layout SCREEN_LAYOUTS[] = {
    [9]  = {.points = 5, .threads = 7, .blocks = 5},
    [10] = {.points = 5, .threads = 6, .blocks = 10},
    [11] = {.points = 5, .threads = 6, .blocks = 10},
    [12] = {.points = 5, .threads = 7, .blocks = 5},
    [13] = {.points = 5, .threads = 8, .blocks = 3},
    [14] = {.points = 5, .threads = 9},
    [15] = {.points = 5, .threads = 5, .first_pass = 5},
    [16] = {.points = 5, .threads = 6, .first_pass = 5},
    [17] = {.points = 5, .threads = 7, .first_pass = 5},
    [18] = {.points = 5, .threads = 7, .first_pass = 8},
    [19] = {.points = 5, .threads = 7, .first_pass = 7},
    [20] = {.points = 5, .threads = 7, .first_pass = 8},
    [21] = {.points = 5, .threads = 8, .first_pass = 8},
    [22] = {.points = 5, .threads = 8, .first_pass = 9},
};
// clang-format on

static uint64_t layout_tile(Layout layout) {
    return (uint64_t)1 << (layout.points + layout.threads);
}

/* A block's shared bytes: its tile, gaps against bank conflicts, and more between the columns. */
static uint32_t layout_shared(Layout layout, uint32_t n) {
    uint64_t points = layout_tile(layout) + (1U << layout.threads);
    if (layout.first_pass)
        points += layout_tile(layout) / (n >> layout.first_pass) * WARP;
    return (uint32_t)points * COMPLEX_SIZE;
}

static bool layout_fits(const Device *gpu, Layout layout, uint32_t n) {
    return layout_shared(layout, n) < (uint32_t)gpu->shared_max;
}

/* Devices with less shared memory than an H100 get smaller tiles. */
static Layout layout_for(const Device *gpu, uint32_t n, bool dense) {
    const Layouts *choices = &LAYOUTS[__builtin_ctz(n)];
    Layout layout = dense && choices->dense.points ? choices->dense : choices->records;
    if (!layout_fits(gpu, layout, n) && layout.threads == LARGEST_BLOCK_LOG) {
        layout.threads--;
        layout.folds += !layout.first_pass;
    }
    return layout;
}

bool fused_serves(const Device *gpu, uint32_t n, bool dense) {
    return n > 1 && !(n & (n - 1)) && (size_t)__builtin_ctz(n) < COUNT_OF(LAYOUTS) &&
           layout_fits(gpu, layout_for(gpu, n, dense), n);
}

bool fused_fits_a_block(const Device *gpu, uint32_t n) {
    Layout layout = layout_for(gpu, n, false);
    return !layout.folds && !layout.first_pass;
}

bool fused_screens(const Device *gpu, uint32_t n) {
    return fused_serves(gpu, n, false) && SCREEN_LAYOUTS[__builtin_ctz(n)].points &&
           layout_fits(gpu, SCREEN_LAYOUTS[__builtin_ctz(n)], n);
}

static uint32_t layout_blocks(Layout layout) {
    return layout.blocks ? layout.blocks : RESIDENT_THREADS >> layout.threads;
}

static uint64_t layout_resident(const Device *gpu, Layout layout) {
    return (uint64_t)gpu->multiprocessors * layout_blocks(layout);
}

uint32_t fused_cells(const Fused *fused) {
    return (uint32_t)items_within(fused->n >> fused->layout.points, WARP);
}

bool fused_launch(const Fused *fused, PairsParams *params, Stream *stream, Error *error) {
    uint32_t n = fused->n;
    Layout layout = fused->layout;
    ProgramLaunch launch = {.kernel = "fused",
                            .blame = "correlate",
                            .blocks =
                                divide_up((uint64_t)params->span.count * n, layout_tile(layout)),
                            .threads = 1U << layout.threads,
                            .shared = layout_shared(layout, n),
                            .parameter = params};
    if (layout.first_pass) {
        /* These blocks stay to the end, so beside other clients some room is left for theirs. */
        uint64_t resident = layout_resident(stream_device(stream), layout);
        if (task_has_company(stream_task(stream)))
            resident -= min_u64(layout_blocks(layout), resident - 1);
        launch.blocks = min_u64(launch.blocks, resident);
        params->chains = (u32)min_u64(fused->chains, params->span.count);
        params->work = fused->work.address;
        params->counters = params->work + fused->chains * n * COMPLEX_SIZE;
        size_t size = (params->chains + 1) * sizeof(u32[CHAIN_WORDS]);
        if (!stream_fill(stream, params->counters, size, (Str){"", 1}, error))
            return false;
    }
    return program_launch(fused->program, launch, stream, error);
}

static bool fused_compile(Fused *fused, FusedSpec spec, Stream *stream, Error *error) {
    Layout layout = fused->layout;
    const Macro macros[] = {{"LOG_N", (uint64_t)__builtin_ctz(spec.n)},
                            {"LOG_POINTS", layout.points},
                            {"LOG_THREADS", layout.threads},
                            {"LOG_FOLDS", layout.folds},
                            {"LOG_N1", layout.first_pass},
                            {"BLOCKS", layout_blocks(layout)},
                            {"MODE", spec.mode},
                            {"MEASURE", spec.measure},
                            {"LISTED", spec.listed},
                            {"LIVE_POINTS", spec.live_points},
                            {"SHARED", spec.shared},

                            {"QUARTERS", divide_up(4 * (uint64_t)spec.samples, spec.n)}};
    const char *source = layout.first_pass ? engine_two_pass_source : engine_one_pass_source;
    if (spec.live_points)
        source = layout.first_pass ? engine_two_pass_screen_source : engine_one_pass_screen_source;
    return program_acquire(source, macros, COUNT_OF(macros), stream, &fused->program, error);
}

bool fused_open(Fused *fused, FusedSpec spec, uint64_t pairs, Stream *stream, Error *error) {
    uint32_t n = spec.n;
    const Device *gpu = stream_device(stream);
    Layout layout =
        spec.live_points ? SCREEN_LAYOUTS[__builtin_ctz(n)] : layout_for(gpu, n, spec.dense);
    *fused = (Fused){n, layout, !spec.listed && n >= ACROSS_LENGTH_MIN};
    if (!fused_compile(fused, spec, stream, error))
        return false;
    if (!layout.first_pass)
        return true;
    /* A chain is a sequence of pairs that share one intermediate. These give every block a task. */
    uint64_t chains = items_within(layout_resident(gpu, layout) * layout_tile(layout), n);
    /* One more shortens the waits, unless dense rows or the twins' rows crowd the cache. */
    chains += !spec.dense && !spec.live_points &&
              (chains + 1) * n * COMPLEX_SIZE <= (uint64_t)gpu->l2_size * 9 / 20;
    fused->chains = min_u64(chains, pairs);
    uint64_t size = fused->chains * n * COMPLEX_SIZE + (chains + 1) * sizeof(u32[CHAIN_WORDS]);
    return scratch_acquire(&fused->work, size, stream, error);
}

void fused_close(Fused *fused, Stream *stream) {
    scratch_release(&fused->work);
    program_release(fused->program, stream);
}
