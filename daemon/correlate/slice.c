#include "daemon/correlate/slice.h"

#include "daemon/correlate/engines/sources.h"
#include "daemon/correlate/range.h"
#include "daemon/correlate/sizes.h"

enum {
    SLICE_CELLS = 1 << 22,
    LIST_RECORDS = 1 << 20, /* also the most rows in a slice */
};
#define SLICE_SAMPLES (2 * GIB) /* a count of them fits 32 bits */

/* Lays out [cells][tallies][totals][list], so that one fill clears and one copy reports. */
static bool lists_open(Slicer *slicer, uint64_t rows, Error *error) {
    const Correlation *correlation = slicer->correlation;
    const Pairs *pairs = &correlation->pairs;
    Sink *sink = &slicer->params.sink;
    uint64_t per_row = pairs_per_row(pairs);
    uint64_t most_per_row = sink->output == OUTPUT_PEAKS ? pairs->row_length : 0;
    if (sink->output == OUTPUT_MAX) {
        sink->cells_per_pair = slicer->fast.cells_per_pair;
        sink->cells_per_row = (u32)(sink->cells_per_pair * per_row);
        most_per_row = 1;
    } else if (correlation->cluster && correlation->cluster_rule == CLUSTER_BLOCKS) {
        sink->cluster = (u32)min_u64(correlation->cluster, pairs->row_length);
        sink->cells_per_row = (u32)divide_up(pairs->row_length, sink->cluster);
        most_per_row = sink->cells_per_row;
    }
    uint64_t most_rows = min_u64(items_within(SLICE_CELLS, sink->cells_per_row),
                                 items_within(SLICE_SAMPLES, pairs->n * per_row));
    slicer->rows_max = min_u64(rows, power_of_two_below(min_u64(most_rows, LIST_RECORDS)));
    sink->capacity = (u32)min_u64(slicer->rows_max * most_per_row, LIST_RECORDS);
    uint64_t tallies = slicer->rows_max * sink->cells_per_row * sizeof(Cell);
    uint64_t tallies_size = sink->output == OUTPUT_PEAKS ? slicer->rows_max * sizeof(u32) : 0;
    uint64_t totals = tallies + round_up(tallies_size, sizeof(Cell));
    uint64_t size = totals + sizeof(Report) + sink->capacity * sizeof(Record);
    if (!scratch_acquire(&slicer->lists, size, slicer->stream, error))
        return false;
    sink->cells = slicer->lists.address;
    sink->tallies = sink->cells + tallies;
    sink->totals = sink->cells + totals;
    sink->suspect =
        slicer->alarm ? (CUdeviceptr)slicer->alarm->word : sink->totals + offsetof(Totals, suspect);
    sink->list = sink->totals + offsetof(Report, records);
    return true;
}

bool slicer_open(Slicer *slicer, const Correlation *correlation, uint64_t rows, Stream *stream,
                 Error *error) {
    Engine engine = {.correlation = correlation, .stream = stream, .device = stream_device(stream)};
    *slicer = (Slicer){correlation, stream, .fast = engine, .wide = engine};
    slicer->params.pairs = correlation->pairs;
    slicer->params.series = correlation->series;
    slicer->params.sink = (Sink){.output = correlation->output,
                                 .measure = correlation->measure,
                                 .out = correlation->out,
                                 .out_stride = correlation->out_stride,
                                 .window_length = correlation->window_length,
                                 .first_template = correlation->first_template,
                                 .first_segment = correlation->first_segment,
                                 .skip_nonfinite = correlation->skip_nonfinite,
                                 .may_vanish = correlation->may_vanish,
                                 .thresholds = correlation->thresholds.values,
                                 .threshold = correlation->threshold};
    uint64_t pairs = rows * pairs_per_row(&correlation->pairs);
    if (range_allows_fast(correlation)) {
        range_bounds_set(correlation, &slicer->params.sink);
        if (!engine_open(&slicer->fast, pairs, error) ||
            (output_is_dense(correlation->output) && !alarm_acquire(stream, &slicer->alarm, error)))
            return false;
    } else if (!engine_open_wide(&slicer->wide, pairs, error)) {
        return false;
    }
    return lists_open(slicer, rows, error);
}

void slicer_close(Slicer *slicer) {
    scratch_release(&slicer->lists);
    alarm_release(slicer->alarm, slicer->stream);
    engine_close(&slicer->fast);
    engine_close(&slicer->wide);
}

static bool pairs_queue(Engine *engine, PairsParams *params, Error *error) {
    uint64_t per_row = pairs_per_row(&params->pairs);
    uint64_t total = pairs_rows(&params->pairs) * per_row;
    uint64_t end = (params->sink.first_row + params->sink.rows) * per_row;
    for (uint64_t first = params->sink.first_row * per_row; first < end;
         first += params->span.count) {
        params->span = span_at(&params->pairs, first, end - first);
        if ((first && !task_step(stream_task(engine->stream), first, total, error)) ||
            !engine_run(engine, params, error))
            return false;
    }
    return true;
}

