/*
 * The cuFFT path: product, transform and sink. cuFFT is fastest in batches far larger than the L2
 * cache. Batches are powers of two, so that a new count of pairs seldom needs a new plan.
 */
#include "daemon/correlate/engines/engine.h"
#include "daemon/correlate/engines/sources.h"
#include "daemon/correlate/sizes.h"
#include "daemon/correlate/transform.h"

enum { PADDED_SAMPLES = 1 << 21 }; /* a batch up to this size is rounded up rather than split */

/* How many threads share one piece of a row, if each takes `points` of it. */
static uint32_t lanes_for(uint32_t length, uint32_t points) {
    return (uint32_t)min_u64(power_of_two_above(divide_up(length, points)), WARP);
}

static uint32_t pieces_of(uint32_t length, uint32_t points) {
    return (uint32_t)divide_up(length, (uint64_t)lanes_for(length, points) * points);
}

/* Whether the samples that cuFFT leaves are just the rows that were asked for. */
static bool output_is_plain(const Engine *engine) {
    const Correlation *correlation = engine->correlation;
    const Pairs *pairs = &correlation->pairs;
    bool scaled = correlation->load || (!engine->products.wide && !pairs->exponent.value);
    return scaled && !(correlation->load && correlation->skip_nonfinite) &&
           !correlation->window_length && correlation->output == OUTPUT_COMPLEX &&
           correlation->out_stride == pairs->n && !pairs->hop && !pairs->start.values &&
           !pairs->stop.values && !pairs->start.value && pairs->stop.value == pairs->n;
}

bool rows_launch(const char *kernel, PairsParams *params, uint32_t length, uint32_t points,
                 Stream *stream, Error *error) {
    params->lanes = lanes_for(length, points);
    uint64_t threads = (uint64_t)params->span.count * pieces_of(length, points) * params->lanes;
    return program_run(engine_rows_source, kernel, threads, params, stream, error);
}

/* Forms the products in `work`, which it sets to z or else to rows of their own. */
static bool products_queue(Engine *engine, PairsParams *params, uint64_t batch, CUdeviceptr z,
                           Error *error) {
    Products *products = &engine->products;
    if (products->apart && batch > products->rows) {
        scratch_release(&engine->work);
        products->rows = products->cleared = 0;
        if (!scratch_acquire(&engine->work, batch * params->pairs.n * COMPLEX_SIZE, engine->stream,
                             error))
            return false;
        products->rows = batch;
    }
    params->work = products->apart ? engine->work.address : z;
    params->bins = params->span.count <= products->cleared ? pairs_stored_bins(&params->pairs)
                                                           : params->pairs.n;
    if (!rows_launch(products->wide ? "product_rows_wide" : "product_rows", params, params->bins,
                     PRODUCT_POINTS, engine->stream, error))
        return false;
    /* A client's callback may write to its input. */
    if (products->apart && !engine->correlation->load)
        products->cleared = max_u64(products->cleared, params->span.count);
    return true;
}

static const char *sink_kernel(const Engine *engine) {
    if (engine->products.wide)
        return "sink_rows_wide";
    return engine->correlation->measure == MEASURE_REAL ? "sink_rows_by_real" : "sink_rows";
}

static bool rows_sink(Engine *engine, PairsParams *params, Error *error) {
    return engine->correlation->output == OUTPUT_NONE ||
           rows_launch(sink_kernel(engine), params, params->pairs.n, SINK_POINTS, engine->stream,
                       error);
}

static bool batch_run(Engine *engine, PairsParams *params, uint64_t batch, Error *error) {
    const Correlation *correlation = engine->correlation;
    uint32_t n = params->pairs.n;
    uint64_t row_size = (uint64_t)n * COMPLEX_SIZE;
    uint64_t first = span_first_pair(params);
    bool direct = output_is_plain(engine) && batch == params->span.count;
    CLEANUP(scratch_release) Scratch rows = {0};
    if (!direct && !scratch_acquire(&rows, batch * row_size, engine->stream, error))
        return false;
    CUdeviceptr z = direct ? correlation->out + first * row_size : rows.address;
    if (!products_queue(engine, params, batch, z, error))
        return false;
    /* A client's offsets count from the request's first pair. */
    Transform transform = {
        .shape = {1, {n}},
        .inverse = true,
        .batch = params->span.count,
        .padded_batch = batch,
        .first_row = first,
        .input = {params->work - (correlation->load ? first * row_size : 0), 0, correlation->load},
        .output = {correlation->store ? correlation->out : z, 0, correlation->store}};
    params->work = z;
    if (!transform_run(&transform, engine->stream, error))
        return false;
    if (direct && !engine->products.wide)
        return program_run(engine_rows_source, "probe_rows", batch, params, engine->stream, error);
    return direct || rows_sink(engine, params, error);
}

static bool library_run(Engine *engine, PairsParams *params, Error *error) {
    uint64_t count = params->span.count;
    bool small = count * params->pairs.n <= PADDED_SAMPLES;
    uint64_t batch = small ? power_of_two_above(count) : power_of_two_below(count);
    params->span.count = (u32)min_u64(count, batch);
    return batch_run(engine, params, batch, error);
}

/* Products that are not transformed in place keep their zeros from one batch to the next. */
void library_open(Engine *engine, uint64_t pairs, bool wide) {
    const Correlation *correlation = engine->correlation;
    uint32_t n = correlation->pairs.n;
    engine->run = correlation->series.data ? rows_sink : library_run;
    engine->steady = !correlation->series.data;
    engine->products.wide = wide;
    engine->cells_per_pair = pieces_of(n, SINK_POINTS);
    engine->span_max =
        correlation->series.data ? launch_pairs(engine->device, n) : batch_pairs(engine->device, n);
    engine->products.apart =
        correlation->load ||
        (pairs > engine->span_max && pairs_stored_bins(&correlation->pairs) < n - n / 4);
}
