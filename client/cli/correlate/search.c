#include "client/cli/correlate/search.h"

#include "client/cli/correlate/bank.h"
#include "client/cli/correlate/peaks.h"

/* A batch bounds the memory for its templates and its output, and the time between two reports. */
#define BATCH_BYTES (256 * MIB)
#define BATCH_SAMPLES (4 * GIB)

typedef struct {
    uint32_t first, count; /* templates */
    kiln_buffer out;
} Batch;

static uint32_t channels_count(const Search *search) {
    return search->series.channels ? search->series.channels : 1;
}

/* A dense output is template by segment by sample; `half` has the two parts as a last axis. */
static Array dense_layout(const Search *search) {
    static const char *const types[] = {[KILN_OUTPUT_COMPLEX] = "c64",
                                        [KILN_OUTPUT_POWER] = "f32",
                                        [KILN_OUTPUT_HALF] = "f16",
                                        [KILN_OUTPUT_REAL] = "f32"};
    const kiln_correlate_options *options = &search->spectra;
    Array layout = {type_find(str_from(types[options->output]))};
    layout.shape[layout.rank++] = search->count;
    if (!options->zip && !options->stack_power && !search->time)
        layout.shape[layout.rank++] = search->segments.count;
    layout.shape[layout.rank++] = search->length;
    if (options->output == KILN_OUTPUT_HALF)
        layout.shape[layout.rank++] = 2;
    return layout;
}

static uint32_t batch_size(const Search *search, uint64_t out_bytes_each) {
    const kiln_correlate_options *options = &search->spectra;
    const Rows *templates = &search->templates;
    uint64_t pairs = max_u64(search->time ? channels_count(search) : template_pairs(options), 1);
    uint64_t bytes = 0;
    if (search->time)
        bytes = pairs * templates->length * templates->array.type->size;
    else if (bank_is_resident(search) || options->zip)
        bytes = max_u64(options->templates.length, options->segments.length) * 2 * sizeof(float);
    /* A series is transformed anew for each batch, so that only memory bounds those. */
    uint64_t samples = search->time ? 1 : pairs * options->n;
    uint64_t size = min_u64(BATCH_BYTES / max_u64(max_u64(bytes, out_bytes_each), 1),
                            BATCH_SAMPLES / max_u64(samples, 1));
    size = min_u64(search->batch ? search->batch : size, BATCH_PAIRS / pairs);
    return (uint32_t)max_u64(min_u64(size, search->count), 1);
}

static kiln_code series_correlate(kiln *k, Search *search, const Batch *batch, kiln_peaks **peaks) {
    uint32_t channels = channels_count(search);
    if (!search->segments.buffer)
        rows_upload(k, &search->segments, 0, channels);
    kiln_correlate_time_options options = search->series;
    options.signal.buffer = search->segments.buffer;
    options.templates =
        rows_upload(k, &search->templates, batch->first * channels, batch->count * channels);
    options.first_template = batch->first;
    options.out.buffer = batch->out;
    LIST_SLICE(options.wide_scale, batch->first, batch->count, 1);
    LIST_SLICE(options.thresholds, batch->first, batch->count, 1);
    LIST_SLICE(options.shifts, batch->first, batch->count, channels);
    LIST_SLICE(options.weights, batch->first, batch->count, channels);
    return kiln_correlate_time(k, &options, peaks);
}

static kiln_code batch_correlate(Bank *bank, const Batch *batch, kiln_peaks **peaks) {
    if (bank->search->time)
        return series_correlate(bank->k, bank->search, batch, peaks);
    kiln_correlate_options options = bank_batch(bank, batch->first, batch->count);
    options.out.buffer = batch->out;
    return kiln_correlate(bank->k, &options, peaks);
}

/* Where a dense output goes, batch by batch. */
typedef struct {
    uint64_t bytes_each; /* for one template */
    char *rows;
    OutputFile file;
} Dense;

static void dense_save(kiln *k, Dense *dense, const Batch *batch) {
    uint64_t size = batch->count * dense->bytes_each;
    cli_check(k, kiln_read(k, batch->out, 0, dense->rows, size));
    output_write(&dense->file, dense->rows, size);
    /* The next batch may have other windows, and leaves what lies outside them untouched. */
    cli_check(k, kiln_fill(k, batch->out, 0, size, NULL, 0, 0));
}

static void dense_finish(Dense *dense, const Search *search) {
    output_close(&dense->file);
    free(dense->rows);
    if (!common.json)
        return;
    Pack report = {0};
    pack_map(&report, NULL);
    pack_text(&report, "file", search->out);
    report_print_json(&report);
}

/* Goes through the bank once more, since only now is it known which peaks are kept. */
static double *chi_squared_find(Bank *bank, const kiln_peaks *all) {
    double *results = cli_alloc(all->count, sizeof *results);
    for (size_t from = 0, to = 0; from < all->count; from = to) {
        uint32_t first = all->records[from].template_index / bank->most * bank->most;
        uint32_t count = (uint32_t)min_u64(bank->most, bank->search->count - first);
        while (to < all->count && all->records[to].template_index < first + count)
            to++;
        kiln_correlate_options batch = bank_batch(bank, first, count);
        bank_chi_squared(bank, &batch, all->records + from, to - from, results + from);
    }
    return results;
}

void search_run(kiln *k, Search *search) {
    const kiln_correlate_options *options = &search->spectra;
    bool records = output_has_records(options->output);
    Dense dense = {0};
    if (!records) {
        Array layout = dense_layout(search);
        dense.file = npy_create(search->out, &layout, NULL);
        layout.shape[0] = 1;
        dense.bytes_each = array_bytes(&layout);
    }
    CLEANUP(bank_close) Bank bank = {k, search, batch_size(search, dense.bytes_each)};
    Batch batch = {0};
    if (!records) {
        cli_check(k, kiln_alloc(k, max_u64(bank.most * dense.bytes_each, 1), &batch.out));
        dense.rows = cli_alloc(bank.most, dense.bytes_each);
    }
    kiln_set_checked(k, true);
    CLEANUP(pointer_free) kiln_peaks *all = cli_alloc(1, sizeof *all);
    for (; batch.first < search->count; batch.first += batch.count) {
        print_progress("correlate", batch.first, search->count);
        batch.count = (uint32_t)min_u64(bank.most, search->count - batch.first);
        CLEANUP(pointer_free) kiln_peaks *found = NULL;
        cli_check(k, batch_correlate(&bank, &batch, &found));
        if (!records)
            dense_save(k, &dense, &batch);
        else if (!peaks_append(&all, found, options->max_peaks, options->by))
            cli_die(EXIT_RESOURCE, "out of memory for the peaks; see --max-peaks");
    }
    print_progress("correlate", search->count, search->count);
    if (!records) {
        dense_finish(&dense, search);
        return;
    }
    CLEANUP(pointer_free)
    double *chi_squared = search->norms.bands.values ? chi_squared_find(&bank, all) : NULL;
    peaks_report(all, chi_squared, search->out, search->csv);
}
