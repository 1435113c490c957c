/*
 * Cuts the signal into blocks and pads the templates, both in float32 and ready for the transform.
 *
 * A float32 transform errs by a few parts in 10^7 of the root of its block's energy. For Pearson's
 * coefficient each block therefore loses its mean, which a template without a mean does not see. A
 * lag whose own samples hold too little of the block's energy, as beside a large earthquake, is
 * marked and later computed directly.
 */

/* A lag is marked below this share of its block's energy, and where float32 would underflow. */
constexpr double ENERGY_SHARE_LEAST = 0x1p-20, ENERGY_LEAST = 0x1p-160;

/* Sums over some samples. `changes` counts those that differ from the next. */
struct Moments {
    Wide sum;
    double energy;
    int gaps, changes;
};

INLINE Moments operator+(const Moments &a, const Moments &b) {
    return {a.sum + b.sum, a.energy + b.energy, a.gaps + b.gaps, a.changes + b.changes};
}

INLINE Moments operator-(const Moments &a, const Moments &b) {
    return {a.sum - b.sum, a.energy - b.energy, a.gaps - b.gaps, a.changes - b.changes};
}

INLINE Moments moments_of(Wide sample, Wide mean) {
    bool gap = !wide_is_finite(sample);
    Wide rest = gap ? wide(0, 0) : sample - mean;
    return {rest, wide_power(rest), gap, 0};
}

INLINE int differs(Wide a, Wide b) {
    return a.re != b.re || a.im != b.im;
}

#ifdef __CUDA_ARCH__
INLINE Moments moments_from_below(const Moments &own, u32 distance) {
    return {wide(__shfl_up_sync(ALL_LANES, own.sum.re, distance),
                 COMPLEX ? __shfl_up_sync(ALL_LANES, +own.sum.im, distance) : 0),
            __shfl_up_sync(ALL_LANES, own.energy, distance),
            __shfl_up_sync(ALL_LANES, own.gaps, distance),
            __shfl_up_sync(ALL_LANES, own.changes, distance)};
}

/* The sum over the block's earlier threads, and in `total` over all of them. */
INLINE Moments moments_scan(Moments own, Moments &total) {
    __shared__ Moments warps[HELPER_THREADS / WARP];
    u32 lane = threadIdx.x % WARP;
    Moments through = own, before = {};
    for (u32 distance = 1; distance < WARP; distance *= 2) {
        Moments below = moments_from_below(through, distance);
        if (lane >= distance)
            through = through + below;
    }
    __syncthreads();
    if (lane == WARP - 1)
        warps[threadIdx.x / WARP] = through;
    __syncthreads();
    total = {};
    for (u32 warp = 0; warp < HELPER_THREADS / WARP; warp++) {
        if (warp == threadIdx.x / WARP)
            before = total;
        total = total + warps[warp];
    }
    return before + (through - own);
}
#else
/* On the CPU device every shuffle switches threads, so one thread does it all. */
INLINE Moments moments_scan(Moments own, Moments &total) {
    __shared__ Moments sums[HELPER_THREADS + 1];
    __syncthreads();
    sums[threadIdx.x + 1] = own;
    __syncthreads();
    if (threadIdx.x == 0) {
        sums[0] = {};
        for (u32 i = 0; i < HELPER_THREADS; i++)
            sums[i + 1] = sums[i] + sums[i + 1];
    }
    __syncthreads();
    total = sums[HELPER_THREADS];
    return sums[threadIdx.x];
}
#endif

/* The sum of term(i) for i below `count`, for every thread of the block. */
template <typename Term> INLINE Moments moments_sum(u32 count, Term term) {
    Moments own = {}, total;
#pragma unroll 4
    for (u32 i = threadIdx.x; i < count; i += HELPER_THREADS)
        own = own + term(i);
    moments_scan(own, total);
    return total;
}

/* One block of one channel. */
struct Block {
    const SeriesParams &params;
    Reach reach;
    u32 from, to; /* its lags that the mode has */
    Wide mean;
    double least; /* the energy below which a lag is marked */
};

