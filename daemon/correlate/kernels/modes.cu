/*
 * What a kernel for a power of two transforms, and where the result goes.
 *
 * MODE_PLAIN is for n = N. The others serve a shorter n by Bluestein's method: with the chirp
 * c[m] = exp(iπ · m² / n) and the product x, z[j] = c[j] · Σ x[k] · c[k] · conj(c[j − k]). The sum
 * is a convolution, which two transforms of N points give if N ≥ n + stored bins − 1:
 *
 *   spread   A = transform(x · c)
 *   gather   z = c · conj(transform(conj(A) · spectrum))
 *
 * MODE_BOTH keeps A in registers. The table has c[k] at k, and c[j] at N − j.
 */

constexpr int SAMPLE_STEP = N / POINTS, SAMPLES = (POINTS * QUARTERS + 3) / 4;

struct Chirped {
    Factors factors;
    const float2 *c;
};

template <bool LONG> INLINE float2 product_at(Chirped chirped, u32 k, bool counts) {
    return times(product_at<LONG>(chirped.factors, k, counts), __ldg(chirped.c + k));
}

/* What one transform works on. */
INLINE Pair mode_subject(const PairsParams &params, u32 number) {
    const Span &span = params.span;
    if (MODE == MODE_PLAIN && !LISTED && N >= ACROSS_LENGTH_MIN && span.across)
        return pair_of(params.pairs, span.first_template + number % span.across,
                       number / span.across);
    return pair_at(params, LISTED && span.list ? span.list[number] : number);
}

/* The first stage for the pair, over the bins first + i · BIN_STEP. */
INLINE void mode_begin(float2 (&v)[POINTS], const PairsParams &params, Pair pair, u32 first,
                       u32 fold) {
    Range band = pair_band(params.pairs, pair);
    Factors factors = factors_at(params.pairs, pair, first);
    float scale = pair_scale(params.pairs, pair);
    if constexpr (MODE == MODE_PLAIN) {
        first_stage(v, factors, band, scale, first, fold);
    } else if constexpr (MODE == MODE_GATHER) {
        factors = {settled(params.chirp.rows + pair.row * N + first),
                   settled(params.chirp.spectrum + first)};
        /* The remainder changes nothing, but shows the compiler that no load needs a guard. */
        first_stage(v, factors, {0, N}, 1, first % BIN_STEP, fold);
    } else {
        /* No band passes N / 2. Told so, the compiler leaves out the code for wider ones. */
        first_stage(v, Chirped{factors, settled(params.chirp.table + first)},
                    {band.from, min(band.to, (u32)N / 2)}, scale, first, fold);
    }
}

/* Takes MODE_BOTH from the end of its first transform through the first stage of its second. */
INLINE void mode_turn(float2 (&v)[POINTS], const PairsParams &params, u32 first) {
    const float2 *spectrum = settled(params.chirp.spectrum + first);
#pragma unroll
    for (int i = 0; i < POINTS; i++)
        v[i] = conjugate_times(v[i], __ldg(spectrum + i * SAMPLE_STEP));
    dft<POINTS, false>(v, 0);
}

/* Takes the transform's points first + i · SAMPLE_STEP. The rest is as for sink_samples. */
INLINE void mode_end(float2 (&v)[POINTS], const PairsParams &params, Pair pair, bool live,
                     u32 first, u32 cell, u32 lanes) {
    if constexpr (MODE == MODE_PLAIN) {
        sink_samples(params, pair, live, first, SAMPLE_STEP, cell, lanes, v);
    } else if constexpr (MODE == MODE_SPREAD) {
        float2 *row = settled(params.chirp.rows + pair.row * N + first);
#pragma unroll
        for (int i = 0; i < POINTS; i++)
            if (live)
                __stcs(row + i * SAMPLE_STEP, v[i]);
    } else {
        const float2 *c = settled(params.chirp.table + (N - first));
        float2 z[SAMPLES];
#pragma unroll
        for (int i = 0; i < SAMPLES; i++)
            z[i] = conjugate_times(v[i], __ldg(c - i * SAMPLE_STEP));
        sink_samples(params, pair, live, first, SAMPLE_STEP, cell, lanes, z);
    }
}
