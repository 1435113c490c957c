/* band_sums, and the whole search on GW150914. */
#include <math.h>

#include "tests/signal/suites.h"

static kiln_band_sums_options sums_options(const Search *search, const kiln_peak *peaks,
                                           size_t count, const uint32_t *edges, uint32_t bands) {
    const kiln_correlate_options *from = &search->options;
    return (kiln_band_sums_options){sizeof(kiln_band_sums_options),
                                    .n = from->n,
                                    .templates = from->templates,
                                    .segments = from->segments,
                                    .zip = from->zip,
                                    .kmin = from->kmin,
                                    .kmax = from->kmax,
                                    .scale = from->scale,
                                    .peaks = peaks,
                                    .peak_count = count,
                                    .bands = bands,
                                    .edges = {edges, bands + 1}};
}

static Complex *sums_get(kiln *k, const kiln_band_sums_options *options) {
    Complex *sums = test_memory(options->peak_count * options->bands * sizeof *sums);
    kiln_ok(k, kiln_band_sums(k, options, (float *)sums));
    return sums;
}

static Complex *sums_check(const Search *search, const kiln_band_sums_options *options) {
    Complex *sums = sums_get(search->k, options);
    uint32_t bands = options->bands;
    for (size_t i = 0; i < options->peak_count; i++) {
        kiln_peak peak = options->peaks[i];
        size_t pair = peak.template_index * options->segments.count + peak.segment_index;
        const size_t rows[] = {0, peak.template_index, pair};
        const uint32_t *edges = options->edges.values + rows[options->edges_per] * (bands + 1);
        const Wide *product = search_product(search, pair);
        Wide *expected = test_memory(bands * sizeof *expected);
        for (uint32_t band = 0; band < bands; band++)
            for (uint64_t bin = edges[band]; bin < edges[band + 1]; bin++)
                expected[band] += product[bin] * root_of_unity(bin * peak.index, options->n);
        check_close(widen(sums + i * bands, bands), expected, bands, 1e-5, search->what);
    }
    return sums;
}

SIGNAL_TEST(test_band_sums) {
    enum { N = 3001, BANDS = 5, PAIRS = 6 };
    Search search = search_new(test_connect(), N, 3, 2, 2900, KILN_PATH_AUTO);
    search.options.kmin = (kiln_indices){(uint32_t[]){0, 10, 700}, 3};
    search.options.kmax = (kiln_indices){(uint32_t[]){N, 2000, 2950}, 3};
    search.options.scale = (kiln_scales){(float[]){1, -2, 3, 0.5F, 5, 6}, PAIRS};
    const kiln_peaks *peaks = search_records(&search, KILN_OUTPUT_MAX, 0, 0);
    uint32_t edges[PAIRS][BANDS + 1];
    for (uint32_t row = 0; row < PAIRS; row++)
        memcpy(edges[row], (uint32_t[]){0, 300 + row, 300 + row, 1000 + 9 * row, 2500, N},
               sizeof edges[row]);
    kiln_band_sums_options options = sums_options(&search, peaks->records, PAIRS, edges[0], BANDS);
    const size_t rows[] = {1, 3, PAIRS};
    for (options.edges_per = 0; options.edges_per < COUNT_OF(rows); options.edges_per++) {
        options.edges.count = rows[options.edges_per] * (BANDS + 1);
        const Complex *sums = sums_check(&search, &options);
        for (size_t i = 0; i < PAIRS; i++) {
            Wide whole = 0;
            for (size_t band = 0; band < BANDS; band++)
                whole += sums[i * BANDS + band];
            check_close(&whole, &(Wide){CMPLX(peaks->records[i].re, peaks->records[i].im)}, 1, 1e-5,
                        "the sum of the bands");
        }
    }
}

/* j · k needs 40 bits here, so a phase in float32 or in 32-bit integers goes wrong. */
SIGNAL_TEST(test_band_sums_late_index) {
    enum { N = 1 << 20 };
    Search search = search_new(test_connect(), N, 1, 1, N, KILN_PATH_AUTO);
    const uint32_t edges[] = {3, 1000, N / 2 + 1, N - 70000, N};
    kiln_band_sums_options options = sums_options(&search, &(kiln_peak){0, 0, N - 3}, 1, edges, 4);
    sums_check(&search, &options);
}

SIGNAL_TEST(test_band_sums_from_buffers) {
    kiln *k = test_connect();
    Search search = search_new(k, 2048, 4, 1, 1025, KILN_PATH_AUTO);
    const uint32_t edges[] = {10, 400, 1025};
    const kiln_peaks *peaks = search_records(&search, KILN_OUTPUT_PEAKS, 40, 100);
    check_int(peaks->count, >, 0);
    kiln_band_sums_options options = sums_options(&search, peaks->records, peaks->count, edges, 2);
    const Complex *expected = sums_check(&search, &options);

    size_t size = peaks->count * 2 * sizeof(Complex);
    search.options.out.buffer = poisoned_buffer(k, 200 * sizeof(kiln_peak));
    options.peak_count = search_records(&search, KILN_OUTPUT_PEAKS, 40, 100)->count + 1;
    options.peaks_at.buffer = search.options.out.buffer;
    options.edges.place.buffer = test_upload(k, edges, sizeof edges);
    options.out.buffer = test_alloc(k, size + 2 * sizeof(Complex));
    kiln_ok(k, kiln_band_sums(k, &options, NULL));
    const Complex *sums = test_download(k, options.out.buffer, size + 2 * sizeof(Complex));
    check_bytes(sums, expected, size);
    check(isnan(crealf(sums[2 * peaks->count])), "a record that names no pair must give NaN");
}