INLINE float lag_factor(const Block &block, u32 i, const Moments &window) {
    const SeriesParams &params = block.params;
    if (i < block.from || i >= block.to)
        return 0;
    if (window.gaps)
        return params.stacked ? 0 : __uint_as_float(RECORD_VOID);
    if (!params.normalize)
        return 1;
    if (!window.changes)
        return 0;
    double energy = window.energy - wide_power(window.sum) * (1.0 / params.templates.length);
    return energy > block.least ? (float)rsqrt(energy) : -0.0f;
}

/* Slides a template's length along the block, by a running sum of what enters and what leaves. */
template <int FORMAT> INLINE bool factors_write(const Block &block, float *factors) {
    u32 taps = block.params.templates.length, lags = block.params.n - taps + 1;
    Moments window = moments_sum(taps, [&](u32 i) {
        Moments term = moments_of(reach_at<FORMAT>(block.reach, i), block.mean);
        term.changes = i + 1 < taps && differs(reach_at<FORMAT>(block.reach, i),
                                               reach_at<FORMAT>(block.reach, i + 1));
        return term;
    });
    bool marked = false;
    for (u32 tile = 0; tile < lags; tile += HELPER_THREADS * SLIDE_POINTS) {
        u32 first = tile + threadIdx.x * SLIDE_POINTS;
        Moments steps[SLIDE_POINTS + 1] = {}, total;
        Wide leaving = reach_at<FORMAT>(block.reach, first),
             last = reach_at<FORMAT>(block.reach, first + taps - 1);
#pragma unroll
        for (u32 i = 0; i < SLIDE_POINTS; i++) {
            Wide next = reach_at<FORMAT>(block.reach, first + i + 1),
                 entering = reach_at<FORMAT>(block.reach, first + i + taps);
            Moments step = moments_of(entering, block.mean) - moments_of(leaving, block.mean);
            step.changes = differs(last, entering) - differs(leaving, next);
            steps[i + 1] = first + i + 1 < lags ? steps[i] + step : steps[i];
            leaving = next;
            last = entering;
        }
        Moments before = window + moments_scan(steps[SLIDE_POINTS], total);
        float4 found;
#pragma unroll
        for (u32 i = 0; i < SLIDE_POINTS; i++) {
            float factor = lag_factor(block, first + i, before + steps[i]);
            marked |= __float_as_uint(factor) == __float_as_uint(-0.0f);
            (&found.x)[i] = factor;
        }
        *(float4 *)(factors + first) = found;
        window = window + total;
    }
    return marked;
}

INLINE u32 lag_within(long long lag, u32 n) {
    return lag < 0 ? 0 : lag < n ? (u32)lag : n;
}

template <int FORMAT> INLINE void block_prepare(const SeriesParams &params) {
    u32 c = params.first + blockIdx.x / params.blocks, b = blockIdx.x % params.blocks, n = params.n;
    long long lag = params.channels[c].origin + (long long)b * params.hop;
    Block block = {params, reach_of(params, c, lag), lag_within(-lag, n),
                   lag_within(params.lags - lag, n - params.templates.length + 1), wide(0, 0)};
    auto term = [&](u32 i) { return moments_of(reach_at<FORMAT>(block.reach, i), block.mean); };
    if (params.normalize) {
        /* Any offset would be right, so the mean of a few samples will do. */
        Moments some =
            moments_sum(HELPER_THREADS, [&](u32 i) { return term(n / HELPER_THREADS * i); });
        block.mean = some.sum * (1.0 / max(HELPER_THREADS - some.gaps, 1));
    }
    float *padded = params.padded + (u64)blockIdx.x * n * (params.fused ? 1 : 2);
    Moments all = moments_sum(n, [&](u32 i) {
        Moments own = term(i);
        narrow_store(padded, i, own.sum * (1.0 / n), !params.fused);
        return own;
    });
    block.least = fmax(all.energy * ENERGY_SHARE_LEAST, ENERGY_LEAST);
    u64 number = (u64)c * params.blocks + b;
    if (factors_write<FORMAT>(block, params.factors + number * n))
        params.marked[number] = 1;
}

