#include "client/cli/correlate/bank.h"

#include <math.h>

enum { SUMS_AT_ONCE = 1 << 20 };

static bool bank_is_measured(const Search *search) {
    return search->normalize || search->norms.bands.values;
}

bool bank_is_resident(const Search *search) {
    return search->templates.named || search->knots.starts.values || bank_is_measured(search);
}

static void buffer_need(kiln *k, kiln_buffer *buffer, uint64_t size) {
    if (!*buffer)
        cli_check(k, kiln_alloc(k, max_u64(size, 1), buffer));
}

static kiln_rows templates_make(Bank *bank, uint32_t first, uint32_t count) {
    Search *search = bank->search;
    Rows *file = &search->templates;
    if (!search->knots.starts.values)
        return rows_upload(bank->k, file, first, count);
    if (!file->buffer)
        rows_upload(bank->k, file, 0, file->count);
    uint32_t length = search->spectra.templates.length;
    buffer_need(bank->k, &bank->templates, (uint64_t)bank->most * length * 2 * sizeof(float));
    kiln_from_knots_options knots = search->knots;
    knots.knots.buffer = file->buffer;
    knots.starts = (kiln_indices){knots.starts.values + first, count + 1};
    knots.out = (kiln_rows){bank->templates, count, length};
    kiln_code code = kiln_from_knots(bank->k, &knots);
    if (code == KILN_BAD_ARGUMENT && first)
        cli_die(EXIT_FAILED, "counting from template %u, %s", first, kiln_error(bank->k));
    cli_check(bank->k, code);
    return knots.out;
}

static uint32_t bands_most(kiln_indices bands) {
    uint32_t most = 1;
    for (size_t i = 0; i < bands.count; i++)
        most = (uint32_t)max_u64(most, bands.values[i]);
    return most;
}

static uint64_t weights_count(const Search *search) {
    return search->weights.label ? search->weights.count : 1;
}

static void batch_measure(Bank *bank, const kiln_correlate_options *batch) {
    Search *search = bank->search;
    kiln_norms_options *norms = &bank->measured;
    uint64_t results = bank->most * weights_count(search);
    if (search->weights.label && !search->norms.weights.buffer)
        search->norms.weights = rows_upload(bank->k, &search->weights, 0, search->weights.count);
    buffer_need(bank->k, &bank->norms, results * sizeof(double));
    if (search->norms.bands.values)
        buffer_need(bank->k, &bank->edges,
                    results * (bands_most(search->norms.bands) + 1ULL) * sizeof(uint32_t));
    *norms = search->norms;
    norms->templates = batch->templates;
    norms->template_exponents = batch->template_exponents;
    norms->kmin = batch->kmin;
    norms->kmax = batch->kmax;
    norms->norm.buffer = bank->norms;
    norms->edges.buffer = bank->edges;
    LIST_SLICE(norms->bands, batch->first_template, batch->templates.count, 1);
    cli_check(bank->k, kiln_norms(bank->k, norms));
}

/* Multiplies each pair's scale by factor / √norm. */
static void batch_normalize(Bank *bank, kiln_correlate_options *batch) {
    uint64_t rows = weights_count(bank->search);
    uint64_t each = template_pairs(batch);
    uint64_t templates = batch->templates.count;
    CLEANUP(pointer_free) double *norms = cli_alloc(templates * rows, sizeof *norms);
    cli_check(bank->k, kiln_read(bank->k, bank->norms, 0, norms, templates * rows * sizeof *norms));
    bank->scales = cli_resize(bank->scales, templates * each, sizeof *bank->scales);
    kiln_numbers given = batch->wide_scale;
    for (uint64_t pair = 0; pair < templates * each; pair++) {
        double norm = norms[pair / each * rows + pair % rows];
        if (!(norm >= 0 && isfinite(norm)))
            cli_die(EXIT_FAILED, "the norm of template %u is %g; look at its bins and the weights",
                    batch->first_template + (uint32_t)(pair / each), norm);
        bank->scales[pair] = (given.values ? given.values[pair % given.count] : 1) *
                             (norm == 0 ? 0 : bank->measured.factor / sqrt(norm));
    }
    batch->wide_scale = (kiln_numbers){bank->scales, templates * each};
}

kiln_correlate_options bank_batch(Bank *bank, uint32_t first, uint32_t count) {
    Search *search = bank->search;
    Rows *segments = &search->segments;
    kiln_correlate_options batch = batch_options(&search->spectra, first, count);
    if (batch.zip || !segments->buffer)
        batch.segments = rows_upload(bank->k, segments, batch.first_segment, batch.segments.count);
    batch.segments.buffer = segments->buffer;
    if (bank_is_resident(search))
        batch.templates = templates_make(bank, first, count);
    else
        batch.host_templates = (const float *)search->templates.array.data;
    if (bank_is_measured(search))
        batch_measure(bank, &batch);
    if (search->normalize)
        batch_normalize(bank, &batch);
    return batch;
}

static double chi_squared(const float *sums, uint32_t bands) {
    double re = 0;
    double im = 0;
    double power = 0;
    for (const float *sum = sums; sum < sums + 2 * bands; sum += 2) {
        re += sum[0];
        im += sum[1];
        power += (double)sum[0] * sum[0] + (double)sum[1] * sum[1];
    }
    return bands > 1 ? (bands * power - re * re - im * im) / (2.0 * bands - 2) : 0;
}

void bank_chi_squared(Bank *bank, const kiln_correlate_options *batch, const kiln_peak *peaks,
                      size_t count, double *results) {
    kiln_indices bands = bank->measured.bands;
    kiln_band_sums_options options = {
        sizeof options,
        batch->n,
        batch->templates,
        batch->segments,
        batch->zip,
        batch->kmin,
        batch->kmax,
        .bands = bands_most(bands),
        .edges = {.place = {bank->edges}},
        .edges_per =
            weights_count(bank->search) > 1 ? KILN_EDGES_PER_PAIR : KILN_EDGES_PER_TEMPLATE,
        .timeout_ms = batch->timeout_ms,
        .wide_scale = batch->wide_scale,
        .template_exponents = batch->template_exponents,
        .segment_exponents = batch->segment_exponents,
    };
    size_t step = min_u64(SUMS_AT_ONCE / options.bands, count);
    CLEANUP(pointer_free) kiln_peak *own = cli_alloc(step, sizeof *own);
    CLEANUP(pointer_free) float *sums = cli_alloc(step * options.bands, 2 * sizeof *sums);
    options.peaks = own;
    for (size_t done = 0; done < count; done += step) {
        options.peak_count = min_u64(step, count - done);
        for (size_t i = 0; i < options.peak_count; i++) {
            own[i] = peaks[done + i];
            own[i].template_index -= batch->first_template;
            own[i].segment_index -= batch->first_segment;
        }
        cli_check(bank->k, kiln_band_sums(bank->k, &options, sums));
        for (size_t i = 0; i < options.peak_count; i++)
            results[done + i] = chi_squared(sums + 2 * i * options.bands,
                                            bands.values[own[i].template_index % bands.count]);
    }
}

void bank_close(Bank *bank) {
    free(bank->scales);
}
