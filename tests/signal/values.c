/* The values of z, on both paths, against float64. */
#include <math.h>

#include "tests/signal/suites.h"

SIGNAL_TEST(test_fused_lengths) {
    kiln *k = test_connect();
    bool all = test_on_gpu() || test_is_full();
    test_time_limit(all ? 900 : 120);
    for (unsigned log = 1; log <= LOG_MAX; log++)
        if (all || log == 3 || log == 11 || log == 15 || log == 16)
            search_check_length(k, 1U << log, KILN_PATH_FUSED);
}

/* The CPU device takes only the first three. */
static void lengths_check(const uint32_t *lengths, size_t count) {
    kiln *k = test_connect();
    bool all = test_on_gpu() || test_is_full();
    test_time_limit(all ? 900 : 120);
    for (size_t i = 0; i < (all ? count : 3); i++)
        search_check_length(k, lengths[i], KILN_PATH_FUSED);
}

SIGNAL_TEST(test_mixed_lengths) {
    lengths_check(MIXED_LENGTHS, COUNT_OF(MIXED_LENGTHS));
}

SIGNAL_TEST(test_chirp_lengths) {
    lengths_check(CHIRP_LENGTHS, COUNT_OF(CHIRP_LENGTHS));
}

/* Pairs that follow each other through one intermediate, in both orientations, must not mix. */
SIGNAL_TEST(test_long_chains) {
    kiln *k = test_connect();
    for (uint32_t n = 1 << 16; n <= (test_on_gpu() ? 1 << 22 : 1 << 16); n *= 2) {
        uint32_t templates = (uint32_t)max_u64((test_on_gpu() ? 1 << 22 : 1 << 17) / n, 2);
        Search search = search_new(k, n, templates, 3, n / 2 + 1, KILN_PATH_CUFFT);
        const kiln_peaks *expected = search_records(&search, KILN_OUTPUT_MAX, 0, 0);
        search.options.path = KILN_PATH_FUSED;
        const kiln_peaks *first = search_records(&search, KILN_OUTPUT_MAX, 0, 0);
        check_int(first->count, ==, expected->count);
        for (size_t i = 0; i < first->count; i++) {
            float want = hypotf(expected->records[i].re, expected->records[i].im);
            float got = hypotf(first->records[i].re, first->records[i].im);
            check(fabsf(got - want) < 1e-5F * want, "n = %u, pair %zu: %g, not %g", n, i, got,
                  want);
        }
        for (int repeat = 0; repeat < (test_on_gpu() ? 100 : 1); repeat++)
            check_records(search_records(&search, KILN_OUTPUT_MAX, 0, 0), first->records,
                          first->count, search.what);
    }
}

/* More pairs than a batch. On the cuFFT path, packed rows go straight to `out`. */
static void large_batches_check(kiln *k, uint32_t n, kiln_path path) {
    Search search = search_new(k, n, 23, 23, n / 2 + 1, path);
    uint32_t kmax[23];
    for (size_t i = 0; i < COUNT_OF(kmax); i++)
        kmax[i] = n / 2 + 1 - (uint32_t)i * 100; /* a later row must lose an earlier one's bins */
    search.options.kmax = (kiln_indices){kmax, COUNT_OF(kmax)};
    search.options.kmin = KILN_INDEX(77);
    search.options.scale = KILN_SCALE(-3);
    const kiln_peaks *peaks = search_records(&search, KILN_OUTPUT_MAX, 0, 0);
    check_int(peaks->count, ==, search_pairs(&search));
    search.options.output = KILN_OUTPUT_COMPLEX;
    search.options.out.buffer = test_alloc(k, peaks->count * n * sizeof(Complex));
    kiln_ok(k, kiln_correlate(k, &search.options, NULL));
    const size_t pairs[] = {0, 255, 511, 512, 528};
    Complex *z = test_memory(n * sizeof *z);
    for (size_t i = 0; i < COUNT_OF(pairs); i++) {
        Wide *expected = search_product(&search, pairs[i]);
        reference_fft(expected, n, 1, 1);
        kiln_ok(
            k, kiln_read(k, search.options.out.buffer, pairs[i] * n * sizeof *z, z, n * sizeof *z));
        check_close(widen(z, n), expected, n, 1e-5, search.what);
        kiln_peak peak = peaks->records[pairs[i]];
        check_close(&(Wide){CMPLX(peak.re, peak.im)}, &expected[peak.index], 1, 1e-5, search.what);
    }
}

SIGNAL_TEST(test_large_batches) {
    kiln *k = test_connect();
    large_batches_check(k, test_on_gpu() ? 100000 : 10000, KILN_PATH_CUFFT);
    large_batches_check(k, test_on_gpu() ? 98304 : 30375, KILN_PATH_FUSED);
    large_batches_check(k, test_on_gpu() ? 65537 : 20011, KILN_PATH_FUSED);
}

