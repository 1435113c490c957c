/*
 * The signal's blocks are transformed once, and each lag gets a factor that normalises it or marks
 * a gap. Then groups of templates fill the stack, one row each: by the fused kernel of
 * kernels/series_fused.cu, or channel by channel through the engines' dense output. Lags that
 * float32 transforms cannot resolve are added last, by their definition.
 */
#include "daemon/correlate/operations/stack.h"

#include "daemon/correlate/operations/sources.h"
#include "daemon/correlate/sizes.h"
#include "daemon/correlate/transform.h"

enum {
    FUSED_SHORT = 1 << 12, /* the fused stack's two block lengths */
    FUSED_LONG = 1 << 13,
    FUSED_LOG_POINTS = 5,
    FUSED_THREADS = 384, /* on a multiprocessor, at 168 registers each */
    GROUP_SHARE = 64,    /* a group's rows take at most this part of the device's memory */
    PADDED_SAMPLES = 1 << 25,
    CPU_SHARE = 256,
    COMPANY_SHARE = 16,
};

/* What one launch takes on: points of the fused stack's transforms, and terms of the repair's sums.
 */
#define LAUNCH_POINTS (2 * GIB)
#define LAUNCH_TERMS (8 * GIB)

typedef struct {
    const Lineup *lineup;
    SeriesParams params;
    Stream *stream;
    bool complex;
    Scratch signal, group;
    Program *fused;
    /* For each tile of HELPER_THREADS samples of the window, the channels that may need repair. */
    uint32_t *repairs;
} Stack;

static void stack_close(Stack *stack) {
    scratch_release(&stack->signal);
    scratch_release(&stack->group);
    program_release(stack->fused, stack->stream);
    free(stack->repairs);
}

/* Launches are shorter on the CPU device, and while other clients want their turn. */
static uint64_t launch_share(const Stack *stack, uint64_t work) {
    if (stream_device(stack->stream)->cpu)
        return work / CPU_SHARE;
    return task_has_company(stream_task(stack->stream)) ? work / COMPANY_SHARE : work;
}

static uint32_t fused_shared(uint32_t n) {
    return (n + (n >> FUSED_LOG_POINTS)) * COMPLEX_SIZE;
}

uint32_t stack_fused_length(const OverlapSave *overlap, uint64_t spread, Path path,
                            const Device *gpu) {
    if (!overlap->normalize || overlap_is_complex(overlap) || path == PATH_CUFFT ||
        (gpu->cpu && path != PATH_FUSED))
        return 0;
    uint64_t wasted = overlap->templates.length + spread;
    if (wasted > FUSED_LONG * 3 / 4)
        return 0;
    uint32_t n = wasted <= FUSED_SHORT * 3 / 8 ? FUSED_SHORT : FUSED_LONG;
    return fused_shared(n) <= (uint32_t)gpu->shared_max ? n : 0;
}

static bool stack_launch(const Stack *stack, const char *kernel, uint64_t threads, Error *error) {
    return task_check(stream_task(stack->stream), now_ns(), error) &&
           program_run(stack->lineup->source, kernel, threads, &stack->params, stack->stream,
                       error);
}

static uint64_t stack_sample_size(const Stack *stack) {
    return stack->complex ? COMPLEX_SIZE : sizeof(float);
}

/* A block's spectrum, in bytes. The fused stack keeps half of it. */
static uint64_t spectrum_size(const SeriesParams *params) {
    return (uint64_t)(params->fused ? params->n / 2 + 1 : params->n) * COMPLEX_SIZE;
}

static bool channels_transform(Stack *stack, Error *error) {
    SeriesParams *params = &stack->params;
    uint64_t channels = params->signal.count;
    uint64_t samples = (uint64_t)params->blocks * params->n;
    uint64_t step = divide_up(channels, divide_up(channels, items_within(PADDED_SAMPLES, samples)));
    CLEANUP(scratch_release) Scratch real = {0};
    if (params->fused &&
        !scratch_acquire(&real, step * samples * sizeof(float), stack->stream, error))
        return false;
    for (uint64_t first = 0; first < channels; first += step) {
        CUdeviceptr spectra =
            params->signal_spectra + first * params->blocks * spectrum_size(params);
        params->first = (u32)first;
        params->padded = params->fused ? real.address : spectra;
        Transform transform = {.shape = {1, {params->n}, params->fused ? FFT_R2C : FFT_C2C},
                               .batch = min_u64(step, channels - first) * params->blocks,
                               .input = {params->padded},
                               .output = {spectra}};
        if (!stack_launch(stack, "series_blocks", transform.batch * HELPER_THREADS, error) ||
            !transform_run(&transform, stack->stream, error))
            return false;
    }
    return true;
}

