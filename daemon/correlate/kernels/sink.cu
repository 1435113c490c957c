/*
 * Turns samples that are still in registers into the request's output. All float32 kernels end
 * here.
 *
 * Samples are compared by rank, an unsigned number that orders them as the request's measure does.
 * Every thread first takes the largest rank of each group of its samples, at three instructions a
 * sample. Indices and values are looked for only in the rare groups that matter.
 */

#ifndef MEASURE
#define MEASURE MEASURE_MAGNITUDE
#endif

INLINE u32 power_of(float2 z) {
    return __float_as_uint(fmaf(z.x, z.x, z.y * z.y));
}

/* Every number has a rank above zero, and both zeros have the same. */
INLINE u32 real_rank(float value) {
    u32 bits = __float_as_uint(value + 0.0f);
    return bits ^ (0x80000000 | (u32)((int)bits >> 31));
}

template <int BY> INLINE u32 rank_of(float2 z) {
    return BY == MEASURE_REAL ? real_rank(z.x) : power_of(z);
}

/* Rounded to float32, and before the gain. */
INLINE float pair_threshold(const Sink &sink, Pair pair) {
    return sink.thresholds ? sink.thresholds[pair.t] * sink.inverse_gain
                           : (float)(sink.threshold * sink.inverse_gain);
}

/* The least rank that is above the pair's threshold. */
template <int BY> INLINE u32 pair_level(const Sink &sink, Pair pair) {
    if (!sink.thresholds)
        return sink.level;
    float threshold = pair_threshold(sink, pair);
    if (threshold != threshold)
        return ~0u;
    if (BY == MEASURE_REAL)
        return real_rank(threshold) + 1;
    float square = threshold * threshold;
    return threshold < 0 ? 0 : __float_as_uint(square) + !(fmaf(threshold, threshold, -square) < 0);
}

/* The lowest bit is left clear for cell_offer's lock. */
INLINE u64 key_of(u32 rank, u32 index) {
    return (u64)rank << 32 | (RECORD_VOID - index) << 1;
}

INLINE u32 key_rank(u64 key) {
    return (u32)(key >> 32);
}

INLINE u32 key_index(u64 key) {
    return RECORD_VOID - ((u32)key >> 1);
}

/* The largest value among each aligned group of `lanes` threads. The whole warp must call it. */
INLINE u32 lanes_max(u32 value, u32 lanes) {
#if __CUDA_ARCH__ >= 800
    if (lanes == WARP)
        return __reduce_max_sync(ALL_LANES, value);
#endif
    for (u32 distance = lanes / 2; distance; distance /= 2)
        value = max(value, __shfl_xor_sync(ALL_LANES, value, distance));
    return value;
}

/* Leaves the louder of the two in the cell, whatever the order in which offers come. */
#if __CUDA_ARCH__ >= 900
INLINE void cell_offer(Cell *cell, u64 key, float2 z) {
    for (Cell seen = {}; seen.key < key;) {
        u64 expected = seen.key;
        seen = atomicCAS(cell, seen, Cell{key, z.x, z.y});
        if (seen.key == expected)
            return;
    }
}
#else
INLINE void cell_offer(Cell *cell, u64 key, float2 z) {
    volatile Cell *shared = cell;
    for (u64 seen = shared->key; seen < key; seen = shared->key) {
        if (!(seen & 1) && atomicCAS(&cell->key, seen, key | 1) == seen) {
            __threadfence();
            shared->re = z.x;
            shared->im = z.y;
            __threadfence();
            shared->key = key;
        }
    }
}
#endif

/* The record as the client is to see it. */
INLINE Record record_final(const Sink &sink, const Record &record) {
    return {record.template_index + sink.first_template, record.segment_index + sink.first_segment,
            record.index, record.re * sink.gain, record.im * sink.gain};
}

INLINE void list_add(const Sink &sink, Record record) {
    record = record_final(sink, record);
    double re = record.re, im = record.im;
    double height = sink.measure == MEASURE_REAL ? re : re * re + im * im;
    if (height < sink.list_height || record.index < sink.list_from || record.index >= sink.list_to)
        return;
    u32 slot = atomicAdd(&sink.totals->listed, 1u);
    if (slot < sink.capacity)
        sink.list[slot] = record;
}

/* One thread's samples: z[i] has index first + i · step in its row, and counts if in `inside`. */
struct Samples {
    Pair pair;
    u32 row; /* from the sink's first */
    u32 first, step;
    u32 window_start;
    Mask inside;
};

/* For z[i] = the pair's sample first + i · step. A thread without a pair is not `live`. */
template <int POINTS>
INLINE Samples samples_of(const PairsParams &params, Pair pair, bool live, u32 first, u32 step) {
    const Sink &sink = params.sink;
    Range window = pair_window(params.pairs, pair);
    if (sink.window_length)
        window.to = min(window.to, window.from + sink.window_length);
    Samples samples = {
        pair,        (u32)(pair.row - sink.first_row), first + pair.s * params.pairs.hop, step,
        window.from, mask_below<POINTS>(0, 1, POINTS)};
    if (!live || first < window.from || first + (POINTS - 1) * step >= window.to)
        samples.inside = live ? mask_within<POINTS>(first, step, window) : 0;
    return samples;
}

