#include "daemon/correlate/engines/fused.h"

#include "daemon/correlate/engines/sources.h"
#include "daemon/correlate/sizes.h"

enum {
    RESIDENT_THREADS = 512, /* on a multiprocessor, at 128 registers each */
    LARGEST_BLOCK_LOG = 9,
};

// clang-format off
/* By the logarithm of n, as timed on an H100: for records, and for dense outputs if that differs. */
static const Layout LAYOUTS[][2] = {
    [1] = {{1, 7}}, {{2, 7}}, {{2, 7}}, {{2, 7}}, {{3, 7}}, {{4, 7}}, {{4, 7}}, {{5, 7}}, {{5, 7}},
    [10] = {{5, 6}}, {{5, 6}}, {{5, 7}}, {{5, 8}}, {{5, 9}},
    [15] = {{5, 9, 1}},
    [16] = {{5, 6, 0, 5}, {5, 6, 0, 8}},
    [17] = {{5, 7, 0, 5}, {5, 7, 0, 9}},
    [18] = {{5, 8, 0, 5}, {5, 8, 0, 9}},
    [19] = {{5, 8, 0, 9}},
    [20] = {{5, 8, 0, 8}, {5, 8, 0, 10}},
    [21] = {{5, 8, 0, 8}, {5, 9, 0, 10}},
    [22] = {{5, 9, 0, 9}, {5, 9, 0, 11}},
};
// clang-format on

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

static bool layout_fits(Layout layout, uint32_t n) {
    return layout_shared(layout, n) < (uint32_t)device.shared_max;
}

/* Devices with less shared memory than an H100 get smaller tiles. */
static Layout layout_for(uint32_t n, bool dense) {
    const Layout *choices = LAYOUTS[__builtin_ctz(n)];
    Layout layout = choices[dense && choices[1].points];
    if (!layout_fits(layout, n) && layout.threads == LARGEST_BLOCK_LOG) {
        layout.threads--;
        layout.folds += !layout.n1;
    }
    return layout;
}

bool fused_serves(uint32_t n, bool dense) {
    return n > 1 && !(n & (n - 1)) && (size_t)__builtin_ctz(n) < COUNT_OF(LAYOUTS) &&
           layout_fits(layout_for(n, dense), n);
}

bool fused_fits_a_block(uint32_t n) {
    Layout layout = layout_for(n, false);
    return !layout.folds && !layout.n1;
}

static uint64_t layout_resident(Layout layout) {
    return (uint64_t)device.multiprocessors * (RESIDENT_THREADS >> layout.threads);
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
    if (layout.n1) {
        launch.blocks = min_u64(launch.blocks, layout_resident(layout));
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
                            {"LOG_N1", layout.n1},
                            {"BLOCKS", RESIDENT_THREADS >> layout.threads},
                            {"MODE", spec.mode},
                            {"QUARTERS", divide_up(4 * (uint64_t)spec.samples, spec.n)}};
    return program_acquire(layout.n1 ? engine_two_pass_source : engine_one_pass_source, macros,
                           COUNT_OF(macros), stream, &fused->program, error);
}

bool fused_open(Fused *fused, FusedSpec spec, uint64_t pairs, Stream *stream, Error *error) {
    uint32_t n = spec.n;
    Layout layout = layout_for(n, spec.dense);
    *fused = (Fused){n, layout};
    if (!fused_compile(fused, spec, stream, error))
        return false;
    if (!layout.n1)
        return true;
    /* As many chains as give every resident block a task. They must stay in the cache. */
    uint64_t chains = items_within(layout_resident(layout) * layout_tile(layout), n);
    /* One more shortens the waits, unless dense rows pass through the cache as well. */
    chains += !spec.dense && (chains + 1) * n * COMPLEX_SIZE <= (uint64_t)device.l2_size / 2;
    fused->chains = min_u64(chains, pairs);
    uint64_t size = fused->chains * n * COMPLEX_SIZE + (chains + 1) * sizeof(u32[CHAIN_WORDS]);
    return scratch_acquire(&fused->work, size, stream, error);
}

void fused_close(Fused *fused, Stream *stream) {
    scratch_release(&fused->work);
    program_release(fused->program, stream);
}
