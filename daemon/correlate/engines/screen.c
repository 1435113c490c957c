/*
 * `peaks` needs full precision at very few samples. The screen finds those cheaply, and float32
 * then decides about them, so every record comes from float32 arithmetic.
 *
 * The screen transforms two pairs at once in half precision, each scaled so that its threshold is
 * SCREEN_HEIGHT. A sample within MARGIN of the threshold is a hit. Rounding errors grow with the
 * loudest sample, so the margin is trusted only while none is far above the threshold. A pair with
 * a louder sample, an overflow or many hits is transformed again by the float32 kernel. So is any
 * short pair with a hit, while for a long one direct sums give the value of each hit.
 *
 * A narrow band of B bins is screened on a grid of only M points. By Bernstein's inequality, |z|
 * between two grid points exceeds the larger of them by at most (πB/M)² / 8 of the largest |z|, and
 * the margin widens by that much.
 */
#include <math.h>

#include "daemon/correlate/engines/engine.h"
#include "daemon/correlate/engines/sources.h"
#include "daemon/correlate/range.h"
#include "daemon/correlate/sizes.h"

/* Shares of the threshold. The margin is 32 times half precision's largest rounding error. */
static const double MARGIN = 1.0 / 64;
static const double LOUDEST = 2, LOUDEST_ON_GRID = 1.3;

/* What each part costs, as a share of the float32 kernel's time for one pair. */
static const double SCREEN_COST = 0.62;
static const double READ_COST = 0.5, SAMPLE_COST = 0.045; /* in direct sums over all n bins */

enum {
    GRID_MIN = 1 << 9,
    LOG_STEP_MAX = 4,
    SUMS_LENGTH_MIN = 1 << 17, /* below it, hits are so rare that their pairs are simply redone */
    HITS_MAX = 32,
    SUMS_BYTES_MAX = 64 << 20,
    WORTH_SAMPLES = 1 << 27, /* in a request that gains more than its waits for the counts cost */
    CHUNK_POINTS = 1 << 30,
    CHUNK_PAIRS = 1 << 19,
    /* A trial chunk shows whether the screen pays. If not, this many times its pairs go without. */
    TRIAL_SHARE = 64,
    TRIAL_SAMPLES_MAX = 1 << 24,
    MANY_SEGMENTS = 16,
};

/* Quarter-filled, half-filled or full, with a little to spare: the kernel has a variant for each.
 */
static uint32_t live_points(uint64_t bins, uint32_t grid) {
    uint64_t points = divide_up(bins * FUSED_POINTS, grid);
    if (points <= FUSED_POINTS / 4 + 1)
        return FUSED_POINTS / 4 + 1;
    return points <= FUSED_POINTS / 2 + 1 ? FUSED_POINTS / 2 + 1 : FUSED_POINTS;
}

static bool grid_serves(const Device *gpu, uint32_t grid) {
    return grid >= GRID_MIN && fused_screens(gpu, grid);
}

/* The coarsest grid of which these bins fill about a quarter at most. */
static uint32_t log_step_for(const Device *gpu, uint32_t n, uint32_t bins) {
    uint32_t log_step = LOG_STEP_MAX;
    while (log_step && !(grid_serves(gpu, n >> log_step) &&
                         live_points(bins, n >> log_step) == FUSED_POINTS / 4 + 1))
        log_step--;
    return log_step;
}

static bool bands_find(const Engine *engine, Bands *bands, Error *error) {
    const Pairs *pairs = &engine->correlation->pairs;
    if (!pairs->kmin.values && !pairs->kmax.values) {
        uint32_t to = (uint32_t)min_u64(pairs->kmax.value, pairs_stored_bins(pairs));
        uint32_t from = (uint32_t)min_u64(pairs->kmin.value, to);
        *bands = (Bands){~from, to, to - from};
        return true;
    }
    CLEANUP(scratch_release) Scratch found = {0};
    if (!scratch_acquire(&found, sizeof *bands, engine->stream, error))
        return false;
    PairsParams params = {.pairs = *pairs, .screen.bands = found.address};
    return stream_fill(engine->stream, found.address, sizeof *bands, (Str){"", 1}, error) &&
           program_run(engine_confirm_source, "screen_bands", pairs->templates.count, &params,
                       engine->stream, error) &&
           stream_download(engine->stream, bands, found.address, sizeof *bands, error);
}

/* Twins share a template unless an odd segment would often be left without a twin. */
static SharedRow shared_choose(const Pairs *pairs) {
    uint32_t segments = pairs->segments.count;
    if (pairs->zip)
        return SHARED_NONE;
    return segments % 2 == 0 || segments > MANY_SEGMENTS || pairs->templates.count == 1
               ? SHARED_TEMPLATE
               : SHARED_SEGMENT;
}