enum { ROWS = 3, PAIRS = ROWS * ROWS };

typedef struct {
    uint32_t kmin[ROWS], kmax[ROWS], start[ROWS], stop[ROWS];
    float scale[PAIRS];
} PerRow;

/* The last band and the last window are empty. */
static const PerRow *per_row_apply(Search *search) {
    kiln_correlate_options *options = &search->options;
    PerRow *values = test_memory(sizeof *values);
    uint32_t n = options->n;
    for (size_t i = 0; i < ROWS; i++) {
        values->kmin[i] = (uint32_t)random_below(n / 4);
        values->kmax[i] = i == 2 ? values->kmin[i] : n / (2 - i) - (uint32_t)random_below(n / 8);
        values->start[i] = (uint32_t)random_below(n / 3);
        values->stop[i] = i == 2 ? values->start[i] : n - (uint32_t)random_below(n / 3);
    }
    for (size_t i = 0; i < PAIRS; i++)
        values->scale[i] = (float)((i % 2 ? -1 : 1) * (1 + random_uniform()));
    options->kmin = (kiln_indices){values->kmin, ROWS};
    options->kmax = (kiln_indices){values->kmax, ROWS};
    options->start = (kiln_indices){values->start, ROWS};
    options->stop = (kiln_indices){values->stop, ROWS};
    options->scale = (kiln_scales){values->scale, search_pairs(search)};
    return values;
}

SIGNAL_TEST(test_every_field) {
    kiln *k = test_connect();
    for (const Route *route = routes(); route->n; route++) {
        Search search = search_new(k, route->n, ROWS, ROWS, route->n - 5, route->path);
        search.options.segments.length -= route->n / 16;
        per_row_apply(&search);
        search_check(&search);
        search.options.zip = true;
        per_row_apply(&search);
        search_check(&search);
    }
}

SIGNAL_TEST(test_values_from_buffers) {
    kiln *k = test_connect();
    for (const Route *route = routes(); route->n; route++) {
        Search search = search_new(k, route->n, ROWS, ROWS, route->n, route->path);
        kiln_correlate_options *options = &search.options;
        options->zip = true;
        PerRow *values = (PerRow *)per_row_apply(&search);
        values->kmax[1] = values->stop[1] = route->n;
        const kiln_peaks *expected = search_records(&search, KILN_OUTPUT_MAX, 0, 0);
        /* What a kernel wrote is not checked, but cut to fit. */
        values->kmax[1] = values->stop[1] = values->kmin[2] = values->start[2] = UINT32_MAX;
        kiln_buffer buffer = test_upload(k, values, sizeof *values);
        options->kmin.place = (kiln_place){buffer, offsetof(PerRow, kmin)};
        options->kmax.place = (kiln_place){buffer, offsetof(PerRow, kmax)};
        options->start.place = (kiln_place){buffer, offsetof(PerRow, start)};
        options->stop.place = (kiln_place){buffer, offsetof(PerRow, stop)};
        options->scale.place = (kiln_place){buffer, offsetof(PerRow, scale)};
        check_int(expected->count, ==, 2);
        check_records(search_records(&search, KILN_OUTPUT_MAX, 0, 0), expected->records, 2,
                      search.what);
    }
}

SIGNAL_TEST(test_dense_outputs) {
    kiln *k = test_connect();
    for (const Route *route = routes(); route->n; route++) {
        uint32_t n = route->n;
        Search search = search_new(k, n, 2, 1, n / 2 + 1, route->path);
        search.options.start = KILN_INDEX(n / 5);
        search.options.stop = KILN_INDEX(n - 7);
        const Complex *z = search_check_complex(&search);
        const float *power = search_dense(&search, KILN_OUTPUT_POWER, sizeof(float));
        const float *real = search_dense(&search, KILN_OUTPUT_REAL, sizeof(float));
        const uint16_t *half = search_dense(&search, KILN_OUTPUT_HALF, 2 * sizeof *half);
        for (size_t i = 0; i < 2 * (size_t)n; i++) {
            float re = crealf(z[i]);
            float im = cimagf(z[i]);
            if (i % n < n / 5 || i % n >= n - 7)
                check(power[i] == re && real[i] == re && half[2 * i + 1] == POISON * 0x101,
                      "%s: wrote sample %zu", search.what, i);
            else
                check(power[i] == fmaf(re, re, im * im) && real[i] == re &&
                          half_is_nearest(half[2 * i], re) && half_is_nearest(half[2 * i + 1], im),
                      "%s: sample %zu is wrong", search.what, i);
        }
        search.options.output = KILN_OUTPUT_NONE;
        kiln_ok(k, kiln_correlate(k, &search.options, NULL));
        kiln_ok(k, kiln_sync(k));
    }
}

