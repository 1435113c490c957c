/*
 * Reads a client's samples, whatever their format, in double precision. COMPLEX says whether the
 * request has any complex samples.
 */

#define HELPER extern "C" __global__ void __launch_bounds__(HELPER_THREADS)

/* Without COMPLEX the imaginary part is a constant zero, which costs nothing. */
struct Wide {
    double re;
#if COMPLEX
    double im;
#else
    static constexpr double im = 0;
#endif
};

INLINE Wide wide(double re, double im) {
#if COMPLEX
    return {re, im};
#else
    return {re};
#endif
}

INLINE Wide operator+(Wide a, Wide b) {
    return wide(a.re + b.re, a.im + b.im);
}

INLINE Wide operator-(Wide a, Wide b) {
    return wide(a.re - b.re, a.im - b.im);
}

INLINE Wide operator*(Wide a, double factor) {
    return wide(a.re * factor, a.im * factor);
}

/* conj(a) · b */
INLINE Wide wide_product(Wide a, Wide b) {
    return wide(COMPLEX ? a.re * b.re + a.im * b.im : a.re * b.re, a.re * b.im - a.im * b.re);
}

INLINE double wide_power(Wide a) {
    return wide_product(a, a).re;
}

INLINE bool wide_is_finite(Wide a) {
    return isfinite(a.re) && (!COMPLEX || isfinite(a.im));
}

INLINE Wide sample_load(const SampleRows &rows, u32 row, u32 i) {
    u64 at = row * rows.stride + i;
    if (rows.format == FORMAT_FLOAT32)
        return wide(__ldg((const float *)rows.data + at), 0);
    if (rows.format == FORMAT_INT32)
        return wide(__ldg((const int *)rows.data + at), 0);
    if (!COMPLEX || rows.format == FORMAT_FLOAT64)
        return wide(__ldg((const double *)rows.data + at), 0);
    if (rows.format == FORMAT_COMPLEX64) {
        float2 sample = __ldg((const float2 *)rows.data + at);
        return wide(sample.x, sample.y);
    }
    double2 sample = __ldg((const double2 *)rows.data + at);
    return wide(sample.x, sample.y);
}

INLINE Wide levelled(Wide sample, const Level &level) {
    return (sample - wide(level.offset_re, level.offset_im)) * level.unit;
}

/* The signal is zero beyond its ends. A sample that no wanted lag covers reads as a gap. */
INLINE Wide signal_at(const SeriesParams &params, u32 c, const Channel &channel, long long i) {
    if (i >= channel.from && i < channel.to)
        return levelled(sample_load(params.signal, c, (u32)i), channel.level);
    bool padding = params.lead < 0 && (i < 0 || i >= params.signal.length);
    return padding ? levelled(wide(0, 0), channel.level) : wide(__uint_as_float(RECORD_VOID), 0);
}

/* Stores a sample of a row that is to be transformed, or of the stack. */
INLINE void narrow_store(float *row, u64 i, Wide sample, bool complex) {
    if (complex)
        ((float2 *)row)[i] = make_float2((float)sample.re, (float)sample.im);
    else
        row[i] = (float)sample.re;
}

INLINE u64 ordered_bits(double value) {
    u64 bits = __double_as_longlong(value);
    return bits >> 63 ? ~bits : bits | 1ull << 63;
}

/* Each group of `lanes` threads reads one piece of one row. */
HELPER series_survey(const SurveyParams params) {
    constexpr int PARTS = COMPLEX ? 4 : 2;
    u64 group = ((u64)blockIdx.x * HELPER_THREADS + threadIdx.x) / params.lanes;
    u32 row = group / params.pieces, lane = threadIdx.x % params.lanes;
    bool live = row < params.rows.count;
    u32 from = live && params.channels ? params.channels[row].from : 0;
    u32 to = !live ? 0 : params.channels ? params.channels[row].to : params.rows.length;
    from += group % params.pieces * params.lanes * SURVEY_POINTS;
    to = min(to, from + params.lanes * SURVEY_POINTS);
    double nothing = __uint_as_float(RECORD_VOID);
    double extremes[4] = {nothing, nothing, nothing, nothing};
    bool gaps = false;
#pragma unroll 8
    for (u32 i = from + lane; i < to; i += params.lanes) {
        Wide sample = sample_load(params.rows, row, i);
        double parts[4] = {sample.re, -sample.re, sample.im, -sample.im};
        bool finite = wide_is_finite(sample);
        gaps |= !finite;
#pragma unroll
        for (int part = 0; part < PARTS; part++)
            extremes[part] = fmax(extremes[part], finite ? parts[part] : nothing);
    }
    if (gaps)
        params.surveys[row].gaps = 1;
#pragma unroll
    for (int part = 0; part < PARTS; part++) {
        double extreme = extremes[part];
        for (u32 distance = params.lanes / 2; distance; distance /= 2)
            extreme = fmax(extreme, __shfl_xor_sync(ALL_LANES, extreme, distance));
        if (lane || !isfinite(extreme))
            continue;
        u64 *known = params.surveys[row].extremes + part;
        if (ordered_bits(extreme) > *(volatile u64 *)known)
            atomicMax(known, ordered_bits(extreme));
    }
}
