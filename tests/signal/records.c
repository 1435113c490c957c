/* Which samples become records. */
#include <math.h>

#include "tests/signal/suites.h"

typedef struct {
    uint32_t index;
    double height;
} Spike;

/* A search whose z is zero but for the spikes. */
static Search spikes_plant(kiln *k, const Route *route, const Spike *spikes, size_t count) {
    Search search = search_new(k, route->n, 1, 1, route->n, route->path);
    Wide *series = test_memory(route->n * sizeof *series);
    for (size_t i = 0; i < count; i++)
        series[spikes[i].index] = spikes[i].height;
    search_plant(&search, 0, series);
    return search;
}

#define check_indices(peaks, ...)                             \
    check_indices_are(peaks, (const uint32_t[]){__VA_ARGS__}, \
                      COUNT_OF(((const uint32_t[]){__VA_ARGS__})))

static void check_indices_are(const kiln_peaks *peaks, const uint32_t *indices, size_t count) {
    for (size_t i = 0; i < min_u64(count, peaks->count); i++)
        check_int(peaks->records[i].index, ==, indices[i]);
    check_int(peaks->count, ==, count);
}

SIGNAL_TEST(test_window_edges) {
    kiln *k = test_connect();
    for (const Route *route = routes(); route->n; route++) {
        uint32_t start = route->n / 7;
        uint32_t stop = route->n - 41;
        const Spike spikes[] = {{start - 1, 9}, {start, 2}, {stop - 1, 3}, {stop, 8}};
        Search search = spikes_plant(k, route, spikes, COUNT_OF(spikes));
        search.options.start = KILN_INDEX(start);
        search.options.stop = KILN_INDEX(stop);
        check_indices(search_records(&search, KILN_OUTPUT_PEAKS, 1, 0), start, stop - 1);
        check_indices(search_records(&search, KILN_OUTPUT_PEAKS, 1, 10), start, stop - 1);
        check_indices(search_records(&search, KILN_OUTPUT_PEAKS, 1, UINT32_MAX), stop - 1);
        check_indices(search_records(&search, KILN_OUTPUT_MAX, 0, 0), stop - 1);
    }
}

/* Blocks of 20 from 13: [13, 33), [33, 53), ... and a last one of five, [213, 218). */
SIGNAL_TEST(test_cluster_rule) {
    kiln *k = test_connect();
    const Spike spikes[] = {
        {13, 2},    {32, 3},  /* one block, though two if they were counted from 0 */
        {53, 2},              /* two blocks from the last, though nearer than 2 · 20 */
        {93, 2},    {132, 4}, /* neighbours, of which the later is louder */
        {133, 3},             /* quieter than the one before */
        {175, 0.5},           /* below the threshold */
        {212, 2},   {217, 5}, {218, 9},
    };
    for (const Route *route = routes(); route->n; route++) {
        Search search = spikes_plant(k, route, spikes, COUNT_OF(spikes));
        search.options.start = KILN_INDEX(13);
        search.options.stop = KILN_INDEX(218);
        check_indices(search_records(&search, KILN_OUTPUT_PEAKS, 1, 20), 32, 53, 132, 217);
    }
}

/* With bin 0 alone every sample is exactly the same, but by Bluestein's method only if it is 0. */
SIGNAL_TEST(test_ties_go_to_the_earliest) {
    kiln *k = test_connect();
    for (const Route *route = routes(); route->n; route++) {
        Search search = search_new(k, route->n == 1000 ? 1024 : route->n, 1, 1, 1, route->path);
        double height = route->by_chirp ? 0 : 2;
        search.templates[0] = (Complex)height;
        search.segments[0] = 1;
        search_upload(&search);
        search.options.start = KILN_INDEX(77);
        check_indices(search_records(&search, KILN_OUTPUT_MAX, 0, 0), 77);
        check_indices(search_records(&search, KILN_OUTPUT_PEAKS, height - 1, 16), 77);
        check_int(search_records(&search, KILN_OUTPUT_PEAKS, height, 0)->total, ==, 0);
        search.options.max_peaks = 3;
        check_indices(search_records(&search, KILN_OUTPUT_PEAKS, height - 1e-7, 0), 77, 78, 79);
    }
}

static int float_descending(const void *a, const void *b) {
    return (*(const float *)a < *(const float *)b) - (*(const float *)a > *(const float *)b);
}

static float peak_power(kiln_peak peak) {
    return fmaf(peak.re, peak.re, peak.im * peak.im);
}

static void loudest_check(Search *search, const Complex *z, kiln_output_kind output,
                          uint32_t cluster, uint32_t keep) {
    uint32_t n = search->options.n;
    kiln_peak *all = test_memory(search_pairs(search) * n * sizeof *all);
    size_t total = 0;
    for (size_t pair = 0; pair < search_pairs(search); pair++) {
        Row row = search_row(search, pair);
        row.z = z + pair * n;
        total += expected_records(row, output, 0, cluster, all + total);
    }
    float *powers = test_memory(total * sizeof *powers);
    for (size_t i = 0; i < total; i++)
        powers[i] = peak_power(all[i]);
    qsort(powers, total, sizeof *powers, float_descending);
    float least = powers[keep - 1];
    size_t ties = 0;
    while (ties < keep && powers[keep - 1 - ties] == least)
        ties++;
    size_t kept = 0;
    for (size_t i = 0; i < total; i++)
        if (peak_power(all[i]) > least || (peak_power(all[i]) == least && ties && ties--))
            all[kept++] = all[i];
    search->options.max_peaks = keep;
    const kiln_peaks *peaks = search_records(search, output, 0, cluster);
    check_records(peaks, all, keep, search->what);
    check_int(peaks->total, ==, total);
}