/* Chooses the grid and how the bands lie on it, and returns how many of its bins they reach. */
static uint32_t screen_place(Screen *screen, const Device *gpu, const Pairs *pairs, Bands bands) {
    uint32_t from = (uint32_t)min_u64(~bands.from_complement, bands.to);
    screen->log_step = log_step_for(gpu, pairs->n, bands.widest);
    screen->shared = shared_choose(pairs);
    if (!screen->log_step)
        return bands.to;
    screen->first_bin = from;
    screen->own_bins = log_step_for(gpu, pairs->n, bands.to - from) < screen->log_step;
    if (screen->own_bins && screen->shared == SHARED_SEGMENT)
        screen->shared = SHARED_NONE;
    return screen->own_bins ? bands.widest : bands.to - from;
}

static void screen_bounds_set(Screen *screen, uint32_t grid, uint32_t bins) {
    double between = screen->log_step ? pow(M_PI * bins / grid, 2) / 8 : 0;
    double loudest = between > MARGIN / 2 ? LOUDEST_ON_GRID : LOUDEST;
    screen->hit_power = (float)pow(SCREEN_HEIGHT * (1 - MARGIN - between * loudest), 2);
    screen->loud_power = (float)pow(SCREEN_HEIGHT * (loudest * (1 - between) - MARGIN), 2);
}

/* Cuts the span down to some segments of one template, or to whole templates. */
static void chunk_shape(PairsParams *params, uint64_t most) {
    Span *span = &params->span;
    Screen *screen = &params->screen;
    uint32_t segments = params->pairs.zip ? 1 : params->pairs.segments.count;
    uint32_t first = params->pairs.zip ? 0 : span->first_segment;
    uint64_t count =
        min_u64(span->count, max_u64(most, min_u64(2 * (uint64_t)segments, 2ULL * MANY_SEGMENTS)));
    screen->segments = (u32)min_u64(count, segments - first);
    screen->templates = screen->segments == segments ? (u32)(count / segments) : 1;
    span->count = screen->templates * screen->segments;
}

static uint32_t chunk_transforms(const Screen *screen) {
    if (screen->shared == SHARED_TEMPLATE)
        return screen->templates * ((screen->segments + 1) / 2);
    return (screen->templates + 1) / 2 * screen->segments;
}

/* Lays out [twins][hits][hit counts][marked][redo][counts]. */
static bool lists_acquire(Scratch *lists, Screen *screen, Stream *stream, Error *error) {
    uint64_t pairs = power_of_two_above((uint64_t)screen->templates * screen->segments);
    uint64_t twins = power_of_two_above(chunk_transforms(screen)) * sizeof(Twins);
    uint64_t hits = pairs * screen->most_hits * sizeof(Hit);
    if (!scratch_acquire(lists, twins + hits + 3 * pairs * sizeof(u32) + sizeof(ScreenCounts),
                         stream, error))
        return false;
    screen->twins = lists->address;
    screen->hits = screen->twins + twins;
    screen->hit_counts = screen->hits + hits;
    screen->marked = screen->hit_counts + pairs * sizeof(u32);
    screen->redo = screen->marked + pairs * sizeof(u32);
    screen->counts = screen->redo + pairs * sizeof(u32);
    return true;
}

static bool screen_queue(const Engine *engine, PairsParams params, Error *error) {
    const Fused *twins = &engine->fused[1];
    uint32_t transforms = params.span.count = chunk_transforms(&params.screen);
    if (!program_run(engine_confirm_source, "screen_twins", transforms, &params, engine->stream,
                     error))
        return false;
    for (uint32_t done = 0; done < transforms; done += params.span.count) {
        uint64_t most = launch_share(engine, launch_pairs(engine->device, twins->n));
        params.span.count = (u32)min_u64(transforms - done, most);
        if (!fused_launch(twins, &params, engine->stream, error))
            return false;
        params.screen.twins += params.span.count * sizeof(Twins);
    }
    return true;
}

/* Gives the float32 kernel the span's first `count` pairs, or those that `list` names. */
static bool exact_queue(const Engine *engine, PairsParams params, CUdeviceptr list, uint32_t count,
                        Error *error) {
    uint64_t first = span_first_pair(&params);
    for (uint32_t done = 0; done < count; done += params.span.count) {
        uint64_t most = launch_share(engine, launch_pairs(engine->device, params.pairs.n));
        params.span =
            span_at(&params.pairs, first + (list ? 0 : done), min_u64(count - done, most));
        params.span.list = list ? list + done * sizeof(u32) : 0;
        if (!fused_launch(engine->fused, &params, engine->stream, error))
            return false;
    }
    return true;
}

static uint64_t hits_samples(const Screen *screen, ScreenCounts counts) {
    return counts.hits * ((2ULL << screen->log_step) - 1);
}

static uint64_t sums_size(const Screen *screen, ScreenCounts counts) {
    return hits_samples(screen, counts) * screen->pieces * COMPLEX_SIZE;
}

