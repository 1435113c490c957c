/*
 * The wide kernels, which are right for any finite input, and the kernels that decide when they are
 * needed. range.c explains how they work together.
 */

INLINE bool is_finite(float2 z) {
    return fabsf(z.x) <= 0x1.fffffep127f && fabsf(z.y) <= 0x1.fffffep127f;
}

/* Below this size, float32's steps are more than 1e-5 of a value. */
INLINE bool keeps_digits(float2 z) {
    return fmaxf(fabsf(z.x), fabsf(z.y)) >= 0x1p-132f;
}

INLINE double two_to(int exponent) {
    return __longlong_as_double((long long)(exponent + 1023) << 52);
}

/* The gauge of the row's first pair also takes the marks of the row's output. */
INLINE Gauge *row_gauge(const PairsParams &params, Pair pair) {
    const Pairs &pairs = params.pairs;
    return params.sink.gauges +
           (pair.row - params.sink.first_row) * (pairs.hop ? pairs.segments.count : 1);
}

INLINE Gauge *pair_gauge(const PairsParams &params, Pair pair) {
    return row_gauge(params, pair) + (params.pairs.hop ? pair.s : 0);
}

INLINE int gauge_exponent(const Gauge &gauge) {
    return gauge.exponent ? (int)gauge.exponent - GAUGE_BIAS : 0;
}

/* A stale value only costs an atomic operation that was not needed. */
INLINE void gauge_mark(Gauge *gauge, u32 marks) {
    if (marks & ~gauge->marks)
        atomicOr(&gauge->marks, marks);
}

INLINE double2 product_marked(Factors factors, u32 k, u32 &marks) {
    float2 h = __ldg(factors.h + k), s = __ldg(factors.s + k);
    marks |= (is_finite(h) ? 0 : MARK_TEMPLATE) | (is_finite(s) ? 0 : MARK_SEGMENT);
    return product_wide(h, s);
}

/* Finds each pair's largest product, and whether its rows are finite within its band. */
HELPER gauge_pairs(const PairsParams params) {
    Stretch stretch = stretch_of<GAUGE_POINTS>(params, params.bins);
    if (!stretch.live)
        return;
    Range band = pair_band(params.pairs, stretch.pair);
    Factors factors = factors_at(params.pairs, stretch.pair, 0);
    u32 end = min(band.to, stretch.first + GAUGE_POINTS * params.lanes), marks = 0;
    double largest = 0;
#pragma unroll 4
    for (u32 k = stretch.first; k < end; k += params.lanes) {
        if (k >= band.from) {
            double2 product = product_marked(factors, k, marks);
            largest = fmax(largest, fmax(fabs(product.x), fabs(product.y)));
        }
    }
    Gauge *gauge = pair_gauge(params, stretch.pair);
    u32 exponent = marks ? 0 : (u32)(__double_as_longlong(largest) >> 52);
    if (exponent > gauge->exponent)
        atomicMax(&gauge->exponent, exponent);
    gauge_mark(gauge, marks);
}

/* As product_rows. A callback must be given the true product, so then it is not normalised. */
HELPER product_rows_wide(const PairsParams params) {
    Stretch stretch = stretch_of<PRODUCT_POINTS>(params, params.bins);
    if (!stretch.live)
        return;
    Gauge *gauge = pair_gauge(params, stretch.pair);
    Range band = pair_band(params.pairs, stretch.pair);
    Factors factors = factors_at(params.pairs, stretch.pair, 0);
    double factor = params.sink.normalised ? two_to(-gauge_exponent(*gauge))
                                           : pair_scale_wide(params.pairs, stretch.pair);
    float2 values[PRODUCT_POINTS] = {};
    u32 marks = 0;
#pragma unroll
    for (u32 i = 0; i < PRODUCT_POINTS; i++) {
        u32 k = stretch.first + i * params.lanes;
        if (k >= band.from && k < band.to) {
            double2 product = product_marked(factors, k, marks);
            values[i] = make_float2(product.x * factor, product.y * factor);
            marks |= is_finite(values[i]) ? 0 : MARK_OVERFLOW;
        }
    }
#pragma unroll
    for (u32 i = 0; i < PRODUCT_POINTS; i++)
        if (stretch.first + i * params.lanes < params.bins)
            stretch.work[i * params.lanes] = values[i];
    gauge_mark(gauge, marks);
}

/* A sample of z in double precision and as float32. */
struct WideSample {
    double re, im;
    float2 z;
};

