/*
 * The screen's two ends of a transform, in place of modes.cu. engines/screen.c explains the method.
 *
 * Each transform takes two pairs as twins. Their bands may have been moved down, which changes no
 * magnitude, and reach only the first LIVE_POINTS points of each thread.
 */

constexpr int SAMPLE_STEP = N / POINTS;

INLINE const Twins *mode_subject(const PairsParams &params, u32 transform) {
    return params.screen.twins + transform;
}

INLINE bool twins_count(const Twins &twins, int twin, u32 bin) {
    twin = SHARED == SHARED_TEMPLATE ? 0 : twin;
    return bin - twins.first_bin[twin] < twins.bins[twin];
}

/* A shared segment is read for either twin, and the other's product with it is zero. */
INLINE float2 twins_product(const Twins &twins, u32 k, bool first_counts, bool second_counts) {
    float2 zero = make_float2(0, 0), h[2] = {zero, zero}, s[2] = {zero, zero};
    if (first_counts)
        h[0] = __ldcs(twins.h[0] + k);
    if (SHARED == SHARED_TEMPLATE)
        h[1] = h[0];
    else if (second_counts)
        h[1] = __ldcs(twins.h[1] + k);
    if (first_counts || (SHARED == SHARED_SEGMENT && second_counts))
        s[0] = __ldg(twins.s[0] + k);
    if (SHARED == SHARED_SEGMENT)
        s[1] = s[0];
    else if (second_counts)
        s[1] = __ldg(twins.s[1] + k);
    return twins_of(scaled(conjugate_times(h[0], s[0]), twins.gain[0]),
                    scaled(conjugate_times(h[1], s[1]), twins.gain[1]));
}

/* The first stage, over the bins first + i · BIN_STEP. */
INLINE void mode_begin(float2 (&v)[POINTS], const PairsParams &, const Twins *subject, u32 first,
                       u32) {
    Twins twins = *subject;
#pragma unroll
    for (int twin = 0; twin < 2; twin++) {
        twins.h[twin] = settled(twins.h[twin] + first);
        twins.s[twin] = settled(twins.s[twin] + first);
    }
#pragma unroll
    for (int i = 0; i < LIVE_POINTS; i++) {
        u32 k = i * BIN_STEP;
        v[i] = twins_product(twins, k, twins_count(twins, 0, first + k),
                             twins_count(twins, 1, first + k));
    }
    dft<POINTS, false, LIVE_POINTS>(v, 0);
}

/*
 * Notes a thread's hits, bit i for the place first + i · SAMPLE_STEP. The one addition that takes a
 * pair's count past its bound lists it for the float32 kernel, and `loud` always does that.
 */
INLINE void hits_add(const PairsParams &params, u32 number, u32 first, u64 hits, bool loud) {
    const Screen &screen = params.screen;
    Range window = pair_window(params.pairs, pair_at(params, number));
    for (u64 rest = screen.log_step ? 0 : hits; rest; rest &= rest - 1) {
        u32 index = first + (__ffsll(rest) - 1) * SAMPLE_STEP;
        if (index < window.from || index >= window.to)
            hits ^= rest & -rest;
    }
    u32 added = loud ? screen.most_hits + 1 : __popcll(hits);
    if (!added || *(volatile u32 *)&screen.hit_counts[number] > screen.most_hits)
        return;
    u32 before = atomicAdd(&screen.hit_counts[number], added);
    if (before + added > screen.most_hits) {
        if (before <= screen.most_hits)
            screen.redo[atomicAdd(&screen.counts->redo, 1u)] = number;
        return;
    }
    if (!before)
        screen.marked[atomicAdd(&screen.counts->marked, 1u)] = number;
    u32 slot = atomicAdd(&screen.counts->hits, added);
    for (Hit *hit = screen.hits + (u64)number * screen.most_hits + before; hits; hits &= hits - 1)
        *hit++ = {first + (__ffsll(hits) - 1) * SAMPLE_STEP, slot++};
}

/* Takes the grid's points first + i · SAMPLE_STEP. Powers compare as their bits do. */
INLINE void mode_end(float2 (&v)[POINTS], const PairsParams &params, const Twins *twins, bool live,
                     u32 first, u32, u32) {
    const Screen &screen = params.screen;
    Halves powers[POINTS], largest[2] = {};
#pragma unroll
    for (int i = 0; i < POINTS; i++) {
        powers[i] = twins_power(v[i]);
        largest[i % 2] = i < 2 ? powers[i] : halves_max(largest[i % 2], powers[i]);
    }
    Halves both = halves_max(largest[0], largest[1]);
    Halves bounds = halves_of(screen.hit_power, screen.loud_power);
    if (!live || max(both & 0xffff, both >> 16) < (bounds & 0xffff))
        return;
#pragma unroll 1
    for (u32 twin = 0; twin < 1 + (twins->number[0] != twins->number[1]); twin++) {
        u32 lift = twin ? 0 : 16;
        if (both << lift < bounds << 16)
            continue;
        u64 hits = 0;
#pragma unroll
        for (int i = 0; i < POINTS; i++)
            if (powers[i] << lift >= bounds << 16)
                hits |= 1ull << i;
        hits_add(params, twins->number[twin], first, hits, both << lift >= (bounds & 0xffff0000));
    }
}
