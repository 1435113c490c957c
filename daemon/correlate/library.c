/* The cuFFT path: product, transform and sink, in batches that stay in the L2 cache. */
#include "daemon/correlate/engine.h"
#include "daemon/correlate/sizes.h"
#include "daemon/correlate/transform.h"

enum { BATCH_SAMPLES = 1 << 21, WARP = 32 };

static uint32_t library_lanes(uint32_t n) {
    return (uint32_t)min_u64(power_of_two_above(divide_up(n, SINK_POINTS)), WARP);
}

static bool library_run(Engine *engine, Job *job, Error *error) {
    const Correlation *correlation = engine->correlation;
    const Pairs *pairs = &job->pairs;
    uint64_t row_size = (uint64_t)pairs->n * COMPLEX_SIZE;
    uint64_t first = job->span.first_template;
    if (!pairs->zip)
        first = first * pairs->segments.count + job->span.first_segment;
    CUdeviceptr product = engine->work.address;
    CUdeviceptr result = correlation->load ? product + engine->work_rows * row_size : product;
    Transform transform = {
        .shape = {1, {pairs->n}},
        .inverse = true,
        .batch = job->span.count,
        .padded_batch = engine->work_rows,
        .first_row = first,
        /* A callback's offsets count from the request's first pair. */
        .input = {correlation->load ? product - first * row_size : product, 0, correlation->load},
        .output = {correlation->store ? correlation->out : result, 0, correlation->store}};
    job->lanes = library_lanes(pairs->n);
    job->work = product;
    uint64_t threads = (uint64_t)job->span.count * engine->cells_per_pair * job->lanes;
    if (!helper_launch("product_rows", threads, job, engine->stream, error) ||
        !transform_run(&transform, engine->stream, error))
        return false;
    job->work = result;
    return correlation->output == OUTPUT_NONE ||
           helper_launch("sink_rows", threads, job, engine->stream, error);
}

bool library_open(Engine *engine, uint64_t pairs, Error *error) {
    const Correlation *correlation = engine->correlation;
    uint32_t n = correlation->pairs.n;
    engine->run = library_run;
    engine->cells_per_pair = (uint32_t)divide_up(n, library_lanes(n) * SINK_POINTS);
    /* Batches are padded to a few sizes, so that a new count seldom needs a new plan. */
    engine->work_rows = min_u64(power_of_two_above(pairs), items_within(BATCH_SAMPLES, n));
    engine->span_max = engine->work_rows;
    uint64_t size = engine->work_rows * n * COMPLEX_SIZE * (correlation->load ? 2 : 1);
    return scratch_acquire(&engine->work, size, engine->stream, error);
}
