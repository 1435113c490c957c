/* The C calls for banks: one in host memory, one made from knots, and one of several channels. */
#include <math.h>

#include "tests/signal/suites.h"

/* Template t is the segment, delayed by t samples and stored between rows of NaN. */
static Complex *delayed_copies(const Complex *segment, uint32_t n, uint32_t count) {
    Complex *bank = test_memory((size_t)count * (n + 1) * sizeof *bank);
    Wide *roots = test_memory(n * sizeof *roots);
    for (uint32_t k = 0; k < n; k++)
        roots[k] = root_of_unity(k, n);
    for (uint64_t t = 0; t < count; t++) {
        for (uint32_t k = 0; k < n; k++)
            bank[t * (n + 1) + k] = (Complex)(segment[k] * roots[t * k % n]);
        bank[t * (n + 1) + n] = NAN;
    }
    return bank;
}

/* More than two of the library's slots, so that each is used again. */
SIGNAL_TEST(test_bank_in_host_memory) {
    enum { N = 1 << 14, COUNT = 600, KEPT = 300 };
    kiln *k = test_connect();
    Complex *segment = random_samples(N);
    Complex *bank = delayed_copies(segment, N, COUNT);
    double *scales = test_memory(COUNT * sizeof *scales);
    double energy = 0;
    for (uint32_t i = 0; i < N; i++)
        energy += creal(segment[i] * conj(segment[i]));
    for (uint32_t t = 0; t < COUNT; t++)
        scales[t] = (t % 2 ? 2 : 1) / energy;
    kiln_correlate_options options = {sizeof options,
                                      N,
                                      {0, COUNT, N, .stride = N + 1},
                                      {test_upload(k, segment, N * sizeof *segment), 1, N},
                                      .wide_scale = {scales, COUNT},
                                      .host_templates = (const float *)bank};
    for (; options.max_peaks <= KEPT; options.max_peaks += KEPT) {
        kiln_peaks *peaks = NULL;
        kiln_ok(k, kiln_correlate(k, &options, &peaks));
        check_int(peaks->total, ==, COUNT);
        check_int(peaks->count, ==, options.max_peaks ? KEPT : COUNT);
        for (uint32_t i = 0; i < peaks->count; i++) {
            uint32_t t = options.max_peaks ? 2 * i + 1 : i;
            check_int(peaks->records[i].template_index, ==, t);
            check_int(peaks->records[i].index, ==, t);
            assert_true(fabs(peaks->records[i].re - scales[t] * energy) < 1e-4);
        }
        free(peaks);
    }

    options.max_peaks = 0;
    options.output = KILN_OUTPUT_REAL;
    options.stop = KILN_INDEX(COUNT);
    options.crop = true;
    size_t size = (size_t)COUNT * COUNT * sizeof(float);
    options.out.buffer = poisoned_buffer(k, size);
    kiln_ok(k, kiln_correlate(k, &options, NULL));
    const float *rows = test_download(k, options.out.buffer, size);
    for (uint32_t t = 0; t < COUNT; t++)
        assert_true(fabs(rows[t * COUNT + t] - scales[t] * energy) < 1e-4);

    bank[599 * (N + 1)] = NAN;
    kiln_set_checked(k, true);
    kiln_fails(k, kiln_correlate(k, &options, NULL), KILN_BAD_ARGUMENT, "template 599");
}

/* A flat template whose phase falls by a turn every 8 bins, in 4 bands of 25 bins. */
SIGNAL_TEST(test_knots_and_norms) {
    enum { LENGTH = 128, BANDS = 4 };
    kiln *k = test_connect();
    const kiln_knot knots[] = {{5, 3, 0}, {55, 3, -2 * M_PI * 100 / 8}};
    kiln_from_knots_options make = {
        sizeof make,
        {test_upload(k, knots, sizeof knots)},
        2,
        {(const uint32_t[]){0, 2}, 2},
        .spacing = 0.5,
        .kmax = KILN_INDEX(110),
        .out = {poisoned_buffer(k, LENGTH * sizeof(Complex)), 1, LENGTH}};
    kiln_ok(k, kiln_from_knots(k, &make));
    Wide expected[LENGTH] = {0};
    for (uint32_t i = 0; i < 100; i++)
        expected[10 + i] = 3 * conj(root_of_unity(i, 8));
    const Complex *row = test_download(k, make.out.buffer, LENGTH * sizeof *row);
    check_close(widen(row, LENGTH), expected, LENGTH, 2e-6, "a template from knots");

    struct {
        double norm;
        float scale;
        uint32_t edges[BANDS + 1];
    } * found;
    kiln_buffer results = poisoned_buffer(k, sizeof *found);
    kiln_norms_options measure = {sizeof measure,        make.out,
                                  .factor = 4,           .bands = KILN_INDEX(BANDS),
                                  .norm = {results},     .scale = {results, 8},
                                  .edges = {results, 12}};
    kiln_ok(k, kiln_norms(k, &measure));
    found = test_download(k, results, sizeof *found);
    assert_true(fabs(found->norm - 3600) < 0.01 && fabs(found->scale - 4.0 / 60) < 1e-6);
    for (uint32_t band = 0; band < BANDS; band++)
        assert_in_range(found->edges[band], 9 + 25 * band, 10 + 25 * band);
    check_int(found->edges[BANDS], ==, LENGTH);
}

/* The template is a piece of each channel, taken 30 samples later from the second. */
SIGNAL_TEST(test_stacked_channels) {
    enum { LENGTH = 3000, TAPS = 100, AT = 1234, LATER = 30 };
    kiln *k = test_connect();
    const Complex *noise = random_samples(LENGTH);
    int32_t signal[2][LENGTH];
    double pieces[2][TAPS];
    for (uint32_t i = 0; i < LENGTH; i++) {
        signal[0][i] = 2000000000 + (int32_t)(20 * crealf(noise[i]));
        signal[1][i] = (int32_t)(1000 * cimagf(noise[i]));
    }
    for (uint32_t c = 0; c < 2; c++)
        for (uint32_t i = 0; i < TAPS; i++)
            pieces[c][i] = 1e-23 * signal[c][AT + c * LATER + i];
    kiln_correlate_time_options options = {sizeof options,
                                           {test_upload(k, signal, sizeof signal)},
                                           LENGTH,
                                           {test_upload(k, pieces, sizeof pieces), 2, TAPS},
                                           .output = KILN_OUTPUT_PEAKS,
                                           .thresholds = KILN_NUMBER(0.9),
                                           .by = KILN_BY_REAL,
                                           .normalize = true,
                                           .start = KILN_INDEX(1000),
                                           .signal_type = KILN_SAMPLE_I32,
                                           .template_type = KILN_SAMPLE_F64,
                                           .channels = 2,
                                           .shifts = {(const int32_t[]){0, LATER}, 2},
                                           .weights = KILN_NUMBER(0.5)};
    kiln_peaks *peaks = NULL;
    kiln_ok(k, kiln_correlate_time(k, &options, &peaks));
    check_int(peaks->count, ==, 1);
    check_int(peaks->records->index, ==, AT);
    assert_true(fabsf(peaks->records->re - 1) < 1e-5F);
    free(peaks);
}
