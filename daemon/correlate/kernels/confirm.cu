/* The kernels before and after the screen: they pair up twins, and confirm hits in float32. */

/* A thread for each template finds out where the bands lie. The counts begin as zero. */
HELPER screen_bands(const PairsParams params) {
    u32 t = piece_of(1).number;
    Range band = t < params.pairs.templates.count ? pair_band(params.pairs, {t}) : Range{0, 0};
    bool empty = band.from >= band.to;
    u32 from = lanes_max(empty ? 0 : ~band.from, WARP), to = lanes_max(empty ? 0 : band.to, WARP);
    u32 widest = lanes_max(empty ? 0 : band.to - band.from, WARP);
    if (t % WARP == 0) {
        atomicMax(&params.screen.bands->from_complement, from);
        atomicMax(&params.screen.bands->to, to);
        atomicMax(&params.screen.bands->widest, widest);
    }
}

/*
 * What brings the pair's threshold to SCREEN_HEIGHT. Where float32 could not be trusted with that
 * it is NaN, which sends the pair to the float32 kernel and so to that kernel's checks.
 */
INLINE float pair_gain(const PairsParams &params, Pair pair) {
    float threshold = pair_threshold(params.sink, pair);
    float scale = pair_scale(params.pairs, pair), gain = scale / threshold * SCREEN_HEIGHT;
    bool sound = threshold >= params.screen.least && threshold <= 0x1p60f &&
                 fabsf(scale) <= FAST_SCALE_MAX && fabsf(gain) >= 0x1p-90f &&
                 fabsf(gain) <= 0x1p90f;
    return sound ? gain : not_a_number();
}

/*
 * A thread for each transform. The transforms take all templates with one segment, or with two,
 * before they go on to the next, so that the segments in use stay in the caches.
 */
HELPER screen_twins(const PairsParams params) {
    const Screen &screen = params.screen;
    bool by_segment = screen.shared == SHARED_TEMPLATE;
    u32 rows = by_segment ? screen.templates : (screen.templates + 1) / 2;
    u32 columns = by_segment ? (screen.segments + 1) / 2 : screen.segments;
    u32 transform = piece_of(1).number, trial = screen.trial_rows * columns;
    if (transform >= rows * columns)
        return;
    if (transform == 0)
        *screen.counts = {};
    u32 place = transform < trial ? transform : transform - trial;
    u32 height = transform < trial ? screen.trial_rows : rows - screen.trial_rows;
    u32 row = place % height + (transform < trial ? 0 : screen.trial_rows), column = place / height;
    Twins twins;
#pragma unroll
    for (u32 twin = 0; twin < 2; twin++) {
        u32 t = by_segment ? row : min(2 * row + twin, screen.templates - 1);
        u32 s = by_segment ? min(2 * column + twin, screen.segments - 1) : column;
        u32 number = t * screen.segments + s;
        Pair pair = pair_at(params, number);
        Range band = pair_band(params.pairs, pair);
        u32 drop = screen.own_bins ? band.from : screen.first_bin;
        twins.h[twin] = pair_template(params.pairs, pair) + drop;
        twins.s[twin] = pair_segment(params.pairs, pair) + drop;
        twins.first_bin[twin] = band.from - drop;
        twins.bins[twin] = band.to - min(band.from, band.to);
        twins.gain[twin] = pair_gain(params, pair);
        twins.number[twin] = number;
        screen.hit_counts[number] = 0;
    }
    screen.twins[transform] = twins;
}

/* A pair's hits. Each stands for the samples that lie between its two neighbours on the grid. */
struct Marked {
    Pair pair;
    const Hit *hits;
    u32 count, reach, width;
};

/* It has no hits if the pair went to the float32 kernel after all. */
INLINE Marked marked_at(const PairsParams &params, u32 index) {
    const Screen &screen = params.screen;
    u32 number = screen.marked[index], count = screen.hit_counts[number];
    u32 reach = (1 << screen.log_step) - 1;
    return {pair_at(params, number), screen.hits + (u64)number * screen.most_hits,
            count > screen.most_hits ? 0 : count, reach, 2 * reach + 1};
}

/* The index of a sample of the pair's hits, which are counted hit by hit. */
INLINE u32 marked_index(const PairsParams &params, const Marked &marked, u32 sample) {
    u32 centre = marked.hits[sample / marked.width].place << params.screen.log_step;
    return (centre - marked.reach + sample % marked.width) & (params.pairs.n - 1);
}

INLINE float2 *marked_sums(const PairsParams &params, const Marked &marked, u32 sample) {
    u64 number =
        (u64)marked.hits[sample / marked.width].slot * marked.width + sample % marked.width;
    return params.screen.sums + number * params.screen.pieces;
}

/* exp(2πi · turns / n) for a power of two n, which makes the reduction exact. */
INLINE float2 root_of(u32 turns, u32 n) {
    float2 w;
    sincospif((turns & (n - 1)) * (2.0f / n), &w.y, &w.x);
    return w;
}

