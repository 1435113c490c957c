/*
 * Cuts a request into slices of whole rows, and slices into the engine's launches. A slice's cells,
 * tallies and list are bounded, and its records come to the host before the next one starts.
 */
#include "daemon/correlate/correlate.h"

#include <float.h>
#include <math.h>
#include <poll.h>

#include "daemon/correlate/engines/engine.h"
#include "daemon/correlate/engines/sources.h"
#include "daemon/correlate/sizes.h"

enum {
    SLICE_CELLS = 1 << 22,
    LIST_RECORDS = 1 << 20, /* also the most rows in a slice */
    EAGER_RECORDS = 200,    /* come to the host in one copy with the totals */
};
#define SLICE_SAMPLES (2 * GIB) /* a count of them fits 32 bits */

typedef struct {
    Engine engine;
    PairsParams params;
    Peaks *peaks;
    Scratch lists;
    uint64_t slice_rows;
} Run;

typedef struct {
    Totals totals;
    Record records[EAGER_RECORDS];
} Report;

static void run_close(Run *run) {
    scratch_release(&run->lists);
    engine_close(&run->engine);
}

static Span span_at(const Pairs *pairs, uint64_t first, uint64_t count) {
    if (pairs->zip)
        return (Span){(u32)first, (u32)first, (u32)count};
    return (Span){(u32)(first / pairs->segments.count), (u32)(first % pairs->segments.count),
                  (u32)count};
}

/* A search may run for hours, and must not outlive the one who wanted its answer. */
static bool asker_check(const Correlation *correlation, Error *error) {
    return !correlation->socket || poll(&(struct pollfd){*correlation->socket}, 1, 0) <= 0 ||
           fail(error, ERR_INTERRUPTED, "the client has left");
}

static bool rows_queue(Run *run, uint64_t first_row, uint64_t rows, Error *error) {
    Engine *engine = &run->engine;
    uint64_t per_row = pairs_per_row(&run->params.pairs);
    uint64_t end = (first_row + rows) * per_row;
    for (uint64_t first = first_row * per_row; first < end; first += run->params.span.count) {
        run->params.span = span_at(&run->params.pairs, first, min_u64(end - first, UINT32_MAX));
        if ((first && !asker_check(engine->correlation, error)) ||
            !engine_run(engine, &run->params, error))
            return false;
    }
    return true;
}

/* The least power whose |z| is above the threshold. An infinite one must always be looked at. */
static uint32_t threshold_level(double threshold) {
    if (threshold < 0)
        return 0;
    double square = threshold * threshold;
    float below = (float)fmin(square, FLT_MAX);
    return each_float(below).value + (below <= square);
}

/* Lays out [cells][tallies][totals][list], so that one fill clears and one copy reports. */
static bool lists_open(Run *run, uint64_t rows, Error *error) {
    const Correlation *correlation = run->engine.correlation;
    const Pairs *pairs = &correlation->pairs;
    Sink *sink = &run->params.sink;
    uint64_t per_row = pairs_per_row(pairs);
    uint64_t most_per_row = pairs->row_length;
    if (sink->output == OUTPUT_MAX) {
        sink->cells_per_row = (u32)(sink->cells_per_pair * per_row);
        most_per_row = 1;
    } else if (correlation->cluster) {
        sink->cluster = (u32)min_u64(correlation->cluster, pairs->row_length);
        sink->cells_per_row = (u32)divide_up(pairs->row_length, sink->cluster);
        most_per_row = sink->cells_per_row;
    }
    uint64_t most_rows = min_u64(items_within(SLICE_CELLS, sink->cells_per_row),
                                 items_within(SLICE_SAMPLES, pairs->n * per_row));
    run->slice_rows = min_u64(rows, power_of_two_below(min_u64(most_rows, LIST_RECORDS)));
    sink->level = threshold_level(correlation->threshold);
    sink->capacity = (u32)min_u64(run->slice_rows * most_per_row, LIST_RECORDS);
    uint64_t tallies = run->slice_rows * sink->cells_per_row * sizeof(Cell);
    uint64_t totals = tallies + round_up(run->slice_rows * sizeof(u32), sizeof(Totals));
    uint64_t size = totals + sizeof(Report) + sink->capacity * sizeof(Record);
    if (!scratch_acquire(&run->lists, size, run->engine.stream, error))
        return false;
    sink->cells = run->lists.address;
    sink->tallies = sink->cells + tallies;
    sink->totals = sink->cells + totals;
    sink->list = sink->totals + offsetof(Report, records);
    return true;
}

