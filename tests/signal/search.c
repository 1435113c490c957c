#include "tests/signal/search.h"

#include <math.h>

const Route *routes(void) {
    static const Route cpu[] = {{1000, KILN_PATH_CUFFT},
                                {1001, KILN_PATH_FUSED},
                                {2048, KILN_PATH_FUSED},
                                {30375, KILN_PATH_FUSED},
                                {65536, KILN_PATH_FUSED},
                                {683, KILN_PATH_FUSED, true},
                                {0}};
    static const Route gpu[] = {
        {1000, KILN_PATH_CUFFT},      {65536, KILN_PATH_CUFFT},       {256, KILN_PATH_FUSED},
        {1001, KILN_PATH_FUSED},      {2048, KILN_PATH_FUSED},        {30375, KILN_PATH_FUSED},
        {32768, KILN_PATH_FUSED},     {65536, KILN_PATH_FUSED},       {262144, KILN_PATH_FUSED},
        {683, KILN_PATH_FUSED, true}, {43691, KILN_PATH_FUSED, true}, {0}};
    return test_on_gpu() ? gpu : cpu;
}

static size_t rows_size(kiln_rows rows) {
    return rows.count * rows.stride * sizeof(Complex);
}

/* An odd stride and an offset leave the rows aligned to eight bytes only. */
static kiln_rows rows_new(kiln *k, uint32_t count, uint32_t length, Complex **samples) {
    kiln_rows rows = {0, count, length, sizeof(Complex), length | 1};
    rows.buffer = poisoned_buffer(k, rows.offset + rows_size(rows));
    *samples = random_samples(count * rows.stride);
    return rows;
}

Search search_new(kiln *k, uint32_t n, uint32_t templates, uint32_t segments, uint32_t length,
                  kiln_path path) {
    Search search = {k, {sizeof search.options, .n = n, .path = path}};
    search.options.templates = rows_new(k, templates, length, &search.templates);
    search.options.segments = rows_new(k, segments, length, &search.segments);
    snprintf(search.what, sizeof search.what, "n = %u, length %u, path %d", n, length, path);
    search_upload(&search);
    return search;
}

void search_upload(const Search *search) {
    kiln *k = search->k;
    kiln_rows templates = search->options.templates;
    kiln_rows segments = search->options.segments;
    kiln_ok(k, kiln_write(k, templates.buffer, templates.offset, search->templates,
                          rows_size(templates)));
    kiln_ok(k,
            kiln_write(k, segments.buffer, segments.offset, search->segments, rows_size(segments)));
}

void search_plant(const Search *search, uint32_t template_index, const Wide *series) {
    uint32_t n = search->options.n;
    Wide *spectrum = memcpy(test_memory(n * sizeof *series), series, n * sizeof *series);
    reference_fft(spectrum, n, 1, -1);
    Complex *h = search->templates + template_index * search->options.templates.stride;
    for (uint32_t bin = 0; bin < n; bin++)
        h[bin] = (Complex)conj(spectrum[bin] / n / search->segments[bin]);
    search_upload(search);
}

size_t search_pairs(const Search *search) {
    const kiln_correlate_options *options = &search->options;
    return (size_t)options->templates.count * (options->zip ? 1 : options->segments.count);
}

static uint32_t index_at(kiln_indices indices, size_t i, uint32_t otherwise) {
    return indices.values ? indices.values[indices.count == 1 ? 0 : i] : otherwise;
}

Row search_row(const Search *search, size_t pair) {
    const kiln_correlate_options *options = &search->options;
    uint32_t t = (uint32_t)(options->zip ? pair : pair / options->segments.count);
    uint32_t s = (uint32_t)(options->zip ? pair : pair % options->segments.count);
    return (Row){NULL, t, s, index_at(options->start, s, 0),
                 index_at(options->stop, s, options->n)};
}

Wide *search_product(const Search *search, size_t pair) {
    const kiln_correlate_options *options = &search->options;
    Row row = search_row(search, pair);
    const Complex *h = search->templates + row.template_index * options->templates.stride;
    const Complex *s = search->segments + row.segment_index * options->segments.stride;
    kiln_scales scales = options->scale;
    double scale = scales.values ? scales.values[scales.count == 1 ? 0 : pair] : 1;
    uint64_t end = min_u64(min_u64(options->templates.length, options->segments.length),
                           index_at(options->kmax, row.template_index, options->n));
    Wide *product = test_memory(options->n * sizeof *product);
    for (uint32_t bin = index_at(options->kmin, row.template_index, 0); bin < end; bin++)
        product[bin] = scale * conj(h[bin]) * s[bin];
    return product;
}

void *search_dense(const Search *search, kiln_output_kind output, size_t size) {
    kiln *k = search->k;
    kiln_correlate_options options = search->options;
    size_t row = options.n * size;
    size_t pairs = search_pairs(search);
    options.output = output;
    options.out = (kiln_strided){poisoned_buffer(k, pairs * (row + size)), size, options.n + 1};
    kiln_ok(k, kiln_correlate(k, &options, NULL));
    char *rows = test_download(k, options.out.buffer, pairs * (row + size));
    for (size_t pair = 0; pair < pairs; pair++) {
        const char *gap = rows + pair * (row + size);
        check(gap[0] == POISON && gap[size - 1] == POISON, "%s: wrote before row %zu", search->what,
              pair);
        memmove(rows + pair * row, gap + size, row);
    }
    kiln_ok(k, kiln_free(k, options.out.buffer));
    return rows;
}

