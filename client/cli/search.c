#include "client/cli/search.h"

#include "client/cli/peaks.h"

/* A batch bounds the memory for its templates and its output, and the time between two reports. */
#define BATCH_BYTES (256 * MIB)
#define BATCH_SAMPLES (4 * GIB)

typedef struct {
    uint32_t first, count; /* templates */
    kiln_buffer out;
} Batch;

static uint64_t pairs_per_template(const Search *search) {
    return search->zip ? 1 : search->segments.count;
}

/* A dense output is template by segment by sample; `half` has the two parts as a last axis. */
static Array dense_layout(const Search *search) {
    static const char *const types[] = {[KILN_OUTPUT_COMPLEX] = "c64",
                                        [KILN_OUTPUT_POWER] = "f32",
                                        [KILN_OUTPUT_HALF] = "f16",
                                        [KILN_OUTPUT_REAL] = "f32"};
    Array layout = {type_find(str_from(types[search->output]))};
    layout.shape[layout.rank++] = search->templates.count;
    if (!search->zip && !search->time)
        layout.shape[layout.rank++] = search->segments.count;
    layout.shape[layout.rank++] = search->n;
    if (search->output == KILN_OUTPUT_HALF)
        layout.shape[layout.rank++] = 2;
    return layout;
}

static uint64_t row_bytes(const Search *search, const Rows *rows) {
    return (uint64_t)rows->length * search->sample->size;
}

static uint32_t batch_size(const Search *search, uint64_t out_bytes_each) {
    uint64_t bytes = max_u64(max_u64(row_bytes(search, &search->templates), out_bytes_each), 1);
    uint64_t samples = pairs_per_template(search) * search->n;
    uint64_t size =
        search->batch ? search->batch : min_u64(BATCH_BYTES / bytes, BATCH_SAMPLES / samples);
    return (uint32_t)min_u64(max_u64(size, 1), search->templates.count);
}

/* Makes `count` rows from `first` on available to the device. Rows from a file share one buffer. */
static kiln_rows rows_upload(kiln *k, const Search *search, Rows *rows, uint32_t first,
                             uint32_t count) {
    uint64_t each = row_bytes(search, rows);
    if (rows->named)
        return (kiln_rows){rows->buffer, count, rows->length, first * each};
    if (!rows->buffer)
        cli_check(k, kiln_alloc(k, count * each, &rows->buffer));
    cli_check(k, kiln_write(k, rows->buffer, 0, rows->array.data + first * each, count * each));
    return (kiln_rows){rows->buffer, count, rows->length};
}

static kiln_indices indices_slice(PerRow all, size_t first, size_t count) {
    const uint32_t *values = all.values;
    return all.count > 1 ? (kiln_indices){values + first, count}
                         : (kiln_indices){values, all.count};
}

static kiln_scales scales_slice(const Search *search, const Batch *batch) {
    const float *values = search->scale.values;
    uint64_t each = pairs_per_template(search);
    return search->scale.count > 1
               ? (kiln_scales){values + batch->first * each, batch->count * each}
               : (kiln_scales){values, search->scale.count};
}

static kiln_code batch_correlate(kiln *k, const Search *search, const Batch *batch,
                                 kiln_rows templates, kiln_rows segments, kiln_peaks **peaks) {
    uint32_t first_segment = search->zip ? batch->first : 0;
    kiln_correlate_options options = {
        .size = sizeof options,
        .n = search->n,
        .templates = templates,
        .segments = segments,
        .zip = search->zip,
        .kmin = indices_slice(search->kmin, batch->first, batch->count),
        .kmax = indices_slice(search->kmax, batch->first, batch->count),
        .start = indices_slice(search->start, first_segment, segments.count),
        .stop = indices_slice(search->stop, first_segment, segments.count),
        .scale = scales_slice(search, batch),
        .output = search->output,
        .out = {batch->out},
        .threshold = search->threshold,
        .cluster = (uint32_t)search->cluster,
        .max_peaks = (uint32_t)search->max_peaks,
        .timeout_ms = (uint32_t)search->timeout_ms,
    };
    if (!search->time)
        return kiln_correlate(k, &options, peaks);
    kiln_correlate_time_options in_time = {
        .size = sizeof in_time,
        .signal = {segments.buffer},
        .signal_length = segments.length,
        .templates = templates,
        .real = search->sample->kind != 'c',
        .full = search->full,
        .scale = options.scale,
        .output = options.output,
        .out = options.out,
        .threshold = options.threshold,
        .cluster = options.cluster,
        .max_peaks = options.max_peaks,
        .timeout_ms = options.timeout_ms,
    };
    return kiln_correlate_time(k, &in_time, peaks);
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

void search_run(kiln *k, Search *search) {
    enum { DEFAULT_MAX_PEAKS = 1 << 20 };
    uint32_t total = search->templates.count;
    Dense dense = {0};
    if (search_is_dense(search)) {
        Array layout = dense_layout(search);
        dense.bytes_each = array_bytes(&layout) / total;
        dense.file = npy_create(search->out, &layout, NULL);
    }
    uint32_t size = batch_size(search, dense.bytes_each);
    Batch batch = {0};
    if (dense.bytes_each) {
        cli_check(k, kiln_alloc(k, size * dense.bytes_each, &batch.out));
        dense.rows = cli_alloc(size, dense.bytes_each);
    }
    kiln_set_checked(k, true);
    kiln_peaks all = {0};
    kiln_rows segments = {0};
    for (; batch.first < total; batch.first += batch.count) {
        print_progress("correlate", batch.first, total);
        batch.count = (uint32_t)min_u64(size, total - batch.first);
        kiln_rows templates = rows_upload(k, search, &search->templates, batch.first, batch.count);
        if (search->zip)
            segments = rows_upload(k, search, &search->segments, batch.first, batch.count);
        else if (!batch.first)
            segments = rows_upload(k, search, &search->segments, 0, search->segments.count);
        CLEANUP(pointer_free) kiln_peaks *found = NULL;
        cli_check(k, batch_correlate(k, search, &batch, templates, segments, &found));
        if (found)
            peaks_add(&all, found, batch.first, search->zip ? batch.first : 0,
                      search->max_peaks ? search->max_peaks : DEFAULT_MAX_PEAKS);
        else
            dense_save(k, &dense, &batch);
    }
    print_progress("correlate", total, total);
    if (dense.bytes_each)
        dense_finish(&dense, search);
    else
        peaks_report(&all, search->out, search->csv);
    free(all.records);
}