/* A thread block for each block of the launch's channels. */
extern "C" __global__ void __launch_bounds__(HELPER_THREADS, 3)
    series_blocks(const SeriesParams params) {
    FOR_FORMAT(params.signal.format, block_prepare, params);
}

template <int FORMAT> INLINE void block_copy(const SeriesParams &params) {
    u32 tiles = params.n / (HELPER_THREADS * SLIDE_POINTS), b = blockIdx.x / tiles;
    u32 first = blockIdx.x % tiles * HELPER_THREADS * SLIDE_POINTS + threadIdx.x;
    Reach reach = reach_of(params, 0, params.channels->origin + (long long)b * params.hop);
#pragma unroll
    for (u32 i = first; i < first + HELPER_THREADS * SLIDE_POINTS; i += HELPER_THREADS) {
        Wide sample = moments_of(reach_at<FORMAT>(reach, i), wide(0, 0)).sum;
        narrow_store(params.padded, (u64)b * params.n + i, sample * (1.0 / params.n), true);
    }
}

/* The blocks of one channel that needs no factors. A thread for every SLIDE_POINTS samples. */
HELPER series_blocks_plain(const SeriesParams params) {
    FOR_FORMAT(params.signal.format, block_copy, params);
}

/* A template with a gap has a unit of zero, and is silent. */
INLINE Wide trace_at(const SeriesParams &params, u32 row, const Trace &trace, u32 i) {
    return trace.level.unit ? levelled(sample_load(params.templates, row, i), trace.level)
                            : wide(0, 0);
}

/* A thread block for each row of the templates. */
HELPER series_traces(const SeriesParams params) {
    Trace &trace = params.traces[blockIdx.x];
    u32 taps = params.templates.length;
    Wide mean = wide(0, 0);
    auto term = [&](u32 i) { return moments_of(trace_at(params, blockIdx.x, trace, i), mean); };
    Wide sum = moments_sum(taps, term).sum;
    mean = sum * (1.0 / taps);
    double energy = params.normalize ? moments_sum(taps, term).energy : 1;
    if (threadIdx.x == 0) {
        trace.sum_re = sum.re;
        trace.sum_im = sum.im;
        trace.inverse_norm = energy > 0 ? 1 / sqrt(energy) : 0;
    }
}

/* Sample i of a template's row as it is correlated: for Pearson, without mean and of unit norm. */
INLINE Wide template_at(const SeriesParams &params, u32 row, const Trace &trace, u32 i) {
    u32 taps = params.templates.length;
    if (i >= taps)
        return wide(0, 0);
    Wide sample = trace_at(params, row, trace, i);
    if (!params.normalize)
        return sample;
    return (sample - wide(trace.sum_re, trace.sum_im) * (1.0 / taps)) * trace.inverse_norm;
}

/* The launch's templates for one channel. A thread for each sample. */
HELPER series_templates(const SeriesParams params) {
    u64 number = (u64)blockIdx.x * HELPER_THREADS + threadIdx.x;
    u32 row = (params.first + number / params.n) * params.signal.count + params.channel;
    narrow_store(params.padded, number,
                 template_at(params, row, params.traces[row], number % params.n), true);
}

/*
 * The launch's templates in twos, for every channel: the first as the real part and the second as
 * minus the imaginary part. Against a real signal, their correlations are then the two parts of z.
 */
HELPER series_templates_paired(const SeriesParams params) {
    u64 number = (u64)blockIdx.x * HELPER_THREADS + threadIdx.x;
    u32 i = number % params.n, c = number / params.n % params.signal.count;
    u32 first = number / params.n / params.signal.count * 2;
    double parts[2] = {};
    for (u32 half = 0; half < 2 && first + half < params.count; half++) {
        u32 row = (params.first + first + half) * params.signal.count + c;
        const Trace &trace = params.traces[row];
        parts[half] = template_at(params, row, trace, i - (u32)trace.delay).re * trace.gain;
    }
    ((float2 *)params.padded)[number] = make_float2((float)parts[0], (float)-parts[1]);
}
