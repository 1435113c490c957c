/* Cuts a request into slices, and gathers the records of each before the next one starts. */
#include "daemon/correlate/correlate.h"

#include <math.h>

#include "daemon/correlate/distance.h"
#include "daemon/correlate/sizes.h"

typedef struct {
    Slicer slicer;
    Sink *sink;
    Peaks *peaks;
    Thinner thinner; /* its distance is zero unless that is the rule */
} Run;

static void run_close(Run *run) {
    slicer_close(&run->slicer);
}

/* Adds the slice's list to the peaks. Unless it is the `last` of its rows, more of them follows. */
static bool list_fetch(Run *run, const Report *report, size_t count, bool last, Error *error) {
    Record *room = NULL;
    if (!peaks_reserve(run->peaks, count + 1, &room, error))
        return false;
    Record *records = room + (run->thinner.distance > 0);
    if (count <= REPORT_RECORDS)
        memcpy(records, report->records, count * sizeof *records);
    else if (!stream_download(run->slicer.stream, records, run->sink->list, count * sizeof *records,
                              error))
        return false;
    if (run->thinner.distance) {
        if (!records_sort(records, count, error))
            return false;
        count = distance_thin(&run->thinner, room, count, run->peaks->by_real, last);
        run->peaks->total += count;
    }
    return peaks_commit(run->peaks, count, error);
}

/* While no record can be cut and none is void, the list is the answer and need not come here. */
static bool slice_max(Run *run, Error *error) {
    const Correlation *correlation = run->slicer.correlation;
    uint32_t rows = run->sink->rows;
    Peaks *peaks = run->peaks;
    bool direct =
        correlation->out && !peaks->count && pairs_rows(&correlation->pairs) <= peaks->limit;
    run->slicer.copy_to = direct ? correlation->out + peaks->placed * sizeof(Record) : 0;
    Report report;
    if (!slicer_run(&run->slicer, &report, error))
        return false;
    peaks->total += rows - report.totals.listed;
    peaks->nonfinite += report.totals.nonfinite;
    if (!direct || report.totals.listed)
        return list_fetch(run, &report, rows, true, error);
    peaks->placed += rows;
    return true;
}

/* Lists the peaks with these indices. Records that would be cut at once are only counted. */
static bool peaks_list(Run *run, uint64_t from, uint64_t to, Report *report, Error *error) {
    run->sink->list_from = (u32)from;
    run->sink->list_to = (u32)min_u64(to, RECORD_VOID);
    run->sink->list_height =
        run->peaks->cut && !run->thinner.distance ? run->peaks->height : -INFINITY;
    return slicer_run(&run->slicer, report, error);
}

/* One row with more peaks than the list holds is listed a stretch of indices at a time. */
static bool row_list_in_parts(Run *run, Error *error) {
    uint64_t length = run->slicer.correlation->pairs.row_length;
    uint64_t step = (uint64_t)run->sink->capacity * max_u64(run->sink->cluster, 1) / 2;
    for (uint64_t from = 0; from < length; from += step) {
        Report report;
        if (!peaks_list(run, from, from + step, &report, error) ||
            !list_fetch(run, &report, report.totals.listed, from + step >= length, error))
            return false;
    }
    return true;
}

/* The walk's records are more than the distance apart, so thinning them again only counts them. */
static bool slice_walk(Run *run, const Scratch *rows, Error *error) {
    for (uint64_t first = run->sink->first_row; first < run->sink->first_row + run->sink->rows;) {
        Report report;
        if (!distance_walk(&run->slicer, rows, &first, &report, error) ||
            !list_fetch(run, &report, report.totals.listed, true, error))
            return false;
    }
    return true;
}

/* If the list overflows, the slice shrinks and is run again. */
static bool slice_peaks(Run *run, Error *error) {
    Sink *sink = run->sink;
    CLEANUP(scratch_release) Scratch rows = {0};
    Report report;
    for (;;) {
        if (!peaks_list(run, 0, RECORD_VOID, &report, error))
            return false;
        if (run->thinner.distance && distance_is_crowded(&run->slicer, report.totals.listed) &&
            !distance_rows_acquire(&run->slicer, &rows, error))
            return false;
        if (rows.address || report.totals.listed <= sink->capacity || sink->rows == 1)
            break;
        sink->rows = (u32)items_within(sink->rows, divide_up(report.totals.listed, sink->capacity));
    }
    run->peaks->total += run->thinner.distance ? 0 : report.totals.total;
    run->peaks->nonfinite += report.totals.nonfinite;
    if (rows.address)
        return slice_walk(run, &rows, error);
    return report.totals.listed <= sink->capacity
               ? list_fetch(run, &report, report.totals.listed, true, error)
               : row_list_in_parts(run, error);
}

static bool slice_run(Run *run, Error *error) {
    if (run->sink->output == OUTPUT_MAX)
        return slice_max(run, error);
    if (run->sink->output == OUTPUT_PEAKS)
        return slice_peaks(run, error);
    Report report;
    return slicer_run(&run->slicer, &report, error);
}

bool correlate_rows(const Correlation *correlation, uint64_t first, uint64_t count, Peaks *peaks,
                    Stream *stream, Error *error) {
    if (!count)
        return true;
    CLEANUP(run_close) Run run = {.peaks = peaks, .thinner.held.index = RECORD_VOID};
    if (!slicer_open(&run.slicer, correlation, count, stream, error))
        return false;
    Sink *sink = run.sink = &run.slicer.params.sink;
    if (output_has_records(correlation->output))
        peaks->by_real = correlation->measure == MEASURE_REAL;
    if (correlation->output == OUTPUT_PEAKS && correlation->cluster_rule == CLUSTER_DISTANCE)
        run.thinner.distance = correlation->cluster;
    uint64_t next = run.slicer.rows_max;
    for (uint64_t done = 0; done < count; done += sink->rows) {
        sink->first_row = first + done;
        sink->rows = (u32)min_u64(next, count - done);
        if (!slice_run(&run, error))
            return false;
        next = min_u64(2 * (uint64_t)sink->rows, run.slicer.rows_max);
    }
    return true;
}