static bool signal_prepare(Stack *stack, Error *error) {
    SeriesParams *params = &stack->params;
    uint64_t blocks = (uint64_t)params->signal.count * params->blocks;
    /* The fused stack reads past the last factors, for points that it then drops. */
    uint64_t factors_size = (blocks + 1) * params->n * sizeof(float);
    uint64_t spectra_size = blocks * spectrum_size(params);
    if (!scratch_acquire(&stack->signal, factors_size + spectra_size + blocks * sizeof(u32),
                         stack->stream, error))
        return false;
    params->factors = stack->signal.address;
    params->signal_spectra = params->factors + factors_size;
    params->marked = params->signal_spectra + spectra_size;
    return stream_fill(stack->stream, params->marked, blocks * sizeof(u32), (Str){"", 1}, error) &&
           stack_launch(stack, "series_traces", (uint64_t)params->templates.count * HELPER_THREADS,
                        error) &&
           channels_transform(stack, error);
}

static bool repairs_find(Stack *stack, Error *error) {
    const SeriesParams *params = &stack->params;
    uint64_t blocks = (uint64_t)params->signal.count * params->blocks;
    CLEANUP(pointer_free) uint32_t *marked = malloc(blocks * sizeof *marked);
    stack->repairs = calloc(divide_up(params->window, HELPER_THREADS), sizeof *stack->repairs);
    if (!marked || !stack->repairs)
        return fail_memory(error);
    if (!stream_download(stack->stream, marked, params->marked, blocks * sizeof *marked, error))
        return false;
    for (uint64_t i = 0; i < blocks; i++) {
        if (!marked[i])
            continue;
        /* The fused stack takes all of a block's samples from the channel's block of that number.
         */
        Delays delays = params->fused ? (Delays){0} : stack->lineup->delays[i / params->blocks];
        int64_t lag = (int64_t)(i % params->blocks * params->hop);
        int64_t from = lag > delays.most ? lag - delays.most : 0;
        int64_t to = lag + params->hop - delays.least;
        for (int64_t j = from - from % HELPER_THREADS; j < to && j < params->window;
             j += HELPER_THREADS)
            stack->repairs[j / HELPER_THREADS]++;
    }
    return true;
}

static bool group_repair(Stack *stack, Error *error) {
    SeriesParams *params = &stack->params;
    uint64_t tiles = stack->repairs ? divide_up(params->window, HELPER_THREADS) : 0;
    uint64_t threads = (uint64_t)params->count * HELPER_THREADS;
    uint64_t most =
        items_within(launch_share(stack, LAUNCH_TERMS), threads * params->templates.length);
    for (uint64_t first = 0, end = 0; first < tiles; first = max_u64(end, first + 1)) {
        uint64_t work = 0;
        for (end = first; end < tiles && stack->repairs[end] && work < most; end++)
            work += stack->repairs[end];
        params->first_tile = (u32)first;
        if (work && !stack_launch(stack, "series_repair", (end - first) * threads, error))
            return false;
    }
    return true;
}

static bool fused_compile(Stack *stack, Error *error) {
    uint32_t n = stack->params.n;
    uint32_t threads = n >> FUSED_LOG_POINTS;
    const Macro macros[] = {{"LOG_N", (uint64_t)__builtin_ctz(n)},
                            {"LOG_POINTS", FUSED_LOG_POINTS},
                            {"LOG_THREADS", (uint64_t)__builtin_ctz(threads)},
                            {"LOG_FOLDS", 0},
                            {"BLOCKS", FUSED_THREADS / threads},
                            {"LIVE_POINTS", round_up(divide_up(stack->params.hop, threads), 2)}};
    task_count(stream_task(stack->stream), COUNTER_FUSED_CORRELATES);
    return program_acquire(fused_stack_source, macros, COUNT_OF(macros), stack->stream,
                           &stack->fused, error);
}

static bool group_fuse(Stack *stack, Error *error) {
    SeriesParams *params = &stack->params;
    uint64_t pairs = divide_up(params->count, 2);
    uint64_t rows = pairs * params->signal.count;
    uint32_t threads = params->n >> FUSED_LOG_POINTS;
    ProgramLaunch interleave = {.kernel = "interleave",
                                .blame = "correlate",
                                .blocks = rows * params->n / (2 * threads),
                                .threads = threads,
                                .parameter = params};
    if (!stack_launch(stack, "series_templates_paired", rows * params->n, error) ||
        !transform_rows(params->padded, params->n, rows, stack->stream, error) ||
        !program_launch(stack->fused, interleave, stack->stream, error))
        return false;
    uint64_t tiles = divide_up(params->blocks, TILE_BLOCKS);
    uint64_t step =
        items_within(launch_share(stack, LAUNCH_POINTS), rows * params->n * TILE_BLOCKS);
    step = divide_up(tiles, divide_up(tiles, step));
    for (uint64_t first = 0; first < tiles; first += step) {
        params->first_tile = (u32)first;
        ProgramLaunch launch = {.kernel = "stack",
                                .blame = "correlate",
                                .blocks = min_u64(step, tiles - first) * pairs * TILE_BLOCKS,
                                .threads = threads,
                                .shared = fused_shared(params->n),
                                .parameter = params};
        if (!task_step(stream_task(stack->stream), params->first * tiles + first * params->count,
                       stack->lineup->pairs.templates.count * tiles, error) ||
            !program_launch(stack->fused, launch, stack->stream, error))
            return false;
    }
    return true;
}

