/* The fused path: which kernel serves each power of two, and how it is launched. */
#include <stdio.h>

#include "daemon/correlate/engine.h"
#include "daemon/correlate/sizes.h"
#include "daemon/correlate/sources.h"

enum {
    LAUNCH_SAMPLES = 1 << 28, /* a millisecond or two, after which other clients get a turn */
    CPU_LAUNCH_SAMPLES = 1 << 22,
    LAUNCH_PAIRS = 1 << 24,
    RESIDENT_THREADS = 512, /* on a multiprocessor, at 128 registers each */
    WARP = 32,
};

/* Base-2 logarithms, as the kernels name them. Only the two-pass kernel has `n1`. */
typedef struct {
    uint8_t points, threads, folds, n1;
} Layout;

/* By the logarithm of n; each was the fastest of those tried on an H100. */
static const Layout LAYOUTS[] = {
    [1] = {1, 7},         [2] = {2, 7},         [3] = {2, 7},        [4] = {2, 7},
    [5] = {3, 7},         [6] = {4, 7},         [7] = {4, 7},        [8] = {5, 7},
    [9] = {5, 7},         [10] = {5, 6},        [11] = {5, 6},       [12] = {5, 7},
    [13] = {5, 8},        [14] = {5, 9},        [15] = {5, 9, 1},    [16] = {5, 6, 0, 8},
    [17] = {5, 7, 0, 8},  [18] = {5, 8, 0, 9},  [19] = {5, 8, 0, 9}, [20] = {5, 8, 0, 10},
    [21] = {5, 9, 0, 10}, [22] = {5, 9, 0, 10},
};

static uint64_t layout_tile(Layout layout) {
    return (uint64_t)1 << (layout.points + layout.threads);
}

/* A tile with its gaps, and room to stagger the columns of pass two. */
static uint32_t layout_shared(Layout layout, uint32_t n) {
    uint64_t points = layout_tile(layout) + (1U << layout.threads);
    if (layout.n1)
        points += layout_tile(layout) / (n >> layout.n1) * WARP;
    return (uint32_t)points * COMPLEX_SIZE;
}

/* Devices with less shared memory than an H100 get smaller tiles. */
static Layout layout_for(uint32_t n) {
    Layout layout = LAYOUTS[__builtin_ctz(n)];
    while (layout_shared(layout, n) >= (uint32_t)device.shared_max && layout.threads > 7) {
        layout.threads--;
        layout.folds += !layout.n1;
    }
    return layout;
}

bool fused_serves(uint32_t n) {
    return n > 1 && !(n & (n - 1)) && (size_t)__builtin_ctz(n) < COUNT_OF(LAYOUTS) &&
           layout_shared(layout_for(n), n) < (uint32_t)device.shared_max;
}

static uint64_t layout_resident(Layout layout) {
    return (uint64_t)device.multiprocessors * (RESIDENT_THREADS >> layout.threads);
}

static bool fused_run(Engine *engine, Job *job, Error *error) {
    uint32_t n = job->pairs.n;
    Layout layout = layout_for(n);
    Launch launch = {.kernel = "fused",
                     .blame = "correlate",
                     .blocks = divide_up((uint64_t)job->span.count * n, layout_tile(layout)),
                     .threads = 1U << layout.threads,
                     .shared = layout_shared(layout, n),
                     .parameter = job};
    if (layout.n1) {
        launch.blocks = min_u64(launch.blocks, layout_resident(layout));
        job->chains = (u32)min_u64(engine->work_rows, job->span.count);
        job->work = engine->work.address;
        job->counters = job->work + engine->work_rows * n * COMPLEX_SIZE;
        size_t size = (job->chains + 1) * sizeof(u32[CHAIN_WORDS]);
        if (!stream_fill(engine->stream, job->counters, size, (Str){"", 1}, error))
            return false;
    }
    return program_launch(engine->program, launch, engine->stream, error);
}

static bool fused_compile(Engine *engine, uint32_t n, Layout layout, Error *error) {
    const struct {
        const char *name;
        int value;
    } macros[] = {{"LOG_N", __builtin_ctz(n)},
                  {"LOG_POINTS", layout.points},
                  {"LOG_THREADS", layout.threads},
                  {"LOG_FOLDS", layout.folds},
                  {"LOG_N1", layout.n1},
                  {"BLOCKS", RESIDENT_THREADS >> layout.threads},
                  {"HMODE", 1},
                  {"LOOP", 0},
                  {"SYNC", 1},
                  {"EARLY", 0},
                  {"SIGNALLER", 0},
                  {"FAST", 1}};
    char texts[COUNT_OF(macros)][32];
    const char *options[COUNT_OF(macros) + 2] = {"-w"};
    for (size_t i = 0; i < COUNT_OF(macros); i++) {
        snprintf(texts[i], sizeof texts[i], "-D%s=%d", macros[i].name, macros[i].value);
        options[i + 1] = texts[i];
    }
    return program_acquire((Str){(const char *)&n, sizeof n},
                           layout.n1 ? two_pass_source : one_pass_source, options, engine->stream,
                           &engine->program, error);
}

bool fused_open(Engine *engine, uint64_t pairs, Error *error) {
    uint32_t n = engine->correlation->pairs.n;
    Layout layout = layout_for(n);
    engine->run = fused_run;
    engine->span_max =
        min_u64((device.cpu ? CPU_LAUNCH_SAMPLES : LAUNCH_SAMPLES) / n, LAUNCH_PAIRS);
    engine->cells_per_pair = (uint32_t)items_within(n >> layout.points, WARP);
    if (!fused_compile(engine, n, layout, error))
        return false;
    if (!layout.n1)
        return true;
    /* As many chains as give every resident block a task. More would push them out of the cache. */
    uint64_t chains = items_within(layout_resident(layout) * layout_tile(layout), n);
    engine->work_rows = min_u64(chains, pairs);
    uint64_t size = engine->work_rows * n * COMPLEX_SIZE + (chains + 1) * sizeof(u32[CHAIN_WORDS]);
    return scratch_acquire(&engine->work, size, engine->stream, error);
}
