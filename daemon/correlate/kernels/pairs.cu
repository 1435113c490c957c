/* From a pair's number to its spectra, band and window. */

struct Pair {
    u32 t, s;
    u64 row;
};

struct Range {
    u32 from, to;
};

INLINE u32 each_get(const Each &each, u64 index) {
    return each.values ? each.values[index] : each.value;
}

INLINE Pair pair_of(const Pairs &pairs, u32 t, u32 s) {
    return {t, s, pairs.zip || pairs.hop ? t : (u64)t * pairs.segments.count + s};
}

/* The pair that is `number` pairs into the launch. */
INLINE Pair pair_at(const PairsParams &params, u32 number) {
    u32 t = params.span.first_template, s = params.span.first_segment + number;
    u32 segments = params.pairs.segments.count;
    if (params.pairs.zip)
        return pair_of(params.pairs, t + number, s);
    if (segments == 1)
        return pair_of(params.pairs, t + number, 0);
    return pair_of(params.pairs, t + s / segments, s % segments);
}

INLINE const float2 *pair_template(const Pairs &pairs, Pair pair) {
    return pairs.templates.data + pair.t * pairs.templates.stride;
}

INLINE const float2 *pair_segment(const Pairs &pairs, Pair pair) {
    return pairs.segments.data + pair.s * pairs.segments.stride;
}

INLINE float pair_scale(const Pairs &pairs, Pair pair) {
    return __uint_as_float(each_get(pairs.scale, pair.row));
}

INLINE int pair_exponent(const Pairs &pairs, Pair pair) {
    return (int)each_get(pairs.exponent, pair.row);
}

/* scale · 2^(exponent + more). Past the limits no z that is not zero would fit float32 anyway. */
INLINE double pair_scale_wide(const Pairs &pairs, Pair pair, int more = 0) {
    long long exponent = (long long)pair_exponent(pairs, pair) + more;
    exponent = exponent < -700 ? -700 : exponent > 700 ? 700 : exponent;
    return pair_scale(pairs, pair) * __longlong_as_double((exponent + 1023) << 52);
}

/* conj(h) · s, which neither overflows nor underflows. */
INLINE double2 product_wide(float2 h, float2 s) {
    return make_double2((double)h.x * s.x + (double)h.y * s.y,
                        (double)h.x * s.y - (double)h.y * s.x);
}

/* The bins that count. `from` may be past `to`. */
INLINE Range pair_band(const Pairs &pairs, Pair pair) {
    u32 stored = min(pairs.templates.length, pairs.segments.length);
    return {each_get(pairs.kmin, pair.t), min(each_get(pairs.kmax, pair.t), stored)};
}

INLINE Range pair_window(const Pairs &pairs, Pair pair) {
    if (pairs.hop)
        return {0, min(pairs.hop, pairs.row_length - pair.s * pairs.hop)};
    return {each_get(pairs.start, pair.s), min(each_get(pairs.stop, pair.s), pairs.n)};
}

/* A thread's points lie at first + i · step. A Mask has bit i set for some of them. */
typedef u32 Mask;

template <int POINTS> INLINE Mask mask_below(u32 first, u32 step, u32 end) {
    constexpr Mask ALL = ~(Mask)0 >> (8 * sizeof(Mask) - POINTS);
    if (end <= first)
        return 0;
    u32 last = (end - first - 1) / step;
    return last >= POINTS - 1 ? ALL : ((Mask)2 << last) - 1;
}

template <int POINTS> INLINE Mask mask_within(u32 first, u32 step, Range range) {
    return mask_below<POINTS>(first, step, range.to) & ~mask_below<POINTS>(first, step, range.from);
}

/*
 * A thread's bins lie at offsets from these. Templates are loaded as first to be evicted, or they
 * would push an intermediate out of the L2 cache; so is a LONG segment, which cannot stay there.
 */
struct Factors {
    const float2 *h, *s;
};

INLINE Factors factors_at(const Pairs &pairs, Pair pair, u32 first) {
    return {settled(pair_template(pairs, pair) + first),
            settled(pair_segment(pairs, pair) + first)};
}

template <bool LONG = false> INLINE float2 product_at(Factors factors, u32 k, bool counts) {
    float2 h = make_float2(0, 0), s = h;
    if (counts) {
        h = __ldcs(factors.h + k);
        s = LONG ? __ldcs(factors.s + k) : __ldg(factors.s + k);
    }
    return conjugate_times(h, s);
}

/* A scale that is too large turns z into NaN, which sends the pair to the wide kernels. */
template <int LIVE, int POINTS> INLINE void scale_first(float2 (&v)[POINTS], float scale) {
    if (scale != 1) {
        scale = fabsf(scale) <= FAST_SCALE_MAX ? scale : not_a_number();
#pragma unroll
        for (int i = 0; i < LIVE; i++)
            v[i] = scaled(v[i], scale);
    }
}

/* v[i] = the pair's scaled product at bin first + i · step. */
template <int POINTS>
INLINE void product_gather(float2 (&v)[POINTS], const Pairs &pairs, Pair pair, u32 first,
                           u32 step) {
    Range band = pair_band(pairs, pair);
    Factors factors = factors_at(pairs, pair, first);
    u32 bins = band.to - min(band.from, band.to);
#pragma unroll
    for (int i = 0; i < POINTS; i++)
        v[i] = product_at(factors, i * step, first - band.from + i * step < bins);
    scale_first<POINTS>(v, pair_scale(pairs, pair));
}