kiln_peaks *search_records(const Search *search, kiln_output_kind output, double threshold,
                           uint32_t cluster) {
    kiln_correlate_options options = search->options;
    options.output = output;
    options.threshold = threshold;
    options.cluster = cluster;
    kiln_peaks *peaks = NULL;
    kiln_ok(search->k, kiln_correlate(search->k, &options, &peaks));
    test_defer(free, peaks);
    return peaks;
}

Complex *search_check_complex(const Search *search) {
    uint32_t n = search->options.n;
    Complex *rows = search_dense(search, KILN_OUTPUT_COMPLEX, sizeof *rows);
    for (size_t pair = 0; pair < search_pairs(search); pair++) {
        Row row = search_row(search, pair);
        const Complex *z = rows + pair * n;
        Wide *expected = search_product(search, pair);
        reference_fft(expected, n, 1, 1);
        check_close(widen(z + row.start, row.stop - row.start), expected + row.start,
                    row.stop - row.start, 1e-5, search->what);
        for (size_t i = 0; i < n * sizeof *z; i++)
            if (i / sizeof *z < row.start || i / sizeof *z >= row.stop)
                check(((const char *)z)[i] == POISON, "%s: wrote sample %zu, outside the window",
                      search->what, i / sizeof *z);
    }
    return rows;
}

size_t search_check_records(const Search *search, const Complex *z, kiln_output_kind output,
                            double threshold, uint32_t cluster) {
    uint32_t n = search->options.n;
    kiln_peak *expected = test_memory(search_pairs(search) * n * sizeof *expected);
    size_t count = 0;
    for (size_t pair = 0; pair < search_pairs(search); pair++) {
        Row row = search_row(search, pair);
        row.z = z + pair * n;
        count += expected_records(row, output, threshold, cluster, expected + count);
    }
    char what[128];
    snprintf(what, sizeof what, "%s, output %d, cluster %u", search->what, output, cluster);
    kiln_peaks *peaks = search_records(search, output, threshold, cluster);
    check_records(peaks, expected, count, what);
    check_int(peaks->total, ==, count);
    check_int(peaks->nonfinite, ==, 0);
    return count;
}

/* The two-pass kernels for records round differently from those for rows, so z is listed by them.
 */
static Complex *search_list_samples(Search search, const Complex *rows) {
    uint32_t n = search.options.n;
    Complex *z = test_memory(search_pairs(&search) * n * sizeof *z);
    Search whole = search;
    search.options.max_peaks = 3000000;
    for (uint32_t from = 0, count = n / 2; from < n; from += count, count = n - from) {
        search.options.start = KILN_INDEX(from);
        search.options.stop = KILN_INDEX(from + count);
        const kiln_peaks *all = search_records(&search, KILN_OUTPUT_PEAKS, -1, 0);
        check_int(all->count, ==, search_pairs(&search) * count);
        for (size_t i = 0; i < all->count; i++)
            z[i / count * n + all->records[i].index] =
                CMPLXF(all->records[i].re, all->records[i].im);
    }
    for (size_t pair = 0; pair < search_pairs(&whole); pair++) {
        Row row = search_row(&whole, pair);
        size_t count = row.stop - row.start;
        check_close(widen(z + pair * n + row.start, count),
                    widen(rows + pair * n + row.start, count), count, 3e-6, search.what);
    }
    return z;
}

void search_check(const Search *search) {
    const Complex *z = search_check_complex(search);
    uint32_t n = search->options.n;
    bool two_passes = n & (n - 1) ? n > 1 << 12 : n >= 1 << 16; /* or may take them */
    if (search->options.path == KILN_PATH_FUSED && two_passes)
        z = search_list_samples(*search, z);
    double threshold = 1.3 * sqrt(search->options.templates.length);
    search_check_records(search, z, KILN_OUTPUT_MAX, 0, 0);
    search_check_records(search, z, KILN_OUTPUT_PEAKS, threshold, 0);
    search_check_records(search, z, KILN_OUTPUT_PEAKS, threshold, n / 37 + 3);
}

void search_check_length(kiln *k, uint32_t n, kiln_path path) {
    uint32_t templates = n > 1 << 18 ? 1 : n > 1 << 12 ? 2 : 11;
    Search search = search_new(k, n, templates, 1, n / 2 + 1, path);
    search_check(&search);
    search = search_new(k, n, templates, 1, n, path);
    search_check_complex(&search);
}

uint64_t daemon_builds(Daemon *daemon) {
    return daemon_my_stat(daemon, "counters.plan_builds") +
           daemon_my_stat(daemon, "counters.module_loads") +
           daemon_my_stat(daemon, "cache.memory_hits") + daemon_my_stat(daemon, "cache.misses");
}
