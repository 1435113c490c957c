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

/* A kernel that knows the format as it is compiled can have many loads under way at once. */
constexpr int ANY_FORMAT = -1;

template <int FORMAT = ANY_FORMAT> INLINE Wide sample_load(const SampleRows &rows, u32 row, u32 i) {
    u32 format = FORMAT == ANY_FORMAT ? rows.format : FORMAT;
    u64 first = row * rows.stride;
    if (format == FORMAT_FLOAT32)
        return wide(__ldg((const float *)rows.data + first + i), 0);
    if (format == FORMAT_INT32)
        return wide(__ldg((const int *)rows.data + first + i), 0);
    if (!COMPLEX || format == FORMAT_FLOAT64)
        return wide(__ldg((const double *)rows.data + first + i), 0);
    if (format == FORMAT_COMPLEX64) {
        float2 sample = __ldg((const float2 *)rows.data + first + i);
        return wide(sample.x, sample.y);
    }
    double2 sample = __ldg((const double2 *)rows.data + first + i);
    return wide(sample.x, sample.y);
}

/* Calls function<FORMAT>(...). On the CPU device a short compile counts for more. */
#if defined(__CUDA_ARCH__) && COMPLEX
#define FOR_FORMAT(format, function, ...)                                 \
    (format == FORMAT_COMPLEX64 ? function<FORMAT_COMPLEX64>(__VA_ARGS__) \
                                : function<ANY_FORMAT>(__VA_ARGS__))
#elif defined(__CUDA_ARCH__)
#define FOR_FORMAT(format, function, ...)                             \
    (format == FORMAT_FLOAT32 ? function<FORMAT_FLOAT32>(__VA_ARGS__) \
     : format == FORMAT_INT32 ? function<FORMAT_INT32>(__VA_ARGS__)   \
                              : function<FORMAT_FLOAT64>(__VA_ARGS__))
#else
#define FOR_FORMAT(format, function, ...) function<ANY_FORMAT>(__VA_ARGS__)
#endif

INLINE Wide levelled(Wide sample, const Level &level) {
    return (sample - wide(level.offset_re, level.offset_im)) * level.unit;
}

/* A channel's samples from some lag on. The `count` from `from` on are read from its row. */
struct Reach {
    const SampleRows &rows;
    u32 c;
    Level level;
    u32 first, from, count;
    Wide before, after; /* the samples on either side of those */
};

/*
 * The signal is zero beyond its ends, where a mode has lags there. Otherwise the samples that no
 * wanted lag covers read as gaps.
 */
INLINE Reach reach_of(const SeriesParams &params, u32 c, long long lag) {
    const Channel &channel = params.channels[c];
    long long first = params.lead + lag;
    Wide gap = wide(__uint_as_float(RECORD_VOID), 0);
    Wide padding = params.lead < 0 ? levelled(wide(0, 0), channel.level) : gap;
    return {params.signal, c,
            channel.level, (u32)first,
            channel.from,  channel.to - channel.from,
            padding,       channel.to == params.signal.length ? padding : gap};
}

template <int FORMAT = ANY_FORMAT> INLINE Wide reach_at(const Reach &reach, u32 i) {
    u32 at = reach.first + i;
    bool stored = at - reach.from < reach.count;
    Wide sample = levelled(sample_load<FORMAT>(reach.rows, reach.c, stored ? at : 0), reach.level);
    return stored ? sample : (int)(at - reach.from) < 0 ? reach.before : reach.after;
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

template <int FORMAT> INLINE void survey_piece(const SurveyParams &params) {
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
        Wide sample = sample_load<FORMAT>(params.rows, row, i);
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

/* Each group of `lanes` threads reads one piece of one row. */
HELPER series_survey(const SurveyParams params) {
    FOR_FORMAT(params.rows.format, survey_piece, params);
}