static bool group_add(Stack *stack, const Correlation *correlation, Error *error) {
    SeriesParams *params = &stack->params;
    uint32_t n = params->n;
    Correlation dense = *correlation;
    dense.output = stack->complex ? OUTPUT_COMPLEX : OUTPUT_REAL;
    dense.out_stride = (uint64_t)params->blocks * params->hop;
    dense.pairs = (Pairs){.templates = {0, n, params->templates.count, n},
                          .segments = {params->signal_spectra, n, params->blocks, n},
                          .kmax = {.value = n},
                          .scale = each_float(1),
                          .n = n,
                          .hop = params->hop,
                          .row_length = (u32)dense.out_stride};
    CLEANUP(peaks_free) Peaks none = {0};
    for (params->channel = 0; params->channel < params->signal.count; params->channel++) {
        /* Rows count on through all groups and channels, so that the engines show true progress. */
        uint64_t row = params->first * params->signal.count + params->channel * params->count;
        dense.pairs.templates.data = params->padded - row * n * COMPLEX_SIZE;
        dense.out = params->z - row * dense.out_stride * stack_sample_size(stack);
        if (!lineup_templates(stack->lineup, params, stack->stream, error) ||
            !correlate_rows(&dense, row, params->count, &none, stack->stream, error) ||
            !stack_launch(stack, "series_add",
                          params->count * round_up(params->window, HELPER_THREADS), error))
            return false;
        dense.pairs.segments.data += params->blocks * spectrum_size(params);
    }
    return true;
}

/* Lays out the scratch memory of a group of templates, and gives their number. */
static bool group_open(Stack *stack, uint64_t *group, Error *error) {
    SeriesParams *params = &stack->params;
    uint64_t total = stack->lineup->pairs.templates.count;
    params->stack_stride = round_up(params->window, WARP);
    uint64_t row_size = params->stack_stride * stack_sample_size(stack);
    uint64_t spectra_size = (uint64_t)params->n * COMPLEX_SIZE;
    uint64_t z_size = (uint64_t)params->blocks * params->hop * stack_sample_size(stack);
    if (params->fused) {
        spectra_size = spectra_size / 2 * params->signal.count;
        z_size = 0;
    }
    uint64_t most = items_within(stream_device(stack->stream)->memory / GROUP_SHARE,
                                 row_size + spectra_size + z_size);
    *group = round_up(divide_up(total, divide_up(total, most)), params->fused ? 2 : 1);
    if (!scratch_acquire(&stack->group, *group * (row_size + spectra_size + z_size), stack->stream,
                         error))
        return false;
    params->template_spectra = params->padded = stack->group.address;
    params->stack = params->padded + *group * spectra_size;
    params->z = params->stack + *group * row_size;
    return true;
}

bool stack_run(const Lineup *lineup, const Correlation *correlation, Peaks *peaks, Stream *stream,
               Error *error) {
    CLEANUP(stack_close)
    Stack stack = {lineup, lineup->params, stream, lineup->source == complex_series_source};
    SeriesParams *params = &stack.params;
    uint64_t group = 0;
    if ((params->fused && !fused_compile(&stack, error)) || !signal_prepare(&stack, error) ||
        (params->normalize && !repairs_find(&stack, error)) || !group_open(&stack, &group, error))
        return false;
    Correlation reduction = *correlation;
    reduction.path = PATH_AUTO;
    reduction.pairs = lineup->pairs;
    reduction.pairs.segments.count = 1;
    reduction.pairs.n = reduction.pairs.stop.value = params->window;
    uint32_t total = lineup->pairs.templates.count;
    for (params->first = 0; params->first < total; params->first += params->count) {
        params->count = (u32)min_u64(group, total - params->first);
        /* The engines count rows from the request's first. */
        uint64_t before = params->first * params->stack_stride * stack_sample_size(&stack);
        reduction.series = (Series){params->stack - before, params->stack_stride, !stack.complex};
        if (!(params->fused ? group_fuse(&stack, error) : group_add(&stack, correlation, error)) ||
            !group_repair(&stack, error) ||
            !correlate_rows(&reduction, params->first, params->count, peaks, stream, error))
            return false;
    }
    return true;
}
