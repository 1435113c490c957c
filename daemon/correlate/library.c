/*
 * The cuFFT path: product, transform and sink. cuFFT is fastest in batches far larger than the L2
 * cache. Batches are powers of two, so that a new count of pairs seldom needs a new plan.
 */
#include <stdio.h>

#include "daemon/correlate/engine.h"
#include "daemon/correlate/sizes.h"
#include "daemon/correlate/sources.h"
#include "daemon/correlate/transform.h"

enum {
    BATCH_SAMPLES_MAX = 1 << 26,
    BATCH_SHARE = 1024,       /* and at most one sample for this many bytes of the device */
    PADDED_SAMPLES = 1 << 21, /* a batch up to this size is rounded up rather than split */
    LINKED_SAMPLES = 1 << 25, /* a batch worth linking the product into cuFFT for */
    LINKED_LENGTH = 1 << 15,
    SHRINK_FACTOR = 8,
    WARP = 32,
};

static uint32_t library_lanes(uint32_t n) {
    return (uint32_t)min_u64(power_of_two_above(divide_up(n, SINK_POINTS)), WARP);
}

static uint64_t span_first_pair(const Job *job) {
    uint64_t first = job->span.first_template;
    return job->pairs.zip ? first : first * job->pairs.segments.count + job->span.first_segment;
}

/* Whether the samples that cuFFT leaves are just the rows that were asked for. */
static bool output_is_plain(const Correlation *correlation) {
    const Pairs *pairs = &correlation->pairs;
    return correlation->output == OUTPUT_COMPLEX && correlation->out_stride == pairs->n &&
           !pairs->hop && !pairs->start.values && !pairs->stop.values && !pairs->start.value &&
           pairs->stop.value == pairs->n;
}

/*
 * With a callback cuFFT uses other kernels. As timed on Hopper, they win only for long transforms
 * with a prime factor above 3. Timing both here would make the answer's bits depend on chance.
 */
static bool product_pays(const Correlation *correlation, uint64_t batch) {
    uint32_t n = correlation->pairs.n;
    uint32_t rest = n >> __builtin_ctz(n);
    while (rest % 3 == 0)
        rest /= 3;
    return cu.cufftXtSetJITCallback && !correlation->load && !correlation->store &&
           batch * n >= LINKED_SAMPLES && n > LINKED_LENGTH && rest > 1 &&
           shape_is_smooth(&(Shape){1, {n}});
}

static bool product_open(Engine *engine, Error *error) {
    if (engine->product.program)
        return true;
    snprintf(engine->product_name, sizeof engine->product_name, "product<%u>",
             engine->correlation->pairs.n);
    engine->product.source = str_from(product_source);
    engine->product.name = str_from(engine->product_name);
    return callback_open(&engine->product, SAMPLE_COMPLEX, engine->stream, error);
}

static bool batch_run(Engine *engine, Job *job, uint64_t batch, Error *error) {
    const Correlation *correlation = engine->correlation;
    Stream *stream = engine->stream;
    uint64_t row_size = (uint64_t)job->pairs.n * COMPLEX_SIZE;
    uint64_t first = span_first_pair(job);
    bool direct = output_is_plain(correlation) && batch == job->span.count;
    bool linked = product_pays(correlation, batch);
    CLEANUP(scratch_release) Scratch rows = {0};
    CLEANUP(scratch_release) Scratch input = {0};
    if ((!direct && !scratch_acquire(&rows, batch * row_size, stream, error)) ||
        (linked && !product_open(engine, error)) ||
        ((linked || correlation->load) &&
         !scratch_acquire(&input, batch * (linked ? sizeof(Recipe) : row_size), stream, error)))
        return false;
    CUdeviceptr z = direct ? correlation->out + first * row_size : rows.address;
    Transform transform = {
        .shape = {1, {job->pairs.n}},
        .inverse = true,
        .batch = job->span.count,
        .padded_batch = batch,
        .input = {z},
        .output = {correlation->store ? correlation->out : z, 0, correlation->store}};
    /* A client's offsets count from the request's first pair. */
    transform.first_row = linked ? 0 : first;
    if (linked)
        transform.input = (Port){input.address, 0, &engine->product};
    else if (correlation->load)
        transform.input = (Port){input.address - first * row_size, 0, correlation->load};
    job->work = input.address ? input.address : z;
    job->lanes = library_lanes(job->pairs.n);
    uint64_t threads = (uint64_t)job->span.count * engine->cells_per_pair * job->lanes;
    if (!helper_launch(linked ? "list_recipes" : "product_rows", linked ? job->span.count : threads,
                       job, stream, error) ||
        !transform_run(&transform, stream, error))
        return false;
    job->work = z;
    return direct || correlation->output == OUTPUT_NONE ||
           helper_launch("sink_rows", threads, job, stream, error);
}

/* A batch for which there is no memory has had no effect yet, and is tried again smaller. */
static bool library_run(Engine *engine, Job *job, Error *error) {
    for (;;) {
        uint64_t count = min_u64(job->span.count, engine->span_max);
        bool small = count * job->pairs.n <= PADDED_SAMPLES;
        uint64_t batch = small ? power_of_two_above(count) : power_of_two_below(count);
        job->span.count = (u32)min_u64(count, batch);
        if (batch_run(engine, job, batch, error))
            return true;
        if (batch == 1 || (error->code != ERR_QUOTA && error->code != ERR_OUT_OF_MEMORY))
            return false;
        error_clear(error);
        engine->span_max = items_within(batch, SHRINK_FACTOR);
    }
}

void library_open(Engine *engine) {
    uint32_t n = engine->correlation->pairs.n;
    engine->run = library_run;
    engine->cells_per_pair = (uint32_t)divide_up(n, library_lanes(n) * SINK_POINTS);
    uint64_t samples = min_u64(BATCH_SAMPLES_MAX, device.memory / BATCH_SHARE);
    engine->span_max = power_of_two_below(items_within(samples, n));
}
