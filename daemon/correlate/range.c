/*
 * A product, a sum or a power can leave float32's range although z itself fits. Guarding against
 * that in every kernel would slow ordinary data down, so a slice goes through up to three steps:
 *
 * 1. The float32 kernels run. They only note whether some samples were very faint, very loud or not
 *    finite. Usually none were, and the slice is done.
 * 2. Each pair is gauged: its largest product is found in double precision, and its rows are
 * checked for NaN and infinity. If only zeros or skipped pairs raised the doubt, the first result
 * stands.
 * 3. Otherwise the wide kernels redo the slice. They divide each pair's products by the largest,
 * let cuFFT transform those, and scale and compare the samples in double precision.
 */
#include "daemon/correlate/range.h"

#include <float.h>
#include <inttypes.h>
#include <math.h>

#include "daemon/correlate/engines/engine.h"
#include "daemon/correlate/engines/sources.h"
#include "daemon/correlate/sizes.h"

enum { GAIN_EXPONENT_MAX = 90 };

/* The magnitudes that an output holds with all its digits, less a margin for the kernels' estimate.
 */
typedef struct {
    double least, most;
} Magnitudes;

static Magnitudes output_magnitudes(OutputKind output) {
    if (output == OUTPUT_HALF)
        return (Magnitudes){0x1p-11, 65504};
    return output == OUTPUT_POWER ? (Magnitudes){0x1p-60, 0x1p63} : (Magnitudes){0x1p-120, 0x1p127};
}

static int correlation_exponent(const Correlation *correlation) {
    return (int32_t)correlation->pairs.exponent.value;
}

bool range_allows_fast(const Correlation *correlation) {
    int exponent = correlation_exponent(correlation);
    return !correlation->load && !correlation->store && !correlation->series.data &&
           !correlation->pairs.exponent.values && exponent >= -GAIN_EXPONENT_MAX &&
           exponent <= GAIN_EXPONENT_MAX;
}

static uint32_t power_bits(double magnitude) {
    double power = magnitude * magnitude;
    return power > FLT_MAX ? POWER_INFINITE : each_float((float)power).value;
}

/* The greatest float32 that is at most `value`, and not below the least finite one. */
static float float_below(double value) {
    float nearest = (float)fmax(fmin(value, FLT_MAX), -FLT_MAX);
    return nearest > value && nearest > -FLT_MAX ? nextafterf(nearest, -INFINITY) : nearest;
}

/* The least rank, as kernels/sink.cu defines it, of a sample above the threshold. */
static uint32_t threshold_level(Measure measure, double threshold) {
    if (measure == MEASURE_MAGNITUDE)
        return threshold < 0 ? 0 : each_float(float_below(threshold * threshold)).value + 1;
    uint32_t bits = each_float(float_below(threshold) + 0.0F).value;
    return (bits >> 31 ? ~bits : bits | 1U << 31) + 1;
}

/* Below this magnitude, before the gain, a power or the stored value would lose digits. */
static double range_faint(const Correlation *correlation) {
    double least = output_magnitudes(correlation->output).least;
    return fmax(0x1p-50, ldexp(least, -correlation_exponent(correlation)));
}

double range_least(const Correlation *correlation) {
    Each each = correlation->pairs.scale;
    float scale = FAST_SCALE_MAX;
    if (!each.values)
        memcpy(&scale, &each.value, sizeof scale);
    return fmax(range_faint(correlation), (double)fabsf(scale) * FAST_PRODUCT_MIN);
}

void range_bounds_set(const Correlation *correlation, Sink *sink) {
    int exponent = correlation_exponent(correlation);
    double threshold = ldexp(correlation->threshold, -exponent);
    sink->gain = ldexpf(1, exponent);
    sink->inverse_gain = ldexpf(1, -exponent);
    sink->level = threshold_level(correlation->measure, threshold);
    sink->faint = range_faint(correlation);
    sink->ceiling = power_bits(ldexp(output_magnitudes(correlation->output).most, -exponent));
    bool faint_is_harmless = correlation->output == OUTPUT_PEAKS &&
                             !correlation->thresholds.values &&
                             threshold >= range_least(correlation);
    sink->floor = faint_is_harmless ? 0 : power_bits(range_least(correlation));
}

bool range_gauge(PairsParams params, Stream *stream, Error *error) {
    uint64_t per_row = pairs_per_row(&params.pairs);
    uint64_t end = (params.sink.first_row + params.sink.rows) * per_row;
    uint64_t step = launch_pairs(stream_device(stream), params.pairs.n);
    params.bins = pairs_stored_bins(&params.pairs);
    for (uint64_t first = params.sink.first_row * per_row; first < end; first += step) {
        params.span = span_at(&params.pairs, first, min_u64(end - first, step));
        if (!rows_launch("gauge_pairs", &params, params.bins, GAUGE_POINTS, stream, error))
            return false;
    }
    return true;
}

bool range_judge(PairsParams params, bool wide, Stream *stream, Error *error) {
    uint64_t per_row = pairs_per_row(&params.pairs);
    params.bins = pairs_stored_bins(&params.pairs);
    params.span =
        span_at(&params.pairs, params.sink.first_row * per_row, params.sink.rows * per_row);
    return program_run(engine_rows_source, wide ? "judge_wide" : "judge_fast", params.span.count,
                       &params, stream, error);
}

static const char *output_type(OutputKind output) {
    return output == OUTPUT_HALF ? "float16" : "float32";
}

bool range_check(const Correlation *correlation, const Sink *sink, const Totals *totals,
                 Error *error) {
    static const char SKIP[] = "give nonfinite 'skip' to leave such pairs out";
    if (!totals->fault)
        return true;
    const Pairs *pairs = &correlation->pairs;
    uint32_t marks = ~totals->fault & 0xff;
    Span span = span_at(pairs, sink->first_row * pairs_per_row(pairs) + (~totals->fault >> 8), 1);
    uint64_t t = (uint64_t)span.first_template + correlation->first_template;
    uint64_t s = (uint64_t)(pairs->hop ? 0 : span.first_segment) + correlation->first_segment;
    if (marks & (MARK_TEMPLATE | MARK_SEGMENT))
        return fail(error, ERR_BAD_ARGUMENT, "%s %" PRIu64 " has a NaN or an infinity; %s",
                    marks & MARK_SEGMENT ? "segment" : "template", marks & MARK_SEGMENT ? s : t,
                    SKIP);
    const char *value = correlation->output == OUTPUT_POWER ? "|z|^2" : "z";
    if (marks & MARK_SCALE)
        error_set(error, ERR_BAD_ARGUMENT, "the scale is a NaN or an infinity; %s", SKIP);
    else if (marks & MARK_OVERFLOW)
        error_set(error, ERR_BAD_ARGUMENT, "%s is too large for %s; give a smaller scale", value,
                  output_type(correlation->output));
    else if (marks & MARK_SPOILT)
        error_set(error, ERR_BAD_ARGUMENT, "z is not finite after the load callback; %s", SKIP);
    else
        error_set(error, ERR_BAD_ARGUMENT, "%s is too small for %s; give a larger scale", value,
                  output_type(correlation->output));
    return fail_within(error, "template %" PRIu64 " with segment %" PRIu64, t, s);
}