INLINE void peak_add(const PairsParams &params, const Samples &samples, u32 index, u32 rank,
                     float2 z) {
    const Sink &sink = params.sink;
    if (sink.cluster) {
        u32 block = (index - samples.window_start) / sink.cluster;
        cell_offer(sink.cells + (u64)samples.row * sink.cells_per_row + block, key_of(rank, index),
                   z);
    } else {
        atomicAdd(&sink.tallies[samples.row], 1u);
        u32 segment = params.pairs.hop ? 0 : samples.pair.s;
        list_add(sink, {samples.pair.t, segment, index, z.x, z.y});
    }
}

/*
 * Each aligned group of `lanes` threads leaves the largest of their keys in the pair's `cell`. Only
 * threads that have the group's largest rank need pass one. The whole warp must call it.
 */
INLINE void cell_store(const PairsParams &params, const Samples &samples, bool live, u32 cell,
                       u32 lanes, u64 key, float2 z) {
    const Sink &sink = params.sink;
    cell += params.pairs.hop ? samples.pair.s * sink.cells_per_pair : 0;
    if ((u32)key == lanes_max((u32)key, lanes) && live)
        sink.cells[(u64)samples.row * sink.cells_per_row + cell] = {key, z.x, z.y};
}

INLINE constexpr int group_of(int points, int most = 8) {
    return points % most ? group_of(points, most - 1) : most;
}

template <int POINTS> struct Ranks {
    static constexpr int GROUP = group_of(POINTS), GROUPS = POINTS / GROUP;
    u32 of_group[GROUPS], largest;
};

template <int BY, int POINTS> INLINE Ranks<POINTS> ranks_of(const float2 (&z)[POINTS]) {
    Ranks<POINTS> ranks = {};
#pragma unroll
    for (int i = 0; i < POINTS; i++)
        ranks.of_group[i / ranks.GROUP] = max(ranks.of_group[i / ranks.GROUP], rank_of<BY>(z[i]));
#pragma unroll
    for (int group = 0; group < ranks.GROUPS; group++)
        ranks.largest = max(ranks.largest, ranks.of_group[group]);
    return ranks;
}

template <int POINTS> INLINE void outside_fill(float2 (&z)[POINTS], Mask inside, float value) {
    if (inside != mask_below<POINTS>(0, 1, POINTS)) {
#pragma unroll
        for (int i = 0; i < POINTS; i++)
            if (!(inside >> i & 1))
                z[i] = make_float2(value, 0);
    }
}

/* `power` is the largest of some samples. That of a NaN is larger than any number's. */
INLINE void range_check(const Sink &sink, u32 power) {
    if (power < sink.floor || power >= sink.ceiling)
        *sink.suspect = 1;
}

/*
 * The loop reads its samples from local memory. Picking them out of registers would be slower, and
 * ptxas 13.0 then overwrites registers that the next turn needs.
 */
template <int BY, int POINTS>
INLINE void sink_peaks(const PairsParams &params, const Samples &samples, const float2 (&z)[POINTS],
                       const Ranks<POINTS> &ranks) {
    u32 level = pair_level<BY>(params.sink, samples.pair);
    if (ranks.largest < level || !samples.inside)
        return;
    volatile float re[POINTS], im[POINTS];
    Mask loud = 0;
#pragma unroll
    for (int group = 0; group < ranks.GROUPS; group++) {
        if (ranks.of_group[group] < level)
            continue;
#pragma unroll
        for (int i = group * ranks.GROUP; i < (group + 1) * ranks.GROUP; i++) {
            re[i] = z[i].x;
            im[i] = z[i].y;
            loud |= (Mask)1 << i;
        }
    }
    for (loud &= samples.inside; loud; loud &= loud - 1) {
        int i = __ffs(loud) - 1;
        float2 value = make_float2(re[i], im[i]);
        if (rank_of<BY>(value) >= level)
            peak_add(params, samples, samples.first + i * samples.step, rank_of<BY>(value), value);
    }
}

/* The first sample that has this rank, which some must. */
template <int BY, int POINTS>
INLINE int sample_find(const float2 (&z)[POINTS], const Ranks<POINTS> &ranks, u32 rank,
                       float2 &value) {
    int found = -1;
#pragma unroll
    for (int group = 0; group < ranks.GROUPS; group++) {
        if (found >= 0 || ranks.of_group[group] != rank)
            continue;
        found = (group + 1) * ranks.GROUP - 1;
        value = z[(group + 1) * ranks.GROUP - 1];
#pragma unroll
        for (int i = (group + 1) * ranks.GROUP - 2; i >= group * ranks.GROUP; i--) {
            if (rank_of<BY>(z[i]) == rank) {
                found = i;
                value = z[i];
            }
        }
    }
    return found;
}