static bool sums_queue(const Engine *engine, PairsParams params, ScreenCounts counts,
                       Error *error) {
    uint64_t threads = (uint64_t)counts.marked * HELPER_THREADS;
    CLEANUP(scratch_release) Scratch sums = {0};
    if (!scratch_acquire(&sums, power_of_two_above(sums_size(&params.screen, counts)),
                         engine->stream, error))
        return false;
    params.screen.sums = sums.address;
    PairsParams part = params;
    for (uint64_t done = 0, count = 0; done < counts.marked; done += count) {
        uint32_t bins = params.screen.pieces * CONFIRM_POINTS * HELPER_THREADS;
        count =
            min_u64(counts.marked - done, launch_share(engine, launch_pairs(engine->device, bins)));
        part.screen.marked = params.screen.marked + done * sizeof(u32);
        if (!program_run(engine_confirm_source, "confirm_sums",
                         count * params.screen.pieces * HELPER_THREADS, &part, engine->stream,
                         error))
            return false;
    }
    return program_run(engine_confirm_source, "confirm_peaks", threads, &params, engine->stream,
                       error);
}

/* What confirming a chunk costs, as a share of the float32 kernel's time for all of it. */
static double confirm_cost(const PairsParams *params, ScreenCounts counts) {
    const Screen *screen = &params->screen;
    if (sums_size(screen, counts) > SUMS_BYTES_MAX)
        return INFINITY;
    double band = (double)screen->pieces * CONFIRM_POINTS * HELPER_THREADS / params->pairs.n;
    double sums = counts.marked * READ_COST + (double)hits_samples(screen, counts) * SAMPLE_COST;
    return (counts.redo + sums * band) / params->span.count;
}

static bool screen_run(Engine *engine, PairsParams *params, Error *error) {
    Screener *screener = &engine->screener;
    if (screener->pause) {
        params->span.count = (u32)min_u64(params->span.count, screener->pause);
        screener->pause -= params->span.count;
        return exact_queue(engine, *params, 0, params->span.count, error);
    }
    params->screen = screener->screen;
    chunk_shape(params, screener->pays ? engine->span_max : screener->trial);
    CLEANUP(scratch_release) Scratch lists = {0};
    ScreenCounts counts;
    if (!lists_acquire(&lists, &params->screen, engine->stream, error) ||
        !screen_queue(engine, *params, error) ||
        !stream_download(engine->stream, &counts, params->screen.counts, sizeof counts, error))
        return false;
    double cost = confirm_cost(params, counts);
    screener->pays = engine->correlation->path == PATH_SCREEN ||
                     cost + SCREEN_COST / (1 << params->screen.log_step) < 1;
    screener->pause = screener->pays ? 0 : screener->trial * TRIAL_SHARE;
    if (cost >= 1)
        return exact_queue(engine, *params, 0, params->span.count, error);
    return (!counts.marked || sums_queue(engine, *params, counts, error)) &&
           exact_queue(engine, *params, params->screen.redo, counts.redo, error);
}

bool screen_serves(const Engine *engine) {
    const Correlation *correlation = engine->correlation;
    return correlation->output == OUTPUT_PEAKS &&
           (engine->device->cpu || engine->device->major >= 8) &&
           grid_serves(engine->device, correlation->pairs.n);
}

bool screen_is_worth(const Engine *engine, uint64_t pairs) {
    const Correlation *correlation = engine->correlation;
    return screen_serves(engine) && pairs >= WORTH_SAMPLES / correlation->pairs.n &&
           (correlation->thresholds.values || correlation->threshold > 0);
}

bool screen_open(Engine *engine, uint64_t pairs, Error *error) {
    const Correlation *correlation = engine->correlation;
    uint32_t n = correlation->pairs.n;
    Bands bands;
    if (!bands_find(engine, &bands, error))
        return false;
    Screen screen = {.least = (float)range_least(correlation),
                     .most_hits = n >= SUMS_LENGTH_MIN ? HITS_MAX : 0,
                     .pieces = (u32)divide_up(max_u64(bands.widest, 1),
                                              (uint64_t)CONFIRM_POINTS * HELPER_THREADS)};
    uint32_t reach = screen_place(&screen, engine->device, &correlation->pairs, bands);
    uint32_t grid = n >> screen.log_step;
    screen_bounds_set(&screen, grid, bands.widest);
    FusedSpec spec = {MODE_PLAIN, grid, grid, .live_points = live_points(reach, grid),
                      .shared = screen.shared};
    if (!fused_open(&engine->fused[1], spec, pairs, engine->stream, error))
        return false;
    uint64_t trial = min_u64(pairs / TRIAL_SHARE, TRIAL_SAMPLES_MAX / grid);
    engine->screener = (Screener){screen, max_u64(trial, 2), correlation->path == PATH_SCREEN};
    engine->run = screen_run;
    engine->steady = true;
    engine->span_max = engine->device->cpu ? launch_pairs(engine->device, grid)
                                           : min_u64(CHUNK_POINTS / grid, CHUNK_PAIRS);
    return true;
}
