/* The request `band_sums`. */
#include <inttypes.h>

#include "daemon/correlate/sizes.h"
#include "daemon/worker/correlate/fields.h"

#define SUMS_REPLY_MAX (64 * MIB)

static bool record_check(const Pairs *pairs, const Record *record, Error *error) {
    if (record->template_index >= pairs->templates.count ||
        record->segment_index >= pairs->segments.count ||
        (pairs->zip && record->template_index != record->segment_index))
        return fail(error, ERR_BAD_ARGUMENT, "template %u and segment %u are not a pair",
                    record->template_index, record->segment_index);
    return record->index < pairs->n ||
           fail(error, ERR_BAD_ARGUMENT, "index %u is not below n, which is %u", record->index,
                pairs->n);
}

static bool records_stage(Inputs *inputs, Value value, SumsJob *job, uint64_t *count,
                          Error *error) {
    Str bytes;
    if (!value_decode(value, FIELD_BIN, &bytes, error))
        return false;
    if (bytes.size % sizeof(Record))
        return fail(error, ERR_BAD_ARGUMENT, "%zu bytes are not whole records of %zu", bytes.size,
                    sizeof(Record));
    *count = bytes.size / sizeof(Record);
    void *room = NULL;
    if (!*count)
        return true;
    if (!inputs_stage(inputs, bytes.size, &job->peaks, &room, error))
        return false;
    const Record *records = memcpy(room, bytes.data, bytes.size);
    for (uint64_t i = 0; i < *count; i++)
        if (!record_check(&job->pairs, &records[i], error))
            return fail_within(error, "record %" PRIu64, i);
    return true;
}

static bool records_decode(Inputs *inputs, Value value, SumsJob *job, uint64_t *count,
                           Error *error) {
    if (value->type != MSGPACK_OBJECT_MAP)
        return records_stage(inputs, value, job, count, error) ||
               fail_within(error, "field 'peaks'");
    SpanFields span;
    if (!span_fields_decode(value, &span, error))
        return fail_within(error, "field 'peaks'");
    *count = span.count;
    uint64_t words = sizeof(Record) / sizeof(u32);
    Region region = {"peaks", span.buffer, span.offset, span.count, words, words, sizeof(u32)};
    return inputs_read(inputs, region, &job->peaks, error);
}

static bool edges_check_rising(msgpack_object_array edges, uint32_t bands, Error *error) {
    for (uint32_t i = 1; i < edges.size; i++)
        if (i % (bands + 1) && edges.ptr[i].via.u64 < edges.ptr[i - 1].via.u64)
            return fail(error, ERR_BAD_ARGUMENT,
                        "field 'edges': value %u is less than the one before it", i);
    return true;
}

static bool edges_decode(Inputs *inputs, const BandSumsRequest *request, SumsJob *job, Each *edges,
                         Error *error) {
    static const char *const OWNERS[] = {"request", "template", "pair"};
    unsigned owner = 0;
    if (request->has.edges_per &&
        !value_choose(request->edges_per, "edges_per", OWNERS, COUNT_OF(OWNERS), &owner, error))
        return false;
    const uint64_t rows[] = {1, job->pairs.templates.count, pairs_rows(&job->pairs)};
    bool listed = request->edges->type == MSGPACK_OBJECT_ARRAY;
    if (!listed && request->edges->type != MSGPACK_OBJECT_MAP)
        return fail(error, ERR_BAD_ARGUMENT, "field 'edges': expected an array or a map, got %s",
                    value_type_name(request->edges));
    job->bands = request->bands;
    if (listed && !request->has.bands)
        job->bands = (u32)items_within(request->edges->via.array.size, rows[owner]) - 1;
    if (!job->bands || job->bands > BANDS_MAX)
        return fail(error, ERR_BAD_ARGUMENT, "expected 1 to %d bands between the edges, got %u",
                    BANDS_MAX, job->bands);
    job->template_step = owner == 1 ? job->bands + 1 : 0;
    job->pair_step = owner == 2 ? job->bands + 1 : 0;
    EachSpec spec = {"edges", "edge", .most = job->pairs.n};
    if (__builtin_mul_overflow(rows[owner], job->bands + 1, &spec.count))
        return fail(error, ERR_LIMIT, "field 'edges': there are too many pairs for a row each");
    return each_decode(inputs, spec, request->edges, edges, error) &&
           (!listed || edges_check_rising(request->edges->via.array, job->bands, error));
}

static bool sums_answer(SumsJob job, uint64_t count, Stream *stream, Pack *result, Error *error) {
    uint64_t size = count * job.bands * COMPLEX_SIZE;
    if (size > SUMS_REPLY_MAX)
        return fail(error, ERR_LIMIT, "%" PRIu64 " bytes of sums do not fit a reply; give 'out'",
                    size);
    CLEANUP(scratch_release) Scratch sums = {0};
    if (!scratch_acquire(&sums, size, stream, error))
        return false;
    job.sums = sums.address;
    void *room = pack_bin_space(result, "sums", size);
    return (room || fail_memory(error)) && sums_run(job, count, stream, error) &&
           (!size || stream_download(stream, room, sums.address, size, error));
}

bool handle_band_sums(Client *client, const BandSumsRequest *request, Pack *result, Error *error) {
    CLEANUP(inputs_close) Inputs inputs = {0};
    SumsJob job = {0};
    Each edges = {0};
    uint64_t count = 0;
    if (!inputs_open(&inputs, client, request, error) ||
        !pairs_decode(&inputs, &(PairsFields){PAIRS_FIELDS(FIELD_COPY)}, &job.pairs, error) ||
        !records_decode(&inputs, request->peaks, &job, &count, error) ||
        !edges_decode(&inputs, request, &job, &edges, error) || !inputs_send(&inputs, error))
        return false;
    job.edges = edges.values;
    if (!request->out)
        return sums_answer(job, count, inputs.stream, result, error);
    Place place;
    if (!place_decode(request->out, &place, error))
        return fail_within(error, "field 'out'");
    Region region = {"out", place.buffer, place.offset, count, job.bands, job.bands, COMPLEX_SIZE};
    return inputs_write(&inputs, region, &job.sums, error) &&
           sums_run(job, count, inputs.stream, error);
}
