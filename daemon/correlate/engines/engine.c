/* Which engine serves a request, and how much it takes on at once. */
#include "daemon/correlate/engines/engine.h"

#include "daemon/correlate/sizes.h"

enum {
    LAUNCH_SAMPLES = 1 << 28,
    CPU_LAUNCH_SAMPLES = 1 << 22,
    LAUNCH_PAIRS = 1 << 24,
    BATCH_SAMPLES = 1 << 26,
    BATCH_SHARE = 1024,      /* and at most one sample for this many bytes of the device */
    WORTH_SAMPLES = 1 << 22, /* in a request that is worth a compile for its length alone */
    SHRINK_FACTOR = 8,
    COMPANY_FACTOR = 8, /* beside other clients, a launch takes 200 µs at most */
};

typedef enum { WAY_PLAIN, WAY_MIXED, WAY_CHIRP, WAY_LIBRARY } Way;

Span span_at(const Pairs *pairs, uint64_t first, uint64_t count) {
    Span span = {(u32)first, (u32)first, (u32)min_u64(count, UINT32_MAX)};
    if (!pairs->zip) {
        span.first_template = (u32)(first / pairs->segments.count);
        span.first_segment = (u32)(first % pairs->segments.count);
    }
    return span;
}

uint64_t span_first_pair(const PairsParams *params) {
    uint64_t first = params->span.first_template;
    return params->pairs.zip ? first
                             : first * params->pairs.segments.count + params->span.first_segment;
}

uint64_t launch_pairs(const Device *gpu, uint32_t n) {
    return min_u64(items_within(gpu->cpu ? CPU_LAUNCH_SAMPLES : LAUNCH_SAMPLES, n), LAUNCH_PAIRS);
}

uint64_t launch_share(const Engine *engine, uint64_t pairs) {
    return task_has_company(stream_task(engine->stream)) ? items_within(pairs, COMPANY_FACTOR)
                                                         : pairs;
}

uint64_t batch_pairs(const Device *gpu, uint32_t n) {
    return power_of_two_below(items_within(min_u64(BATCH_SAMPLES, gpu->memory / BATCH_SHARE), n));
}

bool error_forgive_memory(Error *error) {
    if (error->code != ERR_QUOTA && error->code != ERR_OUT_OF_MEMORY)
        return false;
    error_clear(error);
    return true;
}

/* Long segments stay in the L2 cache only if they are taken one at a time. */
static bool plain_run(Engine *engine, PairsParams *params, Error *error) {
    Span *span = &params->span;
    uint32_t segments = params->pairs.zip ? 1 : params->pairs.segments.count;
    uint64_t size = (uint64_t)segments * pairs_stored_bins(&params->pairs) * COMPLEX_SIZE;
    if (engine->fused->across && segments > 1 && span->count >= 2 * segments &&
        size > (uint64_t)engine->device->l2_size / 8) {
        span->across = span->first_segment ? 0 : span->count / segments;
        span->count = span->across ? span->across * segments : segments - span->first_segment;
    }
    return fused_launch(engine->fused, params, engine->stream, error);
}

static bool plain_open(Engine *engine, uint64_t pairs, Error *error) {
    uint32_t n = engine->correlation->pairs.n;
    Path path = engine->correlation->path;
    bool screened = path == PATH_SCREEN || (path == PATH_AUTO && screen_is_worth(engine, pairs));
    FusedSpec spec = {MODE_PLAIN,
                      n,
                      n,
                      output_is_dense(engine->correlation->output),
                      engine->correlation->measure,
                      screened};
    if (!fused_open(engine->fused, spec, pairs, engine->stream, error))
        return false;
    engine->run = plain_run;
    engine->span_max = launch_pairs(engine->device, n);
    engine->cells_per_pair = fused_cells(engine->fused);
    /* Without memory for the screen, the float32 kernel serves alone. */
    return !screened || screen_open(engine, pairs, error) ||
           (path == PATH_AUTO && error_forgive_memory(error));
}