template <int BY, int POINTS>
INLINE void sink_max(const PairsParams &params, const Samples &samples, bool live, u32 cell,
                     u32 lanes, const float2 (&z)[POINTS], const Ranks<POINTS> &ranks) {
    u32 largest = lanes_max(ranks.largest, lanes);
    u64 key = 0;
    float2 value = make_float2(0, 0);
    if (ranks.largest == largest && samples.inside) {
        /* Zeros may be samples outside the window. */
        int i = largest ? sample_find<BY>(z, ranks, largest, value) : __ffs(samples.inside) - 1;
        key = key_of(largest, samples.first + i * samples.step);
    }
    cell_store(params, samples, live, cell, lanes, key, value);
}

/* Where the thread's first sample goes in a dense output. */
template <typename T> INLINE T *dense_place(const Sink &sink, const Samples &samples) {
    u64 row = samples.pair.row * sink.out_stride - (sink.window_length ? samples.window_start : 0);
    return settled((T *)sink.out + (long long)(row + samples.first));
}

template <typename T, int POINTS, typename Convert>
INLINE void dense_store(const Sink &sink, const Samples &samples, const float2 (&z)[POINTS],
                        Convert convert) {
    T *to = dense_place<T>(sink, samples);
#pragma unroll
    for (int i = 0; i < POINTS; i++)
        if (samples.inside >> i & 1)
            __stcs(to + i * samples.step, convert(z[i]));
}

template <int POINTS> INLINE u32 powers_sum(const float2 (&z)[POINTS]) {
    float sums[2] = {};
#pragma unroll
    for (int i = 0; i < POINTS; i++)
        sums[i % 2] = fmaf(z[i].x, z[i].x, fmaf(z[i].y, z[i].y, sums[i % 2]));
    return __float_as_uint(sums[0] + sums[1]);
}

/* A stand-in for the largest power at half the cost: it shows faint samples and those not finite.
 */
template <int POINTS> INLINE u32 powers_hint(const float2 (&z)[POINTS]) {
    float sums[2] = {};
#pragma unroll
    for (int i = 0; i < POINTS; i++)
        sums[i % 2] = fmaf(z[i].x, z[i].y, sums[i % 2]);
    return max(__float_as_uint(fabsf(sums[0] + sums[1])), power_of(z[0]));
}

/* The range is checked while the stores are under way. Float32 holds any z that is finite. */
template <int POINTS>
INLINE void sink_dense(const Sink &sink, const Samples &samples, float2 (&z)[POINTS]) {
    if (!samples.inside)
        return;
    if (sink.gain != 1 || sink.output == OUTPUT_POWER || sink.output == OUTPUT_HALF) {
        range_check(sink, powers_sum(z));
        scale_first<POINTS>(z, sink.gain);
    }
    if (sink.output == OUTPUT_POWER)
        return dense_store<u32>(sink, samples, z, [](float2 sample) { return power_of(sample); });
    if (sink.output == OUTPUT_HALF)
        return dense_store<u32>(sink, samples, z,
                                [](float2 sample) { return pack_halves(sample); });
    if (sink.output == OUTPUT_COMPLEX)
        dense_store<float2>(sink, samples, z, [](float2 sample) { return sample; });
    else if (sink.output == OUTPUT_REAL)
        dense_store<float>(sink, samples, z, [](float2 sample) { return sample.x; });
    if (sink.gain == 1)
        range_check(sink, powers_hint(z));
}

/*
 * Takes z[i] = the pair's sample first + i · step. The whole warp must call it; threads without a
 * pair are not `live`. Each aligned group of `lanes` threads has one pair and one `cell` within it.
 */
template <int BY = MEASURE, int POINTS>
INLINE void sink_samples(const PairsParams &params, Pair pair, bool live, u32 first, u32 step,
                         u32 cell, u32 lanes, float2 (&z)[POINTS]) {
    const Sink &sink = params.sink;
    Samples samples = samples_of<POINTS>(params, pair, live, first, step);
    if (sink.output != OUTPUT_MAX && sink.output != OUTPUT_PEAKS)
        return sink_dense(sink, samples, z);
    outside_fill(z, samples.inside, 0);
    Ranks<POINTS> ranks = ranks_of<MEASURE_MAGNITUDE>(z);
    if (samples.inside)
        range_check(sink, ranks.largest);
    /* A bin that is not finite spoils every sample of its pair, which thus gives no record. */
    if (ranks.largest >= POWER_INFINITE)
        samples.inside = 0;
    if constexpr (BY == MEASURE_REAL) {
        outside_fill(z, samples.inside, __uint_as_float(0xff800000));
        ranks = ranks_of<BY>(z);
    }
    if (sink.output == OUTPUT_PEAKS)
        sink_peaks<BY>(params, samples, z, ranks);
    else
        sink_max<BY>(params, samples, live, cell, lanes, z, ranks);
}
