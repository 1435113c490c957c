/* Adds the channels' correlations into the stack, and repairs the lags that were marked. */

/* Where a trace's part in sample j of the window lies among its channel's blocks. */
struct Spot {
    bool exists;
    u32 block, lag; /* the lag counts from the block's first */
};

INLINE Spot spot_of(const SeriesParams &params, const Trace &trace, u32 j) {
    if (params.fused)
        return {true, j / params.hop, j % params.hop + (u32)trace.delay};
    long long lag = j + trace.delay;
    if (lag < 0 || lag >= (long long)params.blocks * params.hop)
        return {false};
    return {true, (u32)lag / params.hop, (u32)lag % params.hop};
}

INLINE float spot_factor(const SeriesParams &params, u32 c, Spot spot) {
    return params.factors[((u64)c * params.blocks + spot.block) * params.n + spot.lag];
}

INLINE Wide narrow_load(const float *row, u64 i) {
    return COMPLEX ? wide(row[2 * i], row[2 * i + 1]) : wide(row[i], 0);
}

/* One channel's turn, the first of which starts the stack. A thread for each of its samples. */
HELPER series_add(const SeriesParams params) {
    u32 tiles = (params.window - 1) / HELPER_THREADS + 1, c = params.channel;
    u32 t = blockIdx.x / tiles, j = blockIdx.x % tiles * HELPER_THREADS + threadIdx.x;
    if (j >= params.window)
        return;
    const Trace &trace = params.traces[(params.first + t) * params.signal.count + c];
    u64 at = t * params.stack_stride + j;
    Wide sum = c ? narrow_load(params.stack, at) : wide(0, 0);
    Spot spot = spot_of(params, trace, j);
    float factor = spot.exists ? spot_factor(params, c, spot) : 0;
    if (factor != 0) {
        Wide z =
            narrow_load(params.z, ((u64)t * params.blocks + spot.block) * params.hop + spot.lag);
        /* The offset that the channel lost correlates with the template's sum. */
        const Level &level = params.channels[c].level;
        if (!params.normalize)
            z = z + wide_product(wide(trace.sum_re, trace.sum_im),
                                 wide(level.offset_re, level.offset_im) * level.unit);
        sum = sum + z * ((double)factor * trace.gain);
    }
    narrow_store(params.stack, at, sum, COMPLEX);
}

/* Pearson's coefficient by its definition. Samples count from the first, so nothing large cancels.
 */
INLINE Wide coefficient_at(const SeriesParams &params, u32 c, u32 row, long long lag) {
    Reach reach = reach_of(params, c, lag);
    Trace trace = params.traces[row];
    u32 taps = params.templates.length;
    Wide first = reach_at(reach, 0);
    Wide sum = wide(0, 0), product = sum;
    double energy = 0;
#pragma unroll 4
    for (u32 i = 1; i < taps; i++) {
        Wide sample = reach_at(reach, i) - first;
        sum = sum + sample;
        energy += wide_power(sample);
        product = product + wide_product(trace_at(params, row, trace, i), sample);
    }
    Wide mean = sum * (1.0 / taps);
    energy -= wide_power(mean) * taps;
    product = product - wide_product(wide(trace.sum_re, trace.sum_im), mean);
    return product * (energy > 0 ? trace.inverse_norm / sqrt(energy) : 0);
}

/* A thread for each of the launch's templates and each sample from tile `first_tile` on. */
HELPER series_repair(const SeriesParams params) {
    u32 t = blockIdx.x % params.count;
    u32 j = (params.first_tile + blockIdx.x / params.count) * HELPER_THREADS + threadIdx.x;
    if (j >= params.window)
        return;
    Wide sum = wide(0, 0);
    for (u32 c = 0; c < params.signal.count; c++) {
        u32 row = (params.first + t) * params.signal.count + c;
        const Trace &trace = params.traces[row];
        Spot spot = spot_of(params, trace, j);
        if (!spot.exists || trace.gain == 0 ||
            __float_as_uint(spot_factor(params, c, spot)) != __float_as_uint(-0.0f))
            continue;
        long long lag = params.channels[c].origin + (long long)spot.block * params.hop + spot.lag;
        sum = sum + coefficient_at(params, c, row, lag) * trace.gain;
    }
    u64 at = t * params.stack_stride + j;
    if (wide_power(sum) > 0)
        narrow_store(params.stack, at, narrow_load(params.stack, at) + sum, COMPLEX);
}