INLINE double wide_power(const WideSample &sample) {
    return sample.re * sample.re + sample.im * sample.im;
}

/* A power's rank has 10 bits of exponent and 22 of fraction, which covers every float32 z. */
INLINE u32 wide_rank(const Sink &sink, const WideSample &sample) {
    if (sink.measure == MEASURE_REAL)
        return real_rank(sample.z.x);
    double power = fmin(fmax(wide_power(sample), 0x1p-511), 0x1p511);
    return (u32)((__double_as_longlong(power) >> 30) - (512ll << 22));
}

INLINE bool wide_passes(const Sink &sink, const WideSample &sample, double threshold) {
    if (sink.measure == MEASURE_REAL)
        return sample.re > threshold;
    return threshold < 0 || wide_power(sample) > threshold * threshold;
}

INLINE u32 marks_of(bool fits, bool nonzero, bool shown) {
    return (fits ? 0 : MARK_OVERFLOW) | (nonzero ? MARK_NONZERO : 0) | (shown ? MARK_SHOWN : 0);
}

/* Stores the thread's sample i, and returns its marks. */
INLINE u32 wide_store(const Sink &sink, const Samples &samples, u32 i, const WideSample &sample) {
    bool nonzero = sample.re != 0 || sample.im != 0;
    u32 at = i * samples.step;
    if (sink.output == OUTPUT_COMPLEX) {
        dense_place<float2>(sink, samples)[at] = sample.z;
        return marks_of(is_finite(sample.z), nonzero, keeps_digits(sample.z));
    }
    if (sink.output == OUTPUT_HALF) {
        dense_place<u32>(sink, samples)[at] = pack_halves(sample.z);
        double size = fmax(fabs(sample.re), fabs(sample.im));
        return marks_of(size < 65520, nonzero, size >= 0x1p-14);
    }
    float value = sink.output == OUTPUT_REAL ? sample.z.x : (float)wide_power(sample);
    dense_place<float>(sink, samples)[at] = value;
    float2 stored = make_float2(value, 0);
    return marks_of(is_finite(stored), nonzero,
                    keeps_digits(sink.output == OUTPUT_REAL ? sample.z : stored));
}

/* The thread's sample i before its factor: from the series, or else from what cuFFT left. */
INLINE float2 stretch_sample(const PairsParams &params, const Stretch &stretch, u32 i) {
    const Series &series = params.series;
    if (!series.data)
        return __ldg(stretch.work + i * params.lanes);
    u64 at = stretch.pair.row * series.stride + stretch.first + i * params.lanes;
    return series.real ? make_float2(__ldg(series.data + at), 0)
                       : __ldg((const float2 *)series.data + at);
}

INLINE double stretch_factor(const PairsParams &params, Pair pair) {
    if (params.series.data)
        return pair_scale_wide(params.pairs, pair);
    return params.sink.normalised
               ? pair_scale_wide(params.pairs, pair, gauge_exponent(*pair_gauge(params, pair)))
               : 1;
}

/* Whether none of the thread's samples can be a peak or need a mark, which is quick to find out. */
INLINE bool stretch_is_quiet(const PairsParams &params, const Stretch &stretch, Mask inside,
                             double factor, double threshold) {
    float largest = 0;
#pragma unroll
    for (u32 i = 0; i < SINK_POINTS; i++) {
        float2 value = inside >> i & 1 ? stretch_sample(params, stretch, i) : make_float2(0, 0);
        float size = fabsf(value.x) + fabsf(value.y);
        largest = size != size && !params.series.data ? __uint_as_float(POWER_INFINITE)
                                                      : fmaxf(largest, size);
    }
    return largest * fabs(factor) * 1.001 < fmin(threshold, 0x1p127);
}