SIGNAL_TEST(test_loudest_are_kept) {
    Search search = search_new(test_connect(), 2048, 20, 2, 1025, KILN_PATH_FUSED);
    const Complex *z = search_dense(&search, KILN_OUTPUT_COMPLEX, sizeof *z);
    loudest_check(&search, z, KILN_OUTPUT_MAX, 0, 7);
    loudest_check(&search, z, KILN_OUTPUT_PEAKS, 0, 300);
    loudest_check(&search, z, KILN_OUTPUT_PEAKS, 9, 1);
}

/* The device lists 2^20 records at a time: first too many rows for that, then too long a row. */
SIGNAL_TEST(test_more_peaks_than_a_list) {
    kiln *k = test_connect();
    const uint32_t shapes[][2] = {{1 << 15, 35}, {(1 << 20) + (1 << 18), 1}};
    for (size_t i = 0; i < COUNT_OF(shapes); i++) {
        Search search = search_new(k, shapes[i][0], shapes[i][1], 1, 5000, KILN_PATH_AUTO);
        const Complex *z = search_dense(&search, KILN_OUTPUT_COMPLEX, sizeof *z);
        loudest_check(&search, z, KILN_OUTPUT_PEAKS, 0, 1000);
    }
}

SIGNAL_TEST(test_more_pairs_than_a_slice) {
    Search search = search_new(test_connect(), 2, 1500, 701, 2, KILN_PATH_AUTO);
    search.options.max_peaks = 2000000;
    const kiln_peaks *peaks = search_records(&search, KILN_OUTPUT_MAX, 0, 0);
    check_int(peaks->count, ==, search_pairs(&search));
    for (size_t pair = 0; pair < peaks->count; pair++) {
        kiln_peak peak = peaks->records[pair];
        const Complex *h = search.templates + pair / 701 * search.options.templates.stride;
        const Complex *s = search.segments + pair % 701 * search.options.segments.stride;
        Wide z = conj(h[0]) * s[0] + (peak.index ? -1 : 1) * conj(h[1]) * s[1];
        check(peak.template_index == pair / 701 && peak.segment_index == pair % 701 &&
                  cabs(z - CMPLX(peak.re, peak.im)) < 1e-5,
              "pair %zu is wrong", pair);
    }
}

static void buffer_check(Search search, kiln_output_kind output, double threshold, size_t room) {
    search.options.max_peaks = (uint32_t)room;
    const kiln_peaks *expected = search_records(&search, output, threshold, 0);
    char *mapped = NULL;
    search.options.max_peaks = expected->total > room ? (uint32_t)room : 0;
    search.options.out.offset = 4;
    kiln_ok(search.k, kiln_alloc_host(search.k, room * sizeof(kiln_peak) + 4,
                                      &search.options.out.buffer, (void **)&mapped));
    kiln_peaks *peaks = search_records(&search, output, threshold, 0);
    assert_null(peaks->records);
    peaks->records = (kiln_peak *)(mapped + 4);
    check_int(peaks->count, >, 0);
    check_records(peaks, expected->records, expected->count, search.what);
    check_int(peaks->total, ==, expected->total);
}

SIGNAL_TEST(test_records_in_a_buffer) {
    Search search = search_new(test_connect(), 2048, 300, 1, 1025, KILN_PATH_AUTO);
    buffer_check(search, KILN_OUTPUT_MAX, 0, 300);
    buffer_check(search, KILN_OUTPUT_MAX, 0, 299);
    buffer_check(search, KILN_OUTPUT_PEAKS, 55, 5000);
    search.options.skip_nonfinite = true;
    search.templates[5] = NAN;
    search_upload(&search);
    buffer_check(search, KILN_OUTPUT_MAX, 0, 300);
}

/* libkiln fetches this many through a buffer of its own, unless `max_peaks` is given. */
SIGNAL_TEST(test_long_list_of_maxima) {
    kiln *k = test_connect();
    for (uint32_t segments = 50; segments <= 70; segments += 20) {
        Search search = search_new(k, 16, 100, segments, 16, KILN_PATH_AUTO);
        search.options.skip_nonfinite = true;
        search.templates[7 * search.options.templates.stride] = NAN;
        search_upload(&search);
        const kiln_peaks *mapped = search_records(&search, KILN_OUTPUT_MAX, 0, 0);
        search.options.max_peaks = 100 * segments;
        const kiln_peaks *replied = search_records(&search, KILN_OUTPUT_MAX, 0, 0);
        check_int(replied->count, ==, 99 * segments);
        check_records(mapped, replied->records, replied->count, search.what);
    }
}
