/* Clusters the peaks of dense rows by distance, as distance.c defines it. A block walks along a
 * row. */

struct Walk {
    const float2 *z;
    double threshold;
};

/* The sample's key, or zero if it is no peak. Unless `ranked`, only its index counts. */
INLINE u64 walk_key(const Sink &sink, const Walk &walk, u32 index, float2 z, bool ranked) {
    if (!((fabsf(z.x) + fabsf(z.y)) * 1.001f >= (float)walk.threshold))
        return 0;
    WideSample sample = {z.x, z.y, z};
    if (!wide_passes(sink, sample, walk.threshold))
        return 0;
    return key_of(ranked ? wide_rank(sink, sample) : 1, index);
}

INLINE u64 warp_largest(u64 key) {
    u32 rank = lanes_max(key_rank(key), WARP);
    return (u64)rank << 32 | lanes_max(key_rank(key) == rank ? (u32)key : 0, WARP);
}

/* The largest key of the samples from `from` up to `to`, which are at most one stride. */
INLINE u64 stride_largest(const Sink &sink, const Walk &walk, u32 from, u32 to, bool ranked) {
    __shared__ u64 of_warp[WALK_THREADS / WARP];
    float2 z[WALK_POINTS];
#pragma unroll
    for (u32 i = 0; i < WALK_POINTS; i++)
        z[i] = __ldg(walk.z + min(from + i * WALK_THREADS + threadIdx.x, to - 1));
    u64 key = 0;
#pragma unroll
    for (u32 i = 0; i < WALK_POINTS; i++) {
        u32 index = from + i * WALK_THREADS + threadIdx.x;
        key = index < to ? max(key, walk_key(sink, walk, index, z[i], ranked)) : key;
    }
    if (!__syncthreads_or(key != 0))
        return 0;
    key = warp_largest(key);
    if (threadIdx.x % WARP == 0)
        of_warp[threadIdx.x / WARP] = key;
    __syncthreads();
    return warp_largest(of_warp[threadIdx.x % (WALK_THREADS / WARP)]);
}

/* The rows lie packed in `work`, and `cluster` is the distance. */
extern "C" __global__ void __launch_bounds__(WALK_THREADS) walk_rows(const PairsParams params) {
    constexpr u32 STRIDE = WALK_THREADS * WALK_POINTS;
    const Sink &sink = params.sink;
    const Pairs &pairs = params.pairs;
    Pair pair =
        pairs.hop ? Pair{params.span.first_template + blockIdx.x, 0} : pair_at(params, blockIdx.x);
    Range window = pairs.hop ? Range{0, pairs.row_length} : pair_window(pairs, pair);
    Walk walk = {params.work + (u64)blockIdx.x * pairs.row_length,
                 sink.thresholds ? sink.thresholds[pair.t] : sink.threshold};
    for (u32 next = window.from; next < window.to;) {
        u64 held = stride_largest(sink, walk, next, min(next + STRIDE, window.to), false);
        if (!held) {
            next += STRIDE;
            continue;
        }
        /* A louder sample within reach takes over, and so moves the reach on. */
        next = key_index(held);
        held = walk_key(sink, walk, next, walk.z[next], true);
        for (u32 end; next < (end = min(key_index(held) + sink.cluster + 1, window.to));) {
            end = min(end, next + STRIDE);
            held = max(held, stride_largest(sink, walk, next, end, true));
            next = end;
        }
        if (threadIdx.x == 0) {
            float2 z = walk.z[key_index(held)];
            list_add(sink, {pair.t, pair.s, key_index(held), z.x, z.y});
        }
    }
}
