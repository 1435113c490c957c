/*
 * The fused path for lengths with large prime factors: Bluestein's method on the kernels for powers
 * of two, as kernels/modes.cu explains it. No kernel depends on n itself.
 */
#include "daemon/correlate/engines/engine.h"
#include "daemon/correlate/engines/sources.h"
#include "daemon/correlate/sizes.h"
#include "daemon/correlate/transform.h"

/* The convolution has a lag for every difference between a sample and a stored bin. */
static uint32_t chirp_size(const Pairs *pairs) {
    return (uint32_t)power_of_two_above(pairs->n + pairs_stored_bins(pairs) - 1);
}

bool chirp_serves(const Engine *engine) {
    uint32_t size = chirp_size(&engine->correlation->pairs);
    return fused_serves(engine->device, size, true) && fused_serves(engine->device, size, false);
}

bool chirp_fits_a_block(const Engine *engine) {
    return fused_fits_a_block(engine->device, chirp_size(&engine->correlation->pairs));
}

static bool chirp_run(Engine *engine, PairsParams *params, Error *error) {
    const Fused *spread = &engine->fused[1];
    params->chirp = engine->chirp;
    CLEANUP(scratch_release) Scratch rows = {0};
    if (spread->program) {
        uint64_t row_size = (uint64_t)params->chirp.size * COMPLEX_SIZE;
        if (!scratch_acquire(&rows, power_of_two_above(params->span.count) * row_size,
                             engine->stream, error))
            return false;
        params->chirp.rows = rows.address - span_first_pair(params) * row_size;
        if (!fused_launch(spread, params, engine->stream, error))
            return false;
    }
    return fused_launch(engine->fused, params, engine->stream, error);
}

/* Makes the chirp and its spectrum. That costs as little as one pair, so they are not kept. */
static bool tables_queue(Engine *engine, uint32_t size, Error *error) {
    uint64_t row_size = (uint64_t)size * COMPLEX_SIZE;
    if (!scratch_acquire(&engine->work, 2 * row_size + COMPLEX_SIZE, engine->stream, error))
        return false;
    CUdeviceptr spectrum = engine->work.address;
    engine->chirp = (Chirp){.table = spectrum + row_size, .spectrum = spectrum, .size = size};
    PairsParams params = {.pairs = engine->correlation->pairs, .chirp = engine->chirp};
    Transform transform = {.shape = {1, {size}},
                           .inverse = true,
                           .batch = 1,
                           .input = {spectrum},
                           .output = {spectrum}};
    return program_run(engine_rows_source, "chirp_fill", size + 1, &params, engine->stream,
                       error) &&
           transform_run(&transform, engine->stream, error);
}

bool chirp_open(Engine *engine, uint64_t pairs, Error *error) {
    const Correlation *correlation = engine->correlation;
    uint32_t size = chirp_size(&correlation->pairs);
    bool both = fused_fits_a_block(engine->device, size);
    FusedSpec spread = {MODE_SPREAD, size, size, true};
    FusedSpec last = {both ? MODE_BOTH : MODE_GATHER, size, correlation->pairs.n,
                      output_is_dense(correlation->output), correlation->measure};
    if (!fused_open(&engine->fused[0], last, pairs, engine->stream, error) ||
        (!both && !fused_open(&engine->fused[1], spread, pairs, engine->stream, error)))
        return false;
    engine->run = chirp_run;
    engine->span_max = launch_pairs(engine->device, both ? 2 * size : size);
    if (!both)
        engine->span_max = min_u64(engine->span_max, batch_pairs(engine->device, size));
    engine->cells_per_pair = fused_cells(engine->fused);
    return tables_queue(engine, size, error);
}