INLINE float2 warp_sum(float2 z) {
    for (u32 distance = WARP / 2; distance; distance /= 2)
        z = plus(z, make_float2(__shfl_xor_sync(ALL_LANES, z.x, distance),
                                __shfl_xor_sync(ALL_LANES, z.y, distance)));
    return z;
}

/*
 * A block takes one piece of a marked pair's band, and sums it directly for every sample of the
 * hits. Its threads' bins are equally spaced, so all but one factor of each phase is common to
 * them.
 */
HELPER confirm_sums(const PairsParams params) {
    constexpr u32 GROUP = HELPER_THREADS / CONFIRM_POINTS, WARPS = HELPER_THREADS / WARP;
    __shared__ __align__(16) float2 roots[GROUP][CONFIRM_POINTS];
    __shared__ float2 shares[GROUP][WARPS];
    __shared__ u32 indices[GROUP];
    u32 piece = blockIdx.x % params.screen.pieces, n = params.pairs.n;
    Marked marked = marked_at(params, blockIdx.x / params.screen.pieces);
    if (!marked.count)
        return;
    u32 first = pair_band(params.pairs, marked.pair).from +
                piece * (CONFIRM_POINTS * HELPER_THREADS) + threadIdx.x;
    float2 products[CONFIRM_POINTS];
    product_gather(products, params.pairs, marked.pair, first, HELPER_THREADS);
    u32 samples = marked.count * marked.width;
    for (u32 done = 0; done < samples; done += GROUP) {
        u32 group = min(samples - done, GROUP);
        u32 mine = threadIdx.x / CONFIRM_POINTS, point = threadIdx.x % CONFIRM_POINTS;
        if (mine < group) {
            u32 index = marked_index(params, marked, done + mine);
            roots[mine][point] = root_of(index * point * HELPER_THREADS, n);
            if (point == 0)
                indices[mine] = index;
        }
        __syncthreads();
        for (u32 sample = 0; sample < group; sample++) {
            float2 sum = products[0];
#pragma unroll
            for (u32 i = 1; i < CONFIRM_POINTS; i++) {
                float2 w = roots[sample][i], x = products[i];
                sum.x = fmaf(w.x, x.x, fmaf(-w.y, x.y, sum.x));
                sum.y = fmaf(w.x, x.y, fmaf(w.y, x.x, sum.y));
            }
            sum = warp_sum(times(sum, root_of(indices[sample] * first, n)));
            if (threadIdx.x % WARP == 0)
                shares[sample][threadIdx.x / WARP] = sum;
        }
        __syncthreads();
        if (threadIdx.x < group) {
            float2 sum = shares[threadIdx.x][0];
            for (u32 warp = 1; warp < WARPS; warp++)
                sum = plus(sum, shares[threadIdx.x][warp]);
            marked_sums(params, marked, done + threadIdx.x)[piece] = sum;
        }
    }
}

/* Samples between two hits belong to the earlier. */
INLINE bool sample_is_repeat(const PairsParams &params, const Marked &marked, u32 sample) {
    u32 places = params.pairs.n >> params.screen.log_step;
    u32 before = (marked.hits[sample / marked.width].place - 1) & (places - 1);
    bool found = false;
    for (u32 hit = 0; hit < marked.count; hit++)
        found |= marked.hits[hit].place == before;
    return found && sample % marked.width < marked.reach;
}

/* A block for each marked pair, whose warps add up the pieces of one sample at a time. */
HELPER confirm_peaks(const PairsParams params) {
    const Sink &sink = params.sink;
    Marked marked = marked_at(params, blockIdx.x);
    for (u32 sample = threadIdx.x / WARP; sample < marked.count * marked.width;
         sample += HELPER_THREADS / WARP) {
        const float2 *sums = marked_sums(params, marked, sample);
        float2 z = make_float2(0, 0);
        for (u32 piece = threadIdx.x % WARP; piece < params.screen.pieces; piece += WARP)
            z = plus(z, sums[piece]);
        z = warp_sum(z);
        Samples samples =
            samples_of<1>(params, marked.pair, true, marked_index(params, marked, sample), 1);
        if (threadIdx.x % WARP || !samples.inside || sample_is_repeat(params, marked, sample))
            continue;
        if (power_of(z) >= sink.ceiling)
            *sink.suspect = 1;
        bool by_real = sink.measure == MEASURE_REAL;
        u32 rank = by_real ? rank_of<MEASURE_REAL>(z) : rank_of<MEASURE_MAGNITUDE>(z);
        if (rank >= (by_real ? pair_level<MEASURE_REAL>(sink, marked.pair)
                             : pair_level<MEASURE_MAGNITUDE>(sink, marked.pair)))
            peak_add(params, samples, samples.first, rank, z);
    }
}