enum { EVENT_BINS = 65537, EVENT_BANDS = 16, DETECTORS = 2 };

static char *event_file(const char *name, size_t *size) {
    const char *folder = getenv("KILN_GW150914");
    if (!folder)
        test_skip("KILN_GW150914 does not name the folder of the event's data");
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/%s", folder, name);
    char *bytes = file_slurp(path, size);
    check(bytes, "cannot read %s", path);
    test_defer(free, bytes);
    return bytes;
}

/* A .npy file ends with its array. */
static kiln_rows event_rows(kiln *k, const char *name, uint32_t count) {
    size_t size = 0;
    const char *bytes = event_file(name, &size);
    size_t array = (size_t)count * EVENT_BINS * sizeof(Complex);
    check_int(size, >, array);
    return (kiln_rows){test_upload(k, bytes + size - array, array), count, EVENT_BINS};
}

/* The text after the next mention of `key` in the JSON. */
static const char *json_find(const char *json, const char *key) {
    char quoted[64];
    snprintf(quoted, sizeof quoted, "\"%s\":", key);
    const char *found = strstr(json, quoted);
    check(found, "expected.json lacks %s", key);
    return found + strlen(quoted);
}

static double json_number(const char *json, const char *key) {
    return strtod(json_find(json, key), NULL);
}

static size_t json_list(const char *json, const char *key, uint32_t *values, size_t most) {
    char *next = strchr(json_find(json, key), '[');
    size_t count = 0;
    while (*next != ']' && count < most)
        values[count++] = (uint32_t)strtoul(next + 1, &next, 10);
    return count;
}

static void detector_check_maximum(const Search *search, const char *json, kiln_peak peak) {
    check_int(peak.index, ==, json_number(json, "index"));
    check(fabs(peak.re - json_number(json, "re")) < 1e-3 &&
              fabs(peak.im - json_number(json, "im")) < 1e-3 &&
              fabs(hypotf(peak.re, peak.im) - json_number(json, "snr")) < 1e-3,
          "the maximum is %g%+gi", peak.re, peak.im);
    uint32_t edges[EVENT_BANDS + 1];
    json_list(json, "band_edges", edges, COUNT_OF(edges));
    kiln_band_sums_options options = sums_options(search, &peak, 1, edges, EVENT_BANDS);
    const Complex *sums = sums_get(search->k, &options);
    Wide whole = 0;
    double powers = 0;
    for (size_t band = 0; band < EVENT_BANDS; band++) {
        whole += sums[band];
        powers += pow(cabs(sums[band]), 2);
    }
    double chi = (EVENT_BANDS * powers - pow(cabs(whole), 2)) / (2 * EVENT_BANDS - 2);
    check(fabs(chi - json_number(json, "reduced_chi_squared")) < 1e-3, "chi-squared is %g", chi);
}

static size_t segment_indices(const kiln_peaks *peaks, uint32_t segment, uint32_t *indices) {
    size_t count = 0;
    for (size_t i = 0; i < peaks->count; i++)
        if (peaks->records[i].segment_index == segment)
            indices[count++] = peaks->records[i].index;
    return count;
}

static void event_check(const Search *search, const char *json, const char *const *detectors) {
    double threshold = json_number(json, "threshold");
    const kiln_peaks *maxima = search_records(search, KILN_OUTPUT_MAX, 0, 0);
    const kiln_peaks *above = search_records(search, KILN_OUTPUT_PEAKS, threshold, 0);
    const kiln_peaks *clustered = search_records(search, KILN_OUTPUT_PEAKS, threshold,
                                                 (uint32_t)json_number(json, "cluster"));
    check_int(maxima->count, ==, DETECTORS);
    uint32_t *got = test_memory((above->count + clustered->count) * sizeof *got);
    for (uint32_t s = 0; s < DETECTORS; s++) {
        detector_check_maximum(search, detectors[s], maxima->records[s]);
        check_int(segment_indices(above, s, got), ==,
                  json_number(detectors[s], "samples_above_threshold"));
        uint32_t expected[64];
        size_t count = json_list(detectors[s], "peak_indices", expected, COUNT_OF(expected));
        check_int(segment_indices(clustered, s, got), ==, count);
        check_bytes(got, expected, count * sizeof *got);
    }
}

SIGNAL_TEST(test_gw150914) {
    const char *json = event_file("expected.json", NULL);
    const char *detectors[DETECTORS] = {json_find(json, "detector")};
    detectors[1] = json_find(detectors[0], "detector");
    const float scales[] = {(float)json_number(detectors[0], "scale"),
                            (float)json_number(detectors[1], "scale")};
    kiln *k = test_connect();
    Search search = {k,
                     {sizeof search.options, .n = (uint32_t)json_number(json, "n"),
                      .templates = event_rows(k, "template.npy", 1),
                      .segments = event_rows(k, "segments.npy", DETECTORS),
                      .kmin = KILN_INDEX((uint32_t)json_number(json, "kmin")),
                      .kmax = KILN_INDEX((uint32_t)json_number(json, "kmax")),
                      .start = KILN_INDEX((uint32_t)json_number(json, "start")),
                      .stop = KILN_INDEX((uint32_t)json_number(json, "stop")),
                      .scale = {scales, DETECTORS}}};
    for (kiln_path path = KILN_PATH_FUSED; path <= KILN_PATH_CUFFT; path++) {
        search.options.path = path;
        event_check(&search, json, detectors);
    }
}