SIGNAL_TEST(test_half_rounds_to_nearest) {
    kiln *k = test_connect();
    for (const Route *route = routes(); route->n; route++) {
        Search search = search_new(k, route->n, 1, 1, 1, route->path);
        search.templates[0] = 1;
        search.segments[0] = CMPLXF(0.3F, -0.3F);
        search_upload(&search);
        const uint16_t *half = search_dense(&search, KILN_OUTPUT_HALF, 2 * sizeof *half);
        check(fabs(half_value(half[6]) - 0.30005) < 1e-5 && half[7] == (half[6] | 0x8000),
              "%s: 0.3 became %g", search.what, half_value(half[6]));
    }
}

/* Huge bins lie on both sides of each edge, and a NaN outside the band must not be read. */
SIGNAL_TEST(test_band_edges) {
    kiln *k = test_connect();
    for (const Route *route = routes(); route->n; route++) {
        uint32_t n = route->n;
        const uint32_t ends[] = {n / 2, n / 2 + 1, n / 2 + n / 32 + 1, n - 1};
        for (size_t i = 0; i < COUNT_OF(ends); i++) {
            Search search = search_new(k, n, 1, 1, n, route->path);
            uint32_t kmin = 33 + (uint32_t)i;
            search.options.kmin = KILN_INDEX(kmin);
            search.options.kmax = KILN_INDEX(ends[i]);
            search.templates[kmin] = search.templates[ends[i] - 1] = 1e4F;
            search.templates[kmin - 1] = search.segments[ends[i]] = i % 2 ? NAN : 1e4F;
            search_upload(&search);
            search_check_complex(&search);
        }
    }
}

SIGNAL_TEST(test_negative_chirp) {
    kiln *k = test_connect();
    for (const Route *route = routes(); route->n; route++) {
        uint32_t n = route->n;
        uint32_t length = n / 4;
        uint32_t lag = n / 3;
        Wide gain = 0.5 * cexp(I * 2.1);
        Wide *chirp = test_memory(n * sizeof *chirp);
        Wide *echo = test_memory(n * sizeof *echo);
        for (uint32_t j = 0; j < length; j++) {
            chirp[j] = cexp(-2 * M_PI * I * (0.05 + 0.2 * j / length) * j);
            echo[j + lag] = gain * chirp[j];
        }
        reference_fft(chirp, n, 1, -1);
        reference_fft(echo, n, 1, -1);
        Search search = search_new(k, n, 1, 1, n, route->path);
        for (uint32_t bin = 0; bin < n; bin++) {
            search.templates[bin] = (Complex)chirp[bin];
            search.segments[bin] = (Complex)echo[bin];
        }
        search_upload(&search);
        search.options.scale = KILN_SCALE(1.0F / (float)n / (float)length);
        kiln_peak peak = search_records(&search, KILN_OUTPUT_MAX, 0, 0)->records[0];
        check_int(peak.index, ==, lag);
        check_close(&(Wide){CMPLX(peak.re, peak.im)}, &gain, 1, 1e-5, search.what);
    }
}

SIGNAL_TEST(test_nonfinite_pairs) {
    kiln *k = test_connect();
    const struct {
        kiln_output_kind output;
        uint32_t cluster;
    } outputs[] = {{KILN_OUTPUT_MAX}, {KILN_OUTPUT_PEAKS}, {KILN_OUTPUT_PEAKS, 50}};
    for (const Route *route = routes(); route->n; route++) {
        for (size_t i = 0; i < COUNT_OF(outputs); i++) {
            Search search = search_new(k, route->n, 4, 1, route->n / 2, route->path);
            double threshold = i ? 1.2 * sqrt(route->n / 2.0) : 0;
            kiln_peaks *clean =
                search_records(&search, outputs[i].output, threshold, outputs[i].cluster);
            size_t kept = 0;
            for (size_t r = 0; r < clean->count; r++)
                if (clean->records[r].template_index % 2 == 0)
                    clean->records[kept++] = clean->records[r];
            search.options.skip_nonfinite = true;
            search.templates[search.options.templates.stride + 17] = NAN;
            search.templates[3 * search.options.templates.stride] = INFINITY;
            search_upload(&search);
            kiln_peaks *peaks =
                search_records(&search, outputs[i].output, threshold, outputs[i].cluster);
            check_records(peaks, clean->records, kept, search.what);
            check_int(peaks->total, ==, kept);
            check_int(peaks->nonfinite, ==, 2);
        }
    }
}

SIGNAL_TEST(test_empty_requests) {
    kiln *k = test_connect();
    Search search = search_new(k, 64, 2, 2, 64, KILN_PATH_AUTO);
    search.options.templates.length = 0;
    search_check(&search);
    search.options.segments.count = 0;
    check_int(search_records(&search, KILN_OUTPUT_MAX, 0, 0)->total, ==, 0);
}
