/* The screen's general kernel, which takes two pairs through each transform. */
#include "daemon/correlate/engines/screen.h"
#include "daemon/correlate/engines/sources.h"
#include "daemon/correlate/sizes.h"

enum { LOG_STEP_MAX = 4, MANY_SEGMENTS = 16 };

/* Quarter-filled, half-filled or full, with a little to spare: the kernel has a variant for each.
 */
static uint32_t live_points(uint64_t bins, uint32_t grid) {
    uint64_t points = divide_up(bins * FUSED_POINTS, grid);
    if (points <= FUSED_POINTS / 4 + 1)
        return FUSED_POINTS / 4 + 1;
    return points <= FUSED_POINTS / 2 + 1 ? FUSED_POINTS / 2 + 1 : FUSED_POINTS;
}

uint32_t twins_log_step(const Device *gpu, uint32_t n, uint32_t bins) {
    uint32_t log_step = LOG_STEP_MAX;
    while (log_step && !(fused_screens(gpu, n >> log_step) &&
                         live_points(bins, n >> log_step) == FUSED_POINTS / 4 + 1))
        log_step--;
    return log_step;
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

/* A chunk's transforms form rows, by template, and columns, by segment. */
static uint32_t chunk_rows(const Screen *screen) {
    return screen->shared == SHARED_TEMPLATE ? screen->templates : (screen->templates + 1) / 2;
}

static uint32_t chunk_columns(const Screen *screen) {
    return screen->shared == SHARED_TEMPLATE ? (screen->segments + 1) / 2 : screen->segments;
}

/* The trial takes whole rows if there are enough, as it is usually a segment that is loud. */
static uint32_t trial_rows(const Screen *screen) {
    return (chunk_rows(screen) + TRIAL_SHARE / 2) / TRIAL_SHARE;
}

static Steps twins_steps(const Screen *screen) {
    uint64_t count = (uint64_t)chunk_rows(screen) * chunk_columns(screen);
    uint64_t trial = (uint64_t)trial_rows(screen) * chunk_columns(screen);
    return (Steps){count, trial ? trial : divide_up(count, TRIAL_SHARE), 2};
}

/* Lays out [twins][hits][hit counts][marked][redo][counts]. */
static bool twins_prepare(const Engine *engine, PairsParams *params, Scratch *memory,
                          Error *error) {
    Screen *screen = &params->screen;
    uint64_t transforms = twins_steps(screen).count;
    uint64_t pairs = power_of_two_above(params->span.count);
    uint64_t twins = power_of_two_above(transforms) * sizeof(Twins);
    uint64_t hits = pairs * screen->most_hits * sizeof(Hit);
    if (!scratch_acquire(memory, twins + hits + 3 * pairs * sizeof(u32) + sizeof(ScreenCounts),
                         engine->stream, error))
        return false;
    screen->twins = memory->address;
    screen->hits = screen->twins + twins;
    screen->hit_counts = screen->hits + hits;
    screen->marked = screen->hit_counts + pairs * sizeof(u32);
    screen->redo = screen->marked + pairs * sizeof(u32);
    screen->counts = screen->redo + pairs * sizeof(u32);
    screen->trial_rows = trial_rows(screen);
    return program_run(engine_confirm_source, "screen_twins", transforms, params, engine->stream,
                       error);
}

static bool twins_launch(const Engine *engine, PairsParams params, uint64_t first, uint64_t count,
                         Error *error) {
    params.screen.twins += first * sizeof(Twins);
    params.span.count = (u32)count;
    return fused_launch(&engine->fused[1], &params, engine->stream, error);
}

/* On a coarser grid the bands are moved down: all by as much if that will do, or each by its own.
 */
bool twins_open(Engine *engine, Screener *screener, Bands bands, Error *error) {
    static const Sieve SIEVE = {twins_prepare, twins_steps, twins_launch, 0.55};
    const Pairs *pairs = &engine->correlation->pairs;
    Screen *screen = &screener->screen;
    screener->sieve = &SIEVE;
    screen->first_bin = screen->log_step ? screen->first_bin : 0;
    uint32_t reach = screen->end_bin - screen->first_bin;
    screen->own_bins = twins_log_step(engine->device, pairs->n, reach) < screen->log_step;
    screen->shared = shared_choose(pairs);
    if (screen->own_bins && screen->shared == SHARED_SEGMENT)
        screen->shared = SHARED_NONE;
    uint32_t grid = pairs->n >> screen->log_step;
    FusedSpec spec = {MODE_PLAIN, grid, grid,
                      .live_points = live_points(screen->own_bins ? bands.widest : reach, grid),
                      .shared = screen->shared};
    return fused_open(&engine->fused[1], spec, screener->chunk, engine->stream, error);
}
