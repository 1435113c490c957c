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
#include "daemon/correlate/engines/screen.h"

#include <math.h>

#include "daemon/correlate/engines/sources.h"
#include "daemon/correlate/range.h"
#include "daemon/correlate/sizes.h"

/* Shares of the threshold. The margin is 32 times half precision's largest rounding error. */
static const double MARGIN = 1.0 / 64;
static const double LOUDEST = 2, LOUDEST_ON_GRID = 1.3;

/* What direct sums over all n bins cost, as a share of the float32 kernel's time for one pair. */
static const double READ_COST = 0.5, SAMPLE_COST = 0.045;

enum {
    SUMS_LENGTH_MIN = 1 << 15, /* below it, hits are so rare that their pairs are simply redone */
    HITS_MAX = 32,
    SUMS_BYTES_MAX = 64 << 20,
    WORTH_SAMPLES = 1 << 27, /* in a request that gains more than its waits for the counts cost */
    CHUNK_POINTS = 1 << 30,
    CHUNK_PAIRS = 1 << 19,
};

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

static void screen_bounds_set(Screen *screen, uint32_t grid, uint32_t bins) {
    double between = screen->log_step ? pow(M_PI * bins / grid, 2) / 8 : 0;
    double loudest = between > MARGIN / 2 ? LOUDEST_ON_GRID : LOUDEST;
    screen->hit_power = (float)pow(SCREEN_HEIGHT * (1 - MARGIN - between * loudest), 2);
    screen->loud_power = (float)pow(SCREEN_HEIGHT * (loudest * (1 - between) - MARGIN), 2);
}

/* Cuts the span down to some segments of one template, or to whole templates. */
static void chunk_shape(PairsParams *params) {
    Span *span = &params->span;
    Screen *screen = &params->screen;
    uint32_t segments = params->pairs.zip ? 1 : params->pairs.segments.count;
    uint32_t first = params->pairs.zip ? 0 : span->first_segment;
    screen->segments = (u32)min_u64(span->count, segments - first);
    screen->templates = screen->segments == segments ? span->count / segments : 1;
    span->count = screen->templates * screen->segments;
}

/* Screens the steps from `first` to `end`, and waits for the counts so far. */
static bool steps_run(const Engine *engine, const PairsParams *params, uint64_t first, uint64_t end,
                      ScreenCounts *counts, Error *error) {
    const Sieve *sieve = engine->screener.sieve;
    uint64_t pairs = launch_pairs(engine->device, params->pairs.n >> params->screen.log_step);
    uint64_t steps = items_within((uint64_t)((double)pairs * 1.2 / sieve->cost),
                                  sieve->steps(&params->screen).pairs);
    for (uint64_t count = 0; first < end; first += count) {
        count = min_u64(end - first, launch_share(engine, steps));
        if (!sieve->launch(engine, *params, first, count, error))
            return false;
    }
    return stream_download(engine->stream, counts, params->screen.counts, sizeof *counts, error);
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

/* What it costs to confirm the hits of so many pairs, as a share of the float32 kernel's time. */
static double confirm_cost(const PairsParams *params, ScreenCounts counts, uint64_t pairs) {
    const Screen *screen = &params->screen;
    if (sums_size(screen, counts) > SUMS_BYTES_MAX)
        return INFINITY;
    double band = (double)screen->pieces * CONFIRM_POINTS * HELPER_THREADS / params->pairs.n;
    double sums = counts.marked * READ_COST + (double)hits_samples(screen, counts) * SAMPLE_COST;
    return (counts.redo + sums * band) / (double)min_u64(pairs, params->span.count);
}

/* Each decision follows from counts alone, so that the same request always takes the same course.
 */
static bool screen_run(Engine *engine, PairsParams *params, Error *error) {
    Screener *screener = &engine->screener;
    const Sieve *sieve = screener->sieve;
    params->screen = screener->screen;
    chunk_shape(params);
    CLEANUP(scratch_release) Scratch memory = {0};
    if (!sieve->prepare(engine, params, &memory, error))
        return false;
    bool forced = engine->correlation->path == PATH_SCREEN;
    double affordable = forced ? INFINITY : 1 - sieve->cost / (1 << params->screen.log_step);
    Steps steps = sieve->steps(&params->screen);
    uint64_t trial = screener->paid || forced ? 0 : steps.trial;
    ScreenCounts counts;
    if (trial && !steps_run(engine, params, 0, trial, &counts, error))
        return false;
    /* The trial is small, so it is given the benefit of the doubt. */
    if (trial && confirm_cost(params, counts, trial * steps.pairs + 1) > affordable)
        return exact_queue(engine, *params, 0, params->span.count, error);
    if (!steps_run(engine, params, trial, steps.count, &counts, error))
        return false;
    double cost = confirm_cost(params, counts, params->span.count);
    screener->paid = cost < affordable;
    if (forced ? isinf(cost) : cost >= 1)
        return exact_queue(engine, *params, 0, params->span.count, error);
    if (!screener->counted)
        task_count(stream_task(engine->stream), COUNTER_SCREENED_CORRELATES);
    screener->counted = true;
    return (!counts.marked || sums_queue(engine, *params, counts, error)) &&
           exact_queue(engine, *params, params->screen.redo, counts.redo, error);
}

bool screen_serves(const Engine *engine) {
    const Correlation *correlation = engine->correlation;
    return correlation->output == OUTPUT_PEAKS &&
           (engine->device->cpu || engine->device->major >= 8) &&
           fused_screens(engine->device, correlation->pairs.n);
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
    Screen screen = {.first_bin = (u32)min_u64(~bands.from_complement, bands.to),
                     .end_bin = bands.to,
                     .log_step = twins_log_step(engine->device, n, bands.widest),
                     .least = (float)range_least(correlation),
                     .most_hits = n >= SUMS_LENGTH_MIN ? HITS_MAX : 0,
                     .pieces = (u32)divide_up(max_u64(bands.widest, 1),
                                              (uint64_t)CONFIRM_POINTS * HELPER_THREADS)};
    uint32_t grid = n >> screen.log_step;
    screen_bounds_set(&screen, grid, bands.widest);
    uint64_t chunk = engine->device->cpu ? launch_pairs(engine->device, grid) : CHUNK_POINTS / grid;
    Screener *screener = &engine->screener;
    *screener = (Screener){screen, .chunk = min_u64(min_u64(chunk, CHUNK_PAIRS), pairs)};
    bool tensor = !screen.log_step && tensor_serves(&correlation->pairs);
    if (!(tensor ? tensor_open(engine, screener, error)
                 : twins_open(engine, screener, bands, error)))
        return false;
    engine->run = screen_run;
    engine->steady = true;
    engine->span_max = screener->chunk;
    return true;
}
