/*
 * Turns samples that are still in registers into the request's output. Both paths end here.
 *
 * Every thread first takes the largest power of each group of its samples, at three instructions a
 * sample. Indices and values are looked for only in the rare groups that matter.
 */

constexpr u32 TALLY_NONFINITE = 0x80000000;

INLINE u32 power_of(float2 z) {
    return __float_as_uint(fmaf(z.x, z.x, z.y * z.y));
}

/* The lowest bit is left clear for cell_offer's lock. */
INLINE u64 key_of(u32 power, u32 index) {
    return (u64)power << 32 | (RECORD_VOID - index) << 1;
}

INLINE u32 key_power(u64 key) {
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

INLINE void list_add(const Sink &sink, const Record &record, u32 power) {
    if (power < sink.list_level || record.index < sink.list_from || record.index >= sink.list_to)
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

INLINE void peak_add(const PairsParams &params, const Samples &samples, u32 index, float2 z) {
    const Sink &sink = params.sink;
    if (sink.cluster) {
        u32 block = (index - samples.window_start) / sink.cluster;
        cell_offer(sink.cells + (u64)samples.row * sink.cells_per_row + block,
                   key_of(power_of(z), index), z);
    } else {
        atomicAdd(&sink.tallies[samples.row], 1u);
        u32 segment = params.pairs.hop ? 0 : samples.pair.s;
        list_add(sink, {samples.pair.t, segment, index, z.x, z.y}, power_of(z));
    }
}

INLINE constexpr int group_of(int points, int most = 8) {
    return points % most ? group_of(points, most - 1) : most;
}

template <int POINTS> struct Powers {
    static constexpr int GROUP = group_of(POINTS), GROUPS = POINTS / GROUP;
    u32 of_group[GROUPS], largest;
};

/* Samples outside the window become zero. A NaN has a larger power than any number. */
template <int POINTS> INLINE Powers<POINTS> powers_of(float2 (&z)[POINTS], Mask inside) {
    if (inside != mask_below<POINTS>(0, 1, POINTS)) {
#pragma unroll
        for (int i = 0; i < POINTS; i++)
            if (!(inside >> i & 1))
                z[i] = make_float2(0, 0);
    }
    Powers<POINTS> powers = {};
#pragma unroll
    for (int i = 0; i < POINTS; i++)
        powers.of_group[i / powers.GROUP] = max(powers.of_group[i / powers.GROUP], power_of(z[i]));
#pragma unroll
    for (int group = 0; group < powers.GROUPS; group++)
        powers.largest = max(powers.largest, powers.of_group[group]);
    return powers;
}

/*
 * The loop reads its samples from local memory. Picking them out of registers would be slower, and
 * ptxas 13.0 then overwrites registers that the next turn needs.
 */
template <int POINTS>
INLINE void sink_peaks(const PairsParams &params, const Samples &samples, const float2 (&z)[POINTS],
                       const Powers<POINTS> &powers) {
    if (powers.largest < params.sink.level)
        return;
    if (powers.largest >= POWER_INFINITE) {
        atomicOr(&params.sink.tallies[samples.row], TALLY_NONFINITE);
        return;
    }
    volatile float re[POINTS], im[POINTS];
    Mask loud = 0;
#pragma unroll
    for (int group = 0; group < powers.GROUPS; group++) {
        if (powers.of_group[group] < params.sink.level)
            continue;
#pragma unroll
        for (int i = group * powers.GROUP; i < (group + 1) * powers.GROUP; i++) {
            re[i] = z[i].x;
            im[i] = z[i].y;
            loud |= (Mask)1 << i;
        }
    }
    for (loud &= samples.inside; loud; loud &= loud - 1) {
        int i = __ffs(loud) - 1;
        float2 value = make_float2(re[i], im[i]);
        if (power_of(value) >= params.sink.level)
            peak_add(params, samples, samples.first + i * samples.step, value);
    }
}

/* The first sample that has this power, which some must. */
template <int POINTS>
INLINE int sample_find(const float2 (&z)[POINTS], const Powers<POINTS> &powers, u32 power,
                       float2 &value) {
    int found = -1;
#pragma unroll
    for (int group = 0; group < powers.GROUPS; group++) {
        if (found >= 0 || powers.of_group[group] != power)
            continue;
        found = (group + 1) * powers.GROUP - 1;
        value = z[(group + 1) * powers.GROUP - 1];
#pragma unroll
        for (int i = (group + 1) * powers.GROUP - 2; i >= group * powers.GROUP; i--) {
            if (power_of(z[i]) == power) {
                found = i;
                value = z[i];
            }
        }
    }
    return found;
}

template <int POINTS>
INLINE void sink_max(Cell *cell, u32 lanes, const Samples &samples, const float2 (&z)[POINTS],
                     const Powers<POINTS> &powers) {
    u32 largest = lanes_max(powers.largest, lanes);
    u64 key = 0;
    float2 value = make_float2(0, 0);
    if (powers.largest == largest && samples.inside) {
        /* Zeros may be samples outside the window. */
        int i = largest ? sample_find(z, powers, largest, value) : __ffs(samples.inside) - 1;
        key = key_of(largest, samples.first + i * samples.step);
    }
    if ((u32)key == lanes_max((u32)key, lanes) && cell)
        *cell = {key, value.x, value.y};
}

template <typename T, int POINTS, typename Convert>
INLINE void sink_dense(const Sink &sink, const Samples &samples, const float2 (&z)[POINTS],
                       Convert convert) {
    T *to = settled((T *)sink.out + samples.pair.row * sink.out_stride + samples.first);
#pragma unroll
    for (int i = 0; i < POINTS; i++)
        if (samples.inside >> i & 1)
            __stcs(to + i * samples.step, convert(z[i]));
}

/*
 * Takes z[i] = the pair's sample first + i · step. The whole warp must call it; threads without a
 * pair are not `live`. Each aligned group of `lanes` threads has one pair and one `cell` within it.
 */
template <int POINTS>
INLINE void sink_samples(const PairsParams &params, Pair pair, bool live, u32 first, u32 step,
                         u32 cell, u32 lanes, float2 (&z)[POINTS]) {
    const Sink &sink = params.sink;
    Range window = pair_window(params.pairs, pair);
    Samples samples = {
        pair,        (u32)(pair.row - sink.first_row), first + pair.s * params.pairs.hop, step,
        window.from, mask_below<POINTS>(0, 1, POINTS)};
    if (!live || first < window.from || first + (POINTS - 1) * step >= window.to)
        samples.inside = live ? mask_within<POINTS>(first, step, window) : 0;
    if (sink.output == OUTPUT_MAX || sink.output == OUTPUT_PEAKS) {
        Powers<POINTS> powers = powers_of(z, samples.inside);
        if (sink.output == OUTPUT_PEAKS)
            return sink_peaks(params, samples, z, powers);
        cell += params.pairs.hop ? pair.s * sink.cells_per_pair : 0;
        Cell *mine = sink.cells + (u64)samples.row * sink.cells_per_row + cell;
        sink_max(live ? mine : nullptr, lanes, samples, z, powers);
    } else if (sink.output == OUTPUT_COMPLEX) {
        sink_dense<float2>(sink, samples, z, [](float2 sample) { return sample; });
    } else if (sink.output == OUTPUT_POWER) {
        sink_dense<u32>(sink, samples, z, [](float2 sample) { return power_of(sample); });
    } else if (sink.output == OUTPUT_HALF) {
        sink_dense<u32>(sink, samples, z, [](float2 sample) { return pack_halves(sample); });
    } else if (sink.output == OUTPUT_REAL) {
        sink_dense<float>(sink, samples, z, [](float2 sample) { return sample.x; });
    }
}
