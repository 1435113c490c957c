/*
 * Cuts the signal into blocks and pads the templates, both in float32 and ready for the transform.
 *
 * A float32 transform errs by a few parts in 10^7 of the root of its block's energy. For Pearson's
 * coefficient each block therefore loses its mean, which a template without a mean does not see. A
 * lag whose own samples hold too little of the block's energy, as beside a large earthquake, is
 * marked and later computed directly.
 */

/* A lag is marked below this share of its block's energy. */
constexpr double ENERGY_SHARE_LEAST = 0x1p-20;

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
    if (!wide_is_finite(sample))
        return {wide(0, 0), 0, 1, 0};
    return {sample - mean, wide_power(sample - mean), 0, 0};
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
    u32 c;
    Channel channel;
    long long lag; /* its first */
    Wide mean;
    double energy, size; /* its samples are stored divided by `size` */
};

INLINE Wide block_at(const Block &block, u32 i) {
    return signal_at(block.params, block.c, block.channel, block.params.lead + block.lag + i);
}

INLINE float lag_factor(const Block &block, u32 i, const Moments &window) {
    const SeriesParams &params = block.params;
    if (block.lag + i < 0 || block.lag + i >= params.lags)
        return 0;
    if (window.gaps)
        return params.stacked ? 0 : __uint_as_float(RECORD_VOID);
    if (!params.normalize)
        return 1;
    if (!window.changes)
        return 0;
    double energy = window.energy - wide_power(window.sum) * (1.0 / params.templates.length);
    if (energy <= block.energy * ENERGY_SHARE_LEAST)
        return -0.0f;
    return rsqrtf((float)(energy * (1 / block.energy)));
}

/* Slides a template's length along the block, by a running sum of what enters and what leaves. */
INLINE bool factors_write(const Block &block, float *factors) {
    u32 taps = block.params.templates.length, lags = block.params.n - taps + 1;
    Moments window = moments_sum(taps, [&](u32 i) {
        Moments term = moments_of(block_at(block, i), block.mean);
        term.changes = i + 1 < taps && differs(block_at(block, i), block_at(block, i + 1));
        return term;
    });
    bool marked = false;
    for (u32 tile = 0; tile < lags; tile += HELPER_THREADS * SLIDE_POINTS) {
        u32 first = tile + threadIdx.x * SLIDE_POINTS;
        Moments steps[SLIDE_POINTS + 1] = {}, total;
        Wide leaving = block_at(block, first), last = block_at(block, first + taps - 1);
#pragma unroll
        for (u32 i = 0; i < SLIDE_POINTS; i++) {
            Wide next = block_at(block, first + i + 1),
                 entering = block_at(block, first + i + taps);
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
            float factor = first + i < lags ? lag_factor(block, first + i, before + steps[i]) : 0;
            marked |= __float_as_uint(factor) == __float_as_uint(-0.0f);
            (&found.x)[i] = factor;
        }
        *(float4 *)(factors + first) = found;
        window = window + total;
    }
    return marked;
}

/* A thread block for each block of the launch's channels. */
extern "C" __global__ void __launch_bounds__(HELPER_THREADS, 3)
    series_blocks(const SeriesParams params) {
    u32 c = params.first + blockIdx.x / params.blocks, b = blockIdx.x % params.blocks, n = params.n;
    Channel channel = params.channels[c];
    Block block = {params,     c, channel, channel.origin + (long long)b * params.hop,
                   wide(0, 0), 1, 1};
    auto term = [&](u32 i) { return moments_of(block_at(block, i), block.mean); };
    if (params.normalize) {
        Moments raw = moments_sum(n, term);
        block.mean = raw.sum * (1.0 / max(n - raw.gaps, 1u));
        block.energy = moments_sum(n, term).energy;
        block.size = block.energy > 0 ? sqrt(block.energy) : 1;
    }
    double gain = 1 / (block.size * n);
#pragma unroll 4
    for (u32 i = threadIdx.x; i < n; i += HELPER_THREADS)
        narrow_store(params.padded, (u64)blockIdx.x * n + i, term(i).sum * gain, !params.fused);
    u64 number = (u64)c * params.blocks + b;
    if (factors_write(block, params.factors + number * n))
        params.marked[number] = 1;
}

/* The blocks of one channel that needs no factors. A thread for each sample. */
HELPER series_blocks_plain(const SeriesParams params) {
    u64 number = (u64)blockIdx.x * HELPER_THREADS + threadIdx.x;
    u32 b = number / params.n, i = number % params.n;
    Channel channel = *params.channels;
    Wide sample =
        signal_at(params, 0, channel, params.lead + channel.origin + (long long)b * params.hop + i);
    narrow_store(params.padded, number, moments_of(sample, wide(0, 0)).sum * (1.0 / params.n),
                 true);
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
