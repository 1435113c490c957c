/*
 * Usually few samples pass the threshold, and the host thins their list. A loud glitch lifts tens
 * of thousands in each row above it, and then it is faster to write the rows out and walk along
 * them.
 */
#include "daemon/correlate/distance.h"

#include "daemon/correlate/engines/sources.h"
#include "daemon/correlate/sizes.h"

enum {
    WALK_DISTANCE_MIN = 256, /* each record costs the walk a few microseconds */
    WALK_PEAKS_MIN = 1 << 14,
    SAMPLES_PER_PEAK = 1024, /* the walk takes as long for these as the host for one peak */
};

size_t distance_thin(Thinner *thinner, Record *room, size_t count, bool by_real, bool last) {
    Record *held = &thinner->held;
    size_t kept = 0;
    for (size_t i = 1; i <= count; i++) {
        Record record = room[i];
        bool near = held->index != RECORD_VOID && record.template_index == held->template_index &&
                    record.segment_index == held->segment_index &&
                    record.index - held->index <= thinner->distance;
        if (!near && held->index != RECORD_VOID)
            room[kept++] = *held;
        if (!near || record_height(&record, by_real) > record_height(held, by_real))
            *held = record;
    }
    if (last && held->index != RECORD_VOID) {
        room[kept++] = *held;
        held->index = RECORD_VOID;
    }
    return kept;
}

/* Rows that take a small share of the device's memory, and whose records surely fit the list. */
static uint64_t walk_group(const Slicer *slicer) {
    const Correlation *correlation = slicer->correlation;
    uint32_t length = correlation->pairs.row_length;
    uint64_t listable =
        slicer->params.sink.capacity / divide_up(length, min_u64(correlation->cluster, length));
    return min_u64(min_u64(listable, slicer->rows_max),
                   batch_pairs(stream_device(slicer->stream), length));
}

bool distance_is_crowded(const Slicer *slicer, uint64_t peaks) {
    const Correlation *correlation = slicer->correlation;
    uint64_t samples = (uint64_t)slicer->params.sink.rows * correlation->pairs.row_length;
    return correlation->cluster >= WALK_DISTANCE_MIN && peaks >= WALK_PEAKS_MIN &&
           (peaks > samples / SAMPLES_PER_PEAK || peaks > slicer->params.sink.capacity) &&
           walk_group(slicer);
}

bool distance_rows_acquire(const Slicer *slicer, Scratch *rows, Error *error) {
    uint64_t size = walk_group(slicer) * slicer->correlation->pairs.row_length * COMPLEX_SIZE;
    return scratch_acquire(rows, size, slicer->stream, error) || error_forgive_memory(error);
}

bool distance_walk(const Slicer *slicer, const Scratch *rows, uint64_t *first, Report *report,
                   Error *error) {
    Stream *stream = slicer->stream;
    PairsParams params = slicer->params;
    Sink *sink = &params.sink;
    uint64_t length = params.pairs.row_length;
    uint64_t count = min_u64(walk_group(slicer), sink->first_row + sink->rows - *first);
    Correlation dense = *slicer->correlation;
    dense.output = OUTPUT_COMPLEX;
    dense.out = rows->address - *first * length * COMPLEX_SIZE;
    dense.out_stride = length;
    dense.cluster = 0;
    dense.measure = MEASURE_MAGNITUDE;
    dense.may_vanish = true;
    dense.path = dense.path == PATH_SCREEN ? PATH_FUSED : dense.path;
    if (!correlate_rows(&dense, *first, count, NULL, stream, error))
        return false;
    params.work = rows->address;
    params.span = span_at(&params.pairs, *first * pairs_per_row(&params.pairs), count);
    sink->gain = 1;
    sink->cluster = (u32)min_u64(slicer->correlation->cluster, length);
    *first += count;
    ProgramLaunch launch = {
        .kernel = "walk_rows", .blocks = count, .threads = WALK_THREADS, .parameter = &params};
    Program *program = NULL;
    bool ok = stream_fill(stream, sink->totals, sizeof(Totals), (Str){"", 1}, error) &&
              program_acquire(engine_rows_source, NULL, 0, stream, &program, error) &&
              program_launch(program, launch, stream, error) &&
              stream_download(stream, report, sink->totals, sizeof *report, error);
    program_release(program, stream);
    return ok;
}
