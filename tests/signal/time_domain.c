/* correlate_time against the defining sum. */
#include <math.h>

#include "tests/signal/suites.h"

typedef struct {
    uint32_t signal, length, count;
    bool real, full;
    kiln_path path;
} Case;

typedef struct {
    Case is;
    Complex *signal, *templates;
    float *scales;
    uint32_t outputs;
    kiln_correlate_time_options options;
} Series;

static kiln_buffer samples_upload(kiln *k, Complex *samples, size_t count, bool real) {
    if (!real)
        return test_upload(k, samples, count * sizeof *samples);
    float *parts = test_memory(count * sizeof *parts);
    for (size_t i = 0; i < count; i++)
        samples[i] = parts[i] = crealf(samples[i]);
    return test_upload(k, parts, count * sizeof *parts);
}

static Series series_new(kiln *k, Case is) {
    size_t stride = is.length + 3;
    Series series = {is, random_samples(is.signal), random_samples(is.count * stride),
                     test_memory(is.count * sizeof(float))};
    for (uint32_t t = 0; t < is.count; t++)
        series.scales[t] = (float)(1 + random_uniform() / 4);
    series.outputs =
        is.full ? is.signal + is.length - 1 : (uint32_t)abs((int)is.signal - (int)is.length) + 1;
    series.options = (kiln_correlate_time_options){
        sizeof series.options,
        .signal = {samples_upload(k, series.signal, is.signal, is.real)},
        .signal_length = is.signal,
        .templates = {samples_upload(k, series.templates, is.count * stride, is.real), is.count,
                      is.length, 0, stride},
        .real = is.real,
        .full = is.full,
        .scale = {series.scales, is.count},
        .path = is.path};
    return series;
}

/* `valid` is the middle of `full`, whose sample f has the template's last sample on the signal's f.
 */
static Wide *series_expected(const Series *series, uint32_t t) {
    Case is = series->is;
    int64_t skipped = is.full ? 0 : (int64_t)min_u64(is.signal, is.length) - 1;
    const Complex *h = series->templates + t * series->options.templates.stride;
    Wide *z = test_memory(series->outputs * sizeof *z);
    for (int64_t j = 0; j < series->outputs; j++) {
        for (int64_t m = 0; m < is.length; m++) {
            int64_t at = j + skipped - (is.length - 1) + m;
            if (at >= 0 && at < is.signal)
                z[j] += series->scales[t] * conj(h[m]) * series->signal[at];
        }
    }
    return z;
}

static void *series_dense(kiln *k, const Series *series, kiln_output_kind output, size_t size) {
    kiln_correlate_time_options options = series->options;
    size_t bytes = (size_t)series->is.count * series->outputs * size;
    options.output = output;
    options.out.buffer = poisoned_buffer(k, bytes + 1);
    kiln_ok(k, kiln_correlate_time(k, &options, NULL));
    char *rows = test_download(k, options.out.buffer, bytes + 1);
    check_int(rows[bytes], ==, POISON);
    return rows;
}

static void series_check_records(kiln *k, const Series *series, const Complex *z,
                                 kiln_output_kind output, uint32_t cluster) {
    kiln_correlate_time_options options = series->options;
    options.output = output;
    options.cluster = cluster;
    if (output == KILN_OUTPUT_PEAKS)
        options.threshold = 0.9 * sqrt(series->is.length);
    kiln_peak *expected =
        test_memory((size_t)series->is.count * series->outputs * sizeof *expected);
    size_t count = 0;
    for (uint32_t t = 0; t < series->is.count; t++)
        count += expected_records((Row){z + (size_t)t * series->outputs, t, 0, 0, series->outputs},
                                  output, options.threshold, cluster, expected + count);
    kiln_peaks *peaks = NULL;
    kiln_ok(k, kiln_correlate_time(k, &options, &peaks));
    test_defer(free, peaks);
    check_records(peaks, expected, count, "correlate_time");
}

SIGNAL_TEST(test_time_domain) {
    static const Case CASES[] = {
        {9000, 300, 3, false, false, KILN_PATH_FUSED},
        {9000, 300, 2, true, true, KILN_PATH_FUSED},
        {9000, 257, 3, true, false, KILN_PATH_CUFFT},
        {5000, 100, 2, false, true, KILN_PATH_CUFFT},
        {3000, 1, 2, false, true},
        {1, 1, 1, true, false},
        {700, 700, 2, false, false},
        {40, 900, 2, false, false},
        {40, 900, 2, true, true},
    };
    kiln *k = test_connect();
    for (size_t i = 0; i < COUNT_OF(CASES); i++) {
        Series series = series_new(k, CASES[i]);
        const Complex *z = series_dense(k, &series, KILN_OUTPUT_COMPLEX, sizeof *z);
        const float *real = series_dense(k, &series, KILN_OUTPUT_REAL, sizeof *real);
        char what[32];
        snprintf(what, sizeof what, "case %zu", i);
        for (uint32_t t = 0; t < series.is.count; t++)
            check_close(widen(z + (size_t)t * series.outputs, series.outputs),
                        series_expected(&series, t), series.outputs,
                        series.outputs > 1 ? 1e-5 : 1e-3, what);
        for (size_t j = 0; j < (size_t)series.is.count * series.outputs; j++)
            check(real[j] == crealf(z[j]), "%s: real sample %zu differs", what, j);
        series_check_records(k, &series, z, KILN_OUTPUT_MAX, 0);
        series_check_records(k, &series, z, KILN_OUTPUT_PEAKS, 0);
        series_check_records(k, &series, z, KILN_OUTPUT_PEAKS, 333);
    }
}

/* More templates than are transformed at once. */
SIGNAL_TEST(test_time_domain_many_templates) {
    kiln *k = test_connect();
    Series series = series_new(k, (Case){20, 4, 8200});
    const Complex *z = series_dense(k, &series, KILN_OUTPUT_COMPLEX, sizeof *z);
    for (uint32_t t = 8180; t < series.is.count; t++)
        check_close(widen(z + (size_t)t * series.outputs, series.outputs),
                    series_expected(&series, t), series.outputs, 1e-5, "a late template");
    series_check_records(k, &series, z, KILN_OUTPUT_MAX, 0);
}
