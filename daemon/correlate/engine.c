/* Which engine serves a request, and how much it takes on at once. */
#include "daemon/correlate/engine.h"

#include "daemon/correlate/sizes.h"

enum {
    LAUNCH_SAMPLES = 1 << 28,
    CPU_LAUNCH_SAMPLES = 1 << 22,
    LAUNCH_PAIRS = 1 << 24,
    BATCH_SAMPLES = 1 << 26,
    BATCH_SHARE = 1024,      /* and at most one sample for this many bytes of the device */
    MIXED_SAMPLES = 1 << 22, /* in a request that is worth a compile for its length alone */
    SHRINK_FACTOR = 8,
};

uint64_t launch_pairs(uint32_t n) {
    return min_u64((device.cpu ? CPU_LAUNCH_SAMPLES : LAUNCH_SAMPLES) / n, LAUNCH_PAIRS);
}

uint64_t batch_pairs(uint32_t n) {
    return power_of_two_below(items_within(min_u64(BATCH_SAMPLES, device.memory / BATCH_SHARE), n));
}

/* FFTW is faster than kernels on the CPU device, and needs no compile for each n. */
bool engine_open(Engine *engine, uint64_t pairs, Error *error) {
    const Correlation *correlation = engine->correlation;
    bool forced = correlation->path == PATH_FUSED;
    bool wanted = (forced || (correlation->path == PATH_AUTO && !device.cpu)) &&
                  !correlation->load && !correlation->store;
    uint64_t all_pairs = pairs_rows(&correlation->pairs) * pairs_per_row(&correlation->pairs);
    bool large = all_pairs >= divide_up(MIXED_SAMPLES, correlation->pairs.n);
    bool fused = wanted && fused_serves(correlation);
    bool mixed = wanted && !fused && (forced || large) && mixed_plan(engine);
    if (forced && !fused && !mixed)
        return fail(error, ERR_UNSUPPORTED,
                    "path 'fused' has no kernel for n = %u%s; it needs small prime factors and an "
                    "n from 2 to 2^22",
                    correlation->pairs.n, wanted ? "" : " with callbacks");
    device_count(fused || mixed ? COUNTER_FUSED_CORRELATES : COUNTER_LIBRARY_CORRELATES);
    if (fused)
        return fused_open(engine, pairs, error);
    if (mixed)
        return mixed_open(engine, error);
    library_open(engine, pairs);
    return true;
}

bool engine_run(Engine *engine, Job *job, Error *error) {
    for (;;) {
        job->span.count = (u32)min_u64(job->span.count, engine->span_max);
        if (engine->run(engine, job, error))
            return true;
        if (job->span.count == 1 || (error->code != ERR_QUOTA && error->code != ERR_OUT_OF_MEMORY))
            return false;
        error_clear(error);
        engine->span_max = items_within(power_of_two_above(job->span.count), SHRINK_FACTOR);
    }
}

void engine_close(Engine *engine) {
    scratch_release(&engine->work);
    program_release(engine->program, engine->stream);
}