/* FFTW is faster than kernels on the CPU device, and needs no compile for each n. */
static Way way_choose(Engine *engine) {
    const Correlation *correlation = engine->correlation;
    const Pairs *pairs = &correlation->pairs;
    bool forced = correlation->path == PATH_FUSED || correlation->path == PATH_SCREEN;
    if (!forced && (correlation->path == PATH_CUFFT || engine->device->cpu))
        return WAY_LIBRARY;
    if (fused_serves(engine->device, pairs->n, output_is_dense(correlation->output)))
        return WAY_PLAIN;
    if (!forced && pairs_rows(pairs) * pairs_per_row(pairs) < divide_up(WORTH_SAMPLES, pairs->n))
        return WAY_LIBRARY;
    bool chirp = chirp_serves(engine);
    if (mixed_plan(engine) && !(chirp && chirp_fits_a_block(engine) && tile_is_slow(engine->tiles)))
        return WAY_MIXED;
    return chirp ? WAY_CHIRP : WAY_LIBRARY;
}

/* The longest fused length depends on how much shared memory a block can have. */
static bool length_refuse(const Engine *engine, Error *error) {
    const Correlation *correlation = engine->correlation;
    const Device *gpu = engine->device;
    bool dense = output_is_dense(correlation->output);
    int exponent = 31;
    while (exponent > 1 && !fused_serves(gpu, 1U << exponent, dense) &&
           !mixed_serves(gpu, 1U << exponent, dense))
        exponent--;
    return fail(error, ERR_UNSUPPORTED,
                "path 'fused' has no kernel for n = %u; with this device's %d KiB of shared memory "
                "it takes 2 to 2^%d, counting the stored bins too where n has a large prime "
                "factor. Path 'auto' takes any length",
                correlation->pairs.n, gpu->shared_max / 1024, exponent);
}

bool engine_open(Engine *engine, uint64_t pairs, Error *error) {
    const Correlation *correlation = engine->correlation;
    if (correlation->path == PATH_SCREEN && !screen_serves(engine))
        return fail(error, ERR_UNSUPPORTED,
                    "path 'screen' needs output 'peaks', a power of two from 2^9 to 2^22 as n, and "
                    "compute capability 8.0");
    Way way = way_choose(engine);
    if (way == WAY_LIBRARY && correlation->path == PATH_FUSED)
        return length_refuse(engine, error);
    task_count(stream_task(engine->stream),
               way == WAY_LIBRARY ? COUNTER_LIBRARY_CORRELATES : COUNTER_FUSED_CORRELATES);
    if (way == WAY_PLAIN)
        return plain_open(engine, pairs, error);
    if (way == WAY_MIXED)
        return mixed_open(engine, error);
    if (way == WAY_CHIRP)
        return chirp_open(engine, pairs, error);
    library_open(engine, pairs, false);
    return true;
}

bool engine_open_wide(Engine *engine, uint64_t pairs, Error *error) {
    const Correlation *correlation = engine->correlation;
    bool forced = correlation->path == PATH_FUSED || correlation->path == PATH_SCREEN;
    if (forced && (correlation->load || correlation->store))
        return fail(error, ERR_UNSUPPORTED, "path '%s' has no kernel for n = %u with callbacks",
                    correlation->path == PATH_FUSED ? "fused" : "screen", correlation->pairs.n);
    if (!correlation->series.data)
        task_count(stream_task(engine->stream), COUNTER_LIBRARY_CORRELATES);
    library_open(engine, pairs, true);
    return true;
}

bool engine_run(Engine *engine, PairsParams *params, Error *error) {
    for (;;) {
        uint64_t most = engine->steady ? engine->span_max : launch_share(engine, engine->span_max);
        params->span.count = (u32)min_u64(params->span.count, most);
        if (engine->run(engine, params, error))
            return true;
        if (params->span.count == 1 || !error_forgive_memory(error))
            return false;
        engine->span_max = items_within(power_of_two_above(params->span.count), SHRINK_FACTOR);
    }
}

void engine_close(Engine *engine) {
    scratch_release(&engine->work);
    program_release(engine->program, engine->stream);
    for (size_t i = 0; i < COUNT_OF(engine->fused); i++)
        fused_close(&engine->fused[i], engine->stream);
}