/* As sink_rows, in double precision. A NaN in a series is a gap. */
HELPER sink_rows_wide(const PairsParams params) {
    const Sink &sink = params.sink;
    Stretch stretch = stretch_of<SINK_POINTS>(params, params.pairs.n);
    Pair pair = stretch.pair;
    Samples samples =
        samples_of<SINK_POINTS>(params, pair, stretch.live, stretch.first, params.lanes);
    double factor = stretch_factor(params, pair);
    double threshold = sink.thresholds ? sink.thresholds[pair.t] : sink.threshold;
    if (sink.output == OUTPUT_PEAKS &&
        stretch_is_quiet(params, stretch, samples.inside, factor, threshold))
        return;
    bool dense = sink.output != OUTPUT_MAX && sink.output != OUTPUT_PEAKS;
    u32 marks = 0;
    u64 key = 0;
    float2 best = make_float2(0, 0);
#pragma unroll 4
    for (u32 i = 0; i < SINK_POINTS; i++) {
        if (!(samples.inside >> i & 1))
            continue;
        float2 value = stretch_sample(params, stretch, i);
        WideSample sample = {value.x * factor, value.y * factor};
        sample.z = make_float2(sample.re, sample.im);
        bool spoilt = !(fabs(factor) < 0x1p1023) || (!params.series.data && !is_finite(value));
        u32 index = samples.first + i * samples.step;
        if (spoilt || value.x != value.x || value.y != value.y) {
            float nan = not_a_number();
            marks |= spoilt ? MARK_SPOILT : 0;
            if (dense)
                wide_store(sink, samples, i, {nan, nan, make_float2(nan, nan)});
        } else if (dense) {
            marks |= wide_store(sink, samples, i, sample);
        } else if (sink.output == OUTPUT_MAX || wide_passes(sink, sample, threshold)) {
            u32 rank = wide_rank(sink, sample);
            marks |= marks_of(is_finite(sample.z), sample.re != 0 || sample.im != 0,
                              keeps_digits(sample.z));
            if (sink.output == OUTPUT_PEAKS) {
                peak_add(params, samples, index, rank, sample.z);
            } else if (key_of(rank, index) > key) {
                key = key_of(rank, index);
                best = sample.z;
            }
        } else {
            marks |= is_finite(sample.z) ? 0 : MARK_OVERFLOW;
        }
    }
    if (sink.output == OUTPUT_MAX) {
        bool loudest = key_rank(key) == lanes_max(key_rank(key), params.lanes);
        cell_store(params, samples, stretch.live, stretch.cell, params.lanes, loudest ? key : 0,
                   best);
    }
    gauge_mark(row_gauge(params, pair), marks);
}

/*
 * Whether the float32 kernels were right for the pair. The largest |z| is at least the largest
 * product, and at most the sum of all.
 */
INLINE bool pair_is_ordinary(const PairsParams &params, Pair pair, const Gauge &gauge) {
    double scale = fabs(pair_scale(params.pairs, pair));
    double product = gauge.exponent ? two_to(gauge_exponent(gauge)) : 0;
    double most = 3 * product * scale * params.bins;
    return scale <= FAST_SCALE_MAX && product < 0x1p120 &&
           most * most < __uint_as_float(min(params.sink.ceiling, POWER_INFINITE - 1)) &&
           (most == 0 || (product >= FAST_PRODUCT_MIN && product * scale >= params.sink.faint));
}

/* A thread for each pair of the slice adds its part to the verdict in the totals. */
INLINE void pairs_judge(const PairsParams &params, bool wide) {
    const Sink &sink = params.sink;
    u32 number = piece_of(1).number;
    if (number >= params.span.count)
        return;
    Pair pair = pair_at(params, number);
    Range window = pair_window(params.pairs, pair);
    if (window.from >= window.to)
        return;
    Gauge gauge = sink.gauges[number];
    u32 marks = gauge.marks;
    marks |= is_finite(make_float2(pair_scale(params.pairs, pair), 0)) ? 0 : MARK_SCALE;
    bool overflow = marks & MARK_OVERFLOW && !(marks & MARKS_INPUT);
    bool nonfinite = !overflow && marks & (MARKS_INPUT | MARK_SPOILT);
    bool vanished = (marks & (MARK_NONZERO | MARK_SHOWN)) == MARK_NONZERO && !sink.may_vanish;
    bool skipped = nonfinite && sink.skip_nonfinite;
    if (skipped)
        atomicAdd(&sink.totals->nonfinite, 1u);
    else if (nonfinite || overflow || vanished)
        atomicMax(&sink.totals->fault, ~((u64)number << 8 | marks));
    /* A skipped pair's dense row is to be NaN, and the float32 kernels may have left infinities. */
    bool dense = sink.output != OUTPUT_MAX && sink.output != OUTPUT_PEAKS;
    if (!wide && (skipped ? dense : !pair_is_ordinary(params, pair, gauge)))
        sink.totals->redo = 1;
}

HELPER judge_fast(const PairsParams params) {
    pairs_judge(params, false);
}

HELPER judge_wide(const PairsParams params) {
    pairs_judge(params, true);
}