/* Queues everything up to the slice's list and totals. */
static bool slice_queue(Run *run, Error *error) {
    PairsParams *params = &run->params;
    Sink *sink = &params->sink;
    Stream *stream = run->engine.stream;
    sink->list_level = run->peaks->level;
    CUdeviceptr dirty = sink->output == OUTPUT_MAX ? sink->totals : sink->cells;
    if (!stream_fill(stream, dirty, sink->list - dirty, (Str){"", 1}, error) ||
        !rows_queue(run, sink->first_row, sink->rows, error))
        return false;
    params->span =
        span_at(&params->pairs, sink->first_row * pairs_per_row(&params->pairs), sink->rows);
    params->lanes = (u32)min_u64(power_of_two_above(sink->cells_per_row), WARP);
    if (sink->output == OUTPUT_MAX)
        return program_run(engine_rows_source, "finish_max", (uint64_t)sink->rows * params->lanes,
                           params, stream, error);
    if (sink->cluster)
        return program_run(engine_rows_source, "finish_clusters",
                           (uint64_t)sink->rows * sink->cells_per_row, params, stream, error);
    uint64_t threads = min_u64(sink->capacity, (uint64_t)device.multiprocessors * HELPER_THREADS);
    return program_run(engine_rows_source, "finish_peaks", threads, params, stream, error);
}

static bool report_fetch(const Run *run, Report *report, Error *error) {
    return stream_download(run->engine.stream, report, run->params.sink.totals, sizeof *report,
                           error);
}

static bool list_fetch(const Run *run, const Report *report, size_t count, Error *error) {
    Record *room = NULL;
    if (!peaks_reserve(run->peaks, count, &room, error))
        return false;
    if (count <= EAGER_RECORDS)
        memcpy(room, report->records, count * sizeof *room);
    else if (!stream_download(run->engine.stream, room, run->params.sink.list, count * sizeof *room,
                              error))
        return false;
    return peaks_commit(run->peaks, count, error);
}

/* While no record can be cut and none is void, the list is the answer and need not visit the host.
 */
static bool slice_max(Run *run, Error *error) {
    const Correlation *correlation = run->engine.correlation;
    const Sink *sink = &run->params.sink;
    Peaks *peaks = run->peaks;
    bool direct =
        correlation->out && !peaks->count && pairs_rows(&run->params.pairs) <= peaks->limit;
    Report report;
    if (!slice_queue(run, error) ||
        (direct &&
         !stream_copy(run->engine.stream, correlation->out + peaks->placed * sizeof(Record),
                      sink->list, sink->rows * sizeof(Record), error)) ||
        !report_fetch(run, &report, error))
        return false;
    peaks->total += sink->rows - report.totals.listed;
    peaks->nonfinite += report.totals.nonfinite;
    if (!direct || report.totals.listed)
        return list_fetch(run, &report, sink->rows, error);
    peaks->placed += sink->rows;
    return true;
}

/* One row with more peaks than the list holds is listed a stretch of indices at a time. */
static bool row_list_in_parts(Run *run, Error *error) {
    Sink *sink = &run->params.sink;
    uint64_t step = (uint64_t)sink->capacity * max_u64(sink->cluster, 1);
    for (uint64_t from = 0; from < run->params.pairs.row_length; from += step / 2) {
        sink->list_from = (u32)from;
        sink->list_to = (u32)min_u64(from + step / 2, RECORD_VOID);
        Report report;
        if (!slice_queue(run, error) || !report_fetch(run, &report, error) ||
            !list_fetch(run, &report, report.totals.listed, error))
            return false;
    }
    return true;
}

/* If the list overflows, the slice shrinks and is run again. */
static bool slice_peaks(Run *run, Error *error) {
    Sink *sink = &run->params.sink;
    sink->list_from = 0;
    sink->list_to = RECORD_VOID;
    Report report;
    for (;;) {
        if (!slice_queue(run, error) || !report_fetch(run, &report, error))
            return false;
        if (report.totals.listed <= sink->capacity || sink->rows == 1)
            break;
        sink->rows = (u32)items_within(sink->rows, divide_up(report.totals.listed, sink->capacity));
    }
    run->peaks->total += report.totals.total;
    run->peaks->nonfinite += report.totals.nonfinite;
    return report.totals.listed <= sink->capacity
               ? list_fetch(run, &report, report.totals.listed, error)
               : row_list_in_parts(run, error);
}

static bool records_collect(Run *run, uint64_t first, uint64_t count, Error *error) {
    Sink *sink = &run->params.sink;
    if (!lists_open(run, count, error))
        return false;
    uint64_t next = run->slice_rows;
    for (uint64_t done = 0; done < count; done += sink->rows) {
        sink->first_row = first + done;
        sink->rows = (u32)min_u64(next, count - done);
        if (!(sink->output == OUTPUT_MAX ? slice_max : slice_peaks)(run, error))
            return false;
        next = min_u64(2 * (uint64_t)sink->rows, run->slice_rows);
    }
    return true;
}

bool correlate_rows(const Correlation *correlation, uint64_t first, uint64_t count, Peaks *peaks,
                    Stream *stream, Error *error) {
    if (!count)
        return true;
    CLEANUP(run_close)
    Run run = {.engine = {.correlation = correlation, .stream = stream}, .peaks = peaks};
    if (!engine_open(&run.engine, count * pairs_per_row(&correlation->pairs), error))
        return false;
    run.params.pairs = correlation->pairs;
    run.params.sink = (Sink){.output = correlation->output,
                             .out = correlation->out,
                             .out_stride = correlation->out_stride,
                             .cells_per_pair = run.engine.cells_per_pair};
    return output_has_records(correlation->output) ? records_collect(&run, first, count, error)
                                                   : rows_queue(&run, first, count, error);
}
