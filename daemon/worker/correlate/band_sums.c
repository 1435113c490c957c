/* The request `band_sums`. */
#include <inttypes.h>

#include "daemon/correlate/operations/spectra.h"
#include "daemon/correlate/sizes.h"
#include "daemon/worker/correlate/pairs.h"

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

static bool records_stage(Inputs *inputs, Value value, SumsParams *params, uint64_t *count,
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
    if (!staged_add(&inputs->staged, bytes.size, &params->peaks, &room, error))
        return false;
    const Record *records = memcpy(room, bytes.data, bytes.size);
    for (uint64_t i = 0; i < *count; i++)
        if (!record_check(&params->pairs, &records[i], error))
            return fail_within(error, "record %" PRIu64, i);
    return true;
}

static bool records_decode(Inputs *inputs, Value value, SumsParams *params, uint64_t *count,
                           Error *error) {
    if (value->type != MSGPACK_OBJECT_MAP)
        return records_stage(inputs, value, params, count, error) ||
               fail_within(error, "field 'peaks'");
    SpanFields span;
    if (!span_fields_decode(value, &span, error))
        return fail_within(error, "field 'peaks'");
    *count = span.count;
    uint64_t words = sizeof(Record) / sizeof(u32);
    Region region = {"peaks", span.buffer, span.offset, span.count, words, words, sizeof(u32)};
    return inputs_read(inputs, region, &params->peaks, error);
}

/* Without the field `bands`, the length of a list of edges tells their number. */
static uint32_t bands_count(const BandSumsRequest *request, uint64_t rows) {
    Value edges = request->edges;
    if (request->has.bands || edges->type != MSGPACK_OBJECT_ARRAY)
        return request->bands;
    return (uint32_t)items_within(edges->via.array.size, rows) - 1;
}

static bool edges_stage(Inputs *inputs, ListSpec spec, uint32_t bands, Each *each, Error *error) {
    CLEANUP(numbers_free) Numbers edges = {0};
    if (!numbers_decode(inputs, spec, &edges, error))
        return false;
    for (uint64_t i = 1; i < spec.count; i++)
        if (i % (bands + 1) && edges.values[i] < edges.values[i - 1])
            return fail(error, ERR_BAD_ARGUMENT,
                        "field 'edges': value %" PRIu64 " is less than the one before it", i);
    return each_stage(inputs, spec, &edges, each, error);
}

static bool edges_decode(Inputs *inputs, const BandSumsRequest *request, SumsParams *params,
                         Each *edges, Error *error) {
    static const char *const OWNERS[] = EDGES_PER_WORDS;
    unsigned owner = 0;
    if (!field_choose(request, edges_per, OWNERS, &owner, error))
        return false;
    const uint64_t rows[] = {1, params->pairs.templates.count, pairs_rows(&params->pairs)};
    bool in_buffer = list_is_in_buffer(request->edges);
    if (!in_buffer && request->edges->type != MSGPACK_OBJECT_ARRAY &&
        !value_is_bytes(request->edges))
        return fail(error, ERR_BAD_ARGUMENT, "field 'edges': expected an array or a map, got %s",
                    value_type_name(request->edges));
    params->bands = bands_count(request, rows[owner]);
    if (!params->bands || params->bands > BANDS_MAX)
        return fail(error, ERR_BAD_ARGUMENT, "expected 1 to %d bands between the edges, got %u",
                    BANDS_MAX, params->bands);
    params->template_step = owner == 1 ? params->bands + 1 : 0;
    params->pair_step = owner == 2 ? params->bands + 1 : 0;
    ListSpec spec = {"edges", request->edges, "edge", 0, LIST_INDICES, params->pairs.n, "n"};
    if (__builtin_mul_overflow(rows[owner], params->bands + 1, &spec.count))
        return fail(error, ERR_LIMIT, "field 'edges': there are too many pairs for a row each");
    return in_buffer ? each_decode(inputs, spec, edges, error)
                     : edges_stage(inputs, spec, params->bands, edges, error);
}

static bool sums_answer(SumsParams params, uint64_t count, bool skip, Stream *stream, Pack *result,
                        Error *error) {
    uint64_t size = count * params.bands * COMPLEX_SIZE;
    if (size > SUMS_REPLY_MAX)
        return fail(error, ERR_LIMIT, "%" PRIu64 " bytes of sums do not fit a reply; give 'out'",
                    size);
    CLEANUP(scratch_release) Scratch sums = {0};
    if (!scratch_acquire(&sums, size, stream, error))
        return false;
    params.sums = sums.address;
    void *room = pack_bin_space(result, "sums", size);
    return (room || fail_memory(error)) && band_sums_run(params, count, skip, stream, error) &&
           (!size || stream_download(stream, room, sums.address, size, error));
}

bool handle_band_sums(Client *client, const BandSumsRequest *request, Pack *result, Error *error) {
    static const char *const NONFINITE[] = NONFINITE_WORDS;
    CLEANUP(inputs_close) Inputs inputs = {0};
    SumsParams params = {0};
    Each edges = {0};
    uint64_t count = 0;
    unsigned skip = 0;
    if (!inputs_open(&inputs, client, QUEUE_OF_REQUEST, error) ||
        !field_choose(request, nonfinite, NONFINITE, &skip, error) ||
        !pairs_decode(&inputs, &(PairsFields){PAIRS_FIELDS(FIELD_COPY)}, &params.pairs, error) ||
        !records_decode(&inputs, request->peaks, &params, &count, error) ||
        !edges_decode(&inputs, request, &params, &edges, error) || !inputs_send(&inputs, error))
        return false;
    params.edges = edges.values;
    if (!request->out)
        return sums_answer(params, count, skip, inputs.stream, result, error);
    Region region = {"out", .count = count, .length = params.bands, .size = COMPLEX_SIZE};
    return region_decode_packed(request->out, &region, error) &&
           inputs_write(&inputs, region, &params.sums, error) &&
           band_sums_run(params, count, skip, inputs.stream, error);
}
