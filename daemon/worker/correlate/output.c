#include "daemon/worker/correlate/output.h"

#include <inttypes.h>

#include "daemon/correlate/sizes.h"

static const char *const OUTPUTS[] = OUTPUT_WORDS;

static bool choices_decode(const OutputFields *fields, Correlation *correlation, Error *error) {
    static const char *const PATHS[] = PATH_WORDS;
    static const char *const MEASURES[] = BY_WORDS;
    static const char *const RULES[] = CLUSTERING_WORDS;
    static const char *const NONFINITE[] = NONFINITE_WORDS;
    unsigned skip = 0;
    bool known = field_choose(fields, output, OUTPUTS, &correlation->output, error) &&
                 field_choose(fields, path, PATHS, &correlation->path, error) &&
                 field_choose(fields, by, MEASURES, &correlation->measure, error) &&
                 field_choose(fields, clustering, RULES, &correlation->cluster_rule, error) &&
                 field_choose(fields, nonfinite, NONFINITE, &skip, error);
    correlation->skip_nonfinite = skip;
    return known;
}

static bool fields_suit(const OutputFields *fields, const Correlation *correlation, Error *error) {
    OutputKind output = correlation->output;
    const struct {
        const char *name;
        bool given, suits;
    } rules[] = {
        {"threshold", fields->has.threshold, output == OUTPUT_PEAKS},
        {"cluster", fields->has.cluster, output == OUTPUT_PEAKS},
        {"max_peaks", fields->has.max_peaks, output_has_records(output)},
        {"by", correlation->measure != MEASURE_MAGNITUDE, output_has_records(output)},
        {"crop", fields->crop, output_is_dense(output)},
    };
    for (size_t i = 0; i < COUNT_OF(rules); i++)
        if (rules[i].given && !rules[i].suits)
            return fail(error, ERR_BAD_ARGUMENT, "field '%s' does not go with output '%s'",
                        rules[i].name, OUTPUTS[output]);
    if (output == OUTPUT_PEAKS && !fields->has.threshold)
        return fail(error, ERR_BAD_ARGUMENT, "output 'peaks' needs a number in field 'threshold'");
    if (fields->has.cluster && !fields->cluster)
        return fail(error, ERR_BAD_ARGUMENT, "field 'cluster': expected 1 or more, got 0");
    return correlation->cluster_rule == CLUSTER_BLOCKS || fields->cluster ||
           fail(error, ERR_BAD_ARGUMENT, "clustering 'distance' needs that distance in 'cluster'");
}

bool output_decode(Inputs *inputs, const OutputFields *fields, uint32_t templates,
                   Correlation *correlation, Error *error) {
    if (!choices_decode(fields, correlation, error) || !fields_suit(fields, correlation, error))
        return false;
    if (fields->first_template > INT32_MAX || fields->first_segment > INT32_MAX)
        return fail(error, ERR_LIMIT, "first_template and first_segment are at most %d", INT32_MAX);
    correlation->cluster = fields->cluster;
    correlation->first_template = fields->first_template;
    correlation->first_segment = fields->first_segment;
    ListSpec spec = {"threshold", fields->threshold, "template", templates, LIST_THRESHOLDS};
    if (list_is_in_buffer(spec.value))
        return each_decode(inputs, spec, &correlation->thresholds, error);
    CLEANUP(numbers_free) Numbers thresholds = {0};
    if (!numbers_decode(inputs, spec, &thresholds, error))
        return false;
    correlation->threshold = thresholds.shared;
    return each_stage(inputs, spec, &thresholds, &correlation->thresholds, error);
}

static bool records_out_decode(Inputs *inputs, const OutputFields *fields, Correlation *correlation,
                               Peaks *peaks, Error *error) {
    peaks->by_real = correlation->measure == MEASURE_REAL;
    peaks->whole = !fields->has.max_peaks;
    peaks->limit = peaks->whole ? PEAKS_MAX : fields->max_peaks;
    if (peaks->limit > PEAKS_MAX)
        return fail(error, ERR_LIMIT, "field 'max_peaks': expected at most %d, got %" PRIu64,
                    PEAKS_MAX, peaks->limit);
    if (!fields->out)
        return true;
    SpanFields span;
    Place place;
    bool counted = map_get(fields->out, "count");
    if (counted ? !span_fields_decode(fields->out, &span, error)
                : !place_decode(fields->out, &place, error))
        return fail_field(error, "out");
    if (counted)
        place = (Place){span.buffer, span.offset};
    Buffer *buffer = NULL;
    if (!client_buffer(inputs->client, place.buffer, &buffer, error))
        return fail_field(error, "out");
    uint64_t left = buffer->size - min_u64(place.offset, buffer->size);
    uint64_t room = counted ? span.count : items_within(left, sizeof(Record));
    if (counted && !peaks->whole && room < peaks->limit)
        return fail(error, ERR_BAD_ARGUMENT,
                    "field 'out' holds %u records, but max_peaks is %" PRIu64, span.count,
                    peaks->limit);
    if (peaks->whole)
        peaks->limit = min_u64(peaks->limit, room);
    uint64_t words = sizeof(Record) / sizeof(u32);
    Region region = {"out", place.buffer, place.offset, peaks->limit, words, words, sizeof(u32)};
    return inputs_write(inputs, region, &correlation->out, error);
}

bool out_decode(Inputs *inputs, const OutputFields *fields, uint64_t rows, uint32_t length,
                Correlation *correlation, Peaks *peaks, Error *error) {
    OutputKind output = correlation->output;
    inputs->transient = fields->transient;
    if (output_has_records(output))
        return records_out_decode(inputs, fields, correlation, peaks, error);
    if (output == OUTPUT_NONE && fields->out && !correlation->store)
        return fail(error, ERR_BAD_ARGUMENT, "field 'out' does not go with output 'none'");
    if (output == OUTPUT_NONE)
        return !fields->out ||
               client_place(inputs->client, fields->out, 0, &correlation->out, error) ||
               fail_field(error, "out");
    Region region = {"out", .count = rows, .length = length, .size = output_sample_size(output)};
    if (!region_decode(fields->out, &region, error))
        return false;
    correlation->out_stride = region.stride;
    return inputs_write(inputs, region, &correlation->out, error);
}

Delivery delivery_take(Correlation *correlation, uint32_t first_index) {
    Delivery delivery = {correlation->out, first_index};
    if (output_has_records(correlation->output) && first_index)
        correlation->out = 0;
    return delivery;
}

bool delivery_answer(const Delivery *delivery, const Correlation *correlation, Peaks *peaks,
                     Stream *stream, Pack *result, Error *error) {
    if (!output_has_records(correlation->output))
        return true;
    for (size_t i = 0; delivery->first_index && i < peaks->count; i++)
        peaks->records[i].index += delivery->first_index;
    size_t size = peaks->count * sizeof(Record);
    CUdeviceptr rest = delivery->out + peaks->placed * sizeof(Record);
    if (!delivery->out)
        pack_bin(result, "peaks", peaks->records, size);
    else if (size && !(stream_upload(stream, rest, peaks->records, size, error) &&
                       stream_wait(stream, error)))
        return false;
    pack_u64(result, "count", peaks->placed + peaks->count);
    pack_u64(result, "total", peaks->total);
    pack_u64(result, "nonfinite", peaks->nonfinite);
    return true;
}