static bool finish_queue(const Slicer *slicer, PairsParams *params, Error *error) {
    const Sink *sink = &params->sink;
    Stream *stream = slicer->stream;
    uint64_t rows = sink->rows;
    params->span = span_at(&params->pairs, sink->first_row * pairs_per_row(&params->pairs), rows);
    params->lanes = (u32)min_u64(power_of_two_above(sink->cells_per_row), WARP);
    if (sink->output == OUTPUT_MAX)
        return program_run(engine_rows_source, "finish_max", rows * params->lanes, params, stream,
                           error) &&
               (!slicer->copy_to ||
                stream_copy(stream, slicer->copy_to, sink->list, rows * sizeof(Record), error));
    if (sink->cluster)
        return program_run(engine_rows_source, "finish_clusters", rows * sink->cells_per_row,
                           params, stream, error);
    return sink->output != OUTPUT_PEAKS ||
           program_run(engine_rows_source, "finish_peaks", rows, params, stream, error);
}

static bool memory_clear(const Slicer *slicer, CUdeviceptr address, uint64_t size, Error *error) {
    return stream_fill(slicer->stream, address, size, (Str){"", 1}, error);
}

/* Queues everything up to the slice's list and totals. `max` writes every one of its cells. */
static bool slice_queue(const Slicer *slicer, Engine *engine, PairsParams *params, Error *error) {
    const Sink *sink = &params->sink;
    CUdeviceptr dirty = sink->output == OUTPUT_MAX ? sink->totals : sink->cells;
    return memory_clear(slicer, dirty, sink->list - dirty, error) &&
           pairs_queue(engine, params, error) && finish_queue(slicer, params, error);
}

static bool report_fetch(const Slicer *slicer, Report *report, Error *error) {
    const Sink *sink = &slicer->params.sink;
    size_t size = output_has_records(sink->output) ? sizeof *report : sizeof report->totals;
    return stream_download(slicer->stream, report, sink->totals, size, error) &&
           range_check(slicer->correlation, sink, &report->totals, error);
}

/* Runs the float32 kernels, and fills at least the report's `suspect`. */
static bool slice_fast(Slicer *slicer, PairsParams params, Report *report, Error *error) {
    if (output_has_records(params.sink.output))
        return slice_queue(slicer, &slicer->fast, &params, error) &&
               report_fetch(slicer, report, error);
    report->totals = (Totals){0};
    if (!slicer->alarm)
        return pairs_queue(&slicer->fast, &params, error);
    *slicer->alarm->word = 0;
    if (!pairs_queue(&slicer->fast, &params, error) || !stream_wait(slicer->stream, error))
        return false;
    report->totals.suspect = *slicer->alarm->word;
    return !report->totals.suspect ||
           memory_clear(slicer, params.sink.totals, sizeof(Totals), error);
}

/* `params` has its gauges, which are filled unless the products are not to be normalised. */
static bool slice_wide(Slicer *slicer, PairsParams params, Report *report, Error *error) {
    Sink *sink = &params.sink;
    uint64_t per_row = pairs_per_row(&params.pairs);
    if (!slicer->wide.run)
        library_open(&slicer->wide, slicer->rows_max * per_row, true);
    sink->gain = 1;
    CLEANUP(scratch_release) Scratch cells = {0};
    if (sink->output == OUTPUT_MAX) {
        sink->cells_per_pair = slicer->wide.cells_per_pair;
        sink->cells_per_row = (u32)(sink->cells_per_pair * per_row);
        if (!scratch_acquire(&cells, slicer->rows_max * sink->cells_per_row * sizeof(Cell),
                             slicer->stream, error))
            return false;
        sink->cells = cells.address;
    }
    return slice_queue(slicer, &slicer->wide, &params, error) &&
           range_judge(params, true, slicer->stream, error) && report_fetch(slicer, report, error);
}

/* range.c describes the steps. */
bool slicer_run(Slicer *slicer, Report *report, Error *error) {
    const Correlation *correlation = slicer->correlation;
    PairsParams params = slicer->params;
    bool fast = slicer->fast.run;
    if (fast && !slice_fast(slicer, params, report, error))
        return false;
    if (fast && !report->totals.suspect)
        return true;

    CLEANUP(scratch_release) Scratch gauges = {0};
    uint64_t size = slicer->rows_max * pairs_per_row(&params.pairs) * sizeof(Gauge);
    if (!scratch_acquire(&gauges, size, slicer->stream, error) ||
        !memory_clear(slicer, gauges.address, size, error))
        return false;
    params.sink.gauges = gauges.address;
    params.sink.normalised = !correlation->load && !correlation->store && !params.series.data;
    if (params.sink.normalised && !range_gauge(params, slicer->stream, error))
        return false;
    if (fast &&
        !(range_judge(params, false, slicer->stream, error) && report_fetch(slicer, report, error)))
        return false;
    return (fast && !report->totals.redo) || slice_wide(slicer, params, report, error);
}
