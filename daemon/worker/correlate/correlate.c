/* The requests `correlate` and `correlate_time`. */
#include <inttypes.h>
#include <math.h>

#include "daemon/correlate/sizes.h"
#include "daemon/worker/correlate/fields.h"

static const char *const OUTPUTS[] = {"max", "peaks", "complex", "power", "half", "real", "none"};
static const char *const PATHS[] = {"auto", "fused", "cufft"};

static bool output_refuses(OutputKind output, bool given, const char *field, Error *error) {
    return !given || fail(error, ERR_BAD_ARGUMENT, "field '%s' does not go with output '%s'", field,
                          OUTPUTS[output]);
}

static bool output_choose(const OutputFields *fields, Correlation *correlation, Error *error) {
    unsigned output = 0;
    unsigned path = PATH_AUTO;
    if (!value_choose(fields->output, "output", OUTPUTS, COUNT_OF(OUTPUTS), &output, error) ||
        (fields->has.path &&
         !value_choose(fields->path, "path", PATHS, COUNT_OF(PATHS), &path, error)))
        return false;
    correlation->output = output;
    correlation->path = path;
    correlation->threshold = fields->threshold;
    correlation->cluster = fields->cluster;
    bool peaks = output == OUTPUT_PEAKS;
    if (peaks && (!fields->has.threshold || isnan(fields->threshold)))
        return fail(error, ERR_BAD_ARGUMENT, "output 'peaks' needs a number in field 'threshold'");
    if (fields->has.cluster && !fields->cluster)
        return fail(error, ERR_BAD_ARGUMENT, "field 'cluster': expected 1 or more, got 0");
    return output_refuses(output, fields->has.threshold && !peaks, "threshold", error) &&
           output_refuses(output, fields->has.cluster && !peaks, "cluster", error) &&
           output_refuses(output, fields->has.max_peaks && !output_has_records(output), "max_peaks",
                          error);
}

static bool records_out_decode(Inputs *inputs, const OutputFields *fields, Correlation *correlation,
                               Peaks *peaks, Error *error) {
    peaks->limit = fields->has.max_peaks ? fields->max_peaks : PEAKS_DEFAULT;
    if (peaks->limit > PEAKS_MAX)
        return fail(error, ERR_LIMIT, "field 'max_peaks': expected at most %d, got %" PRIu64,
                    PEAKS_MAX, peaks->limit);
    if (!fields->out)
        return true;
    Place place;
    Buffer *buffer = NULL;
    if (!place_decode(fields->out, &place, error) ||
        !client_buffer(inputs->client, place.buffer, &buffer, error))
        return fail_within(error, "field 'out'");
    if (!fields->has.max_peaks)
        peaks->limit =
            min_u64(peaks->limit, items_within(buffer->size - min_u64(place.offset, buffer->size),
                                               sizeof(Record)));
    uint64_t words = sizeof(Record) / sizeof(u32);
    Region region = {"out", place.buffer, place.offset, peaks->limit, words, words, sizeof(u32)};
    return inputs_write(inputs, region, &correlation->out, error);
}

/* Call it after every input has been decoded. */
static bool out_decode(Inputs *inputs, const OutputFields *fields, uint64_t rows, uint32_t length,
                       Correlation *correlation, Peaks *peaks, Error *error) {
    OutputKind output = correlation->output;
    /* What goes to a buffer may be meant for a later client. */
    if (!fields->out && !correlation->store)
        correlation->socket = client_socket(inputs->client);
    if (output_has_records(output))
        return records_out_decode(inputs, fields, correlation, peaks, error);
    if (output == OUTPUT_NONE && !correlation->store)
        return output_refuses(output, fields->out, "out", error);
    if (output == OUTPUT_NONE)
        return !fields->out ||
               client_place(inputs->client, fields->out, 0, &correlation->out, error) ||
               fail_within(error, "field 'out'");
    Region region = {"out", .count = rows, .length = length,
                     .size = output == OUTPUT_COMPLEX ? COMPLEX_SIZE : sizeof(u32)};
    if (!region_decode(fields->out, &region, error))
        return false;
    correlation->out_stride = region.stride;
    return inputs_write(inputs, region, &correlation->out, error);
}

static bool peaks_answer(const Inputs *inputs, const Correlation *correlation, const Peaks *peaks,
                         Pack *result, Error *error) {
    if (!output_has_records(correlation->output))
        return true;
    size_t size = peaks->count * sizeof(Record);
    CUdeviceptr rest = correlation->out + peaks->placed * sizeof(Record);
    if (!correlation->out)
        pack_bin(result, "peaks", peaks->records, size);
    else if (size && !(stream_upload(inputs->stream, rest, peaks->records, size, error) &&
                       stream_wait(inputs->stream, error)))
        return false;
    pack_u64(result, "count", peaks->placed + peaks->count);
    pack_u64(result, "total", peaks->total);
    pack_u64(result, "nonfinite", peaks->nonfinite);
    return true;
}

static bool correlate_callbacks(Inputs *inputs, const CorrelateRequest *request,
                                Correlation *correlation, Error *error) {
    if (request->store && (correlation->output != OUTPUT_NONE || request->start || request->stop))
        return fail(error, ERR_BAD_ARGUMENT,
                    "field 'store' is given every sample, so it needs output 'none' and no window");
    if (!callbacks_decode(inputs, request->load, SAMPLE_COMPLEX, request->store, SAMPLE_COMPLEX,
                          error))
        return false;
    correlation->load = inputs->load;
    correlation->store = inputs->store;
    return true;
}

bool handle_correlate(Client *client, const CorrelateRequest *request, Pack *result, Error *error) {
    CLEANUP(inputs_close) Inputs inputs = {0};
    CLEANUP(peaks_free) Peaks peaks = {0};
    const OutputFields output = {OUTPUT_FIELDS(FIELD_COPY)};
    Correlation correlation = {0};
    Pairs *pairs = &correlation.pairs;
    if (!inputs_open(&inputs, client, request, error) ||
        !pairs_decode(&inputs, &(PairsFields){PAIRS_FIELDS(FIELD_COPY)}, pairs, error))
        return false;
    RangeSpec window = {{"start", "stop"},
                        {request->start, request->stop},
                        "segment",
                        pairs->segments.count,
                        pairs->n};
    uint64_t rows = pairs_rows(pairs);
    return range_decode(&inputs, window, &pairs->start, &pairs->stop, error) &&
           output_choose(&output, &correlation, error) &&
           correlate_callbacks(&inputs, request, &correlation, error) &&
           out_decode(&inputs, &output, rows, pairs->n, &correlation, &peaks, error) &&
           inputs_send(&inputs, error) &&
           correlate_rows(&correlation, 0, rows, &peaks, inputs.stream, error) &&
           peaks_answer(&inputs, &correlation, &peaks, result, error);
}

static bool length_check(const char *field, uint32_t length, uint32_t most, Error *error) {
    return (length && length <= most) ||
           fail(error, length ? ERR_LIMIT : ERR_BAD_ARGUMENT,
                "field '%s': expected a length of 1 to %u, got %u", field, most, length);
}

static bool overlap_decode(Inputs *inputs, const CorrelateTimeRequest *request, Overlap *overlap,
                           Error *error) {
    static const char *const MODES[] = {"valid", "full"};
    unsigned mode = 0;
    SeriesFields signal;
    if (request->has.mode &&
        !value_choose(request->mode, "mode", MODES, COUNT_OF(MODES), &mode, error))
        return false;
    if (!series_fields_decode(request->signal, &signal, error))
        return fail_within(error, "field 'signal'");
    *overlap = (Overlap){.signal_length = signal.length, .real = request->real, .full = mode};
    uint64_t size = request->real ? sizeof(float) : COMPLEX_SIZE;
    Region region = {"signal", signal.buffer, signal.offset, 1, signal.length, signal.length, size};
    return length_check("signal", signal.length, SERIES_SAMPLES_MAX, error) &&
           inputs_read(inputs, region, &overlap->signal, error) &&
           rows_decode(inputs, "templates", request->templates, size, &overlap->templates, error) &&
           length_check("templates", overlap->templates.length, SERIES_TEMPLATE_MAX, error);
}

bool handle_correlate_time(Client *client, const CorrelateTimeRequest *request, Pack *result,
                           Error *error) {
    CLEANUP(inputs_close) Inputs inputs = {0};
    CLEANUP(peaks_free) Peaks peaks = {0};
    const OutputFields output = {OUTPUT_FIELDS(FIELD_COPY)};
    Correlation correlation = {.pairs.scale = each_float(1)};
    Overlap overlap;
    if (!inputs_open(&inputs, client, request, error) ||
        !overlap_decode(&inputs, request, &overlap, error))
        return false;
    EachSpec scale = {"scale", "template", overlap.templates.count, .is_float = true};
    return each_decode(&inputs, scale, request->scale, &correlation.pairs.scale, error) &&
           output_choose(&output, &correlation, error) &&
           out_decode(&inputs, &output, overlap.templates.count, overlap_length(&overlap),
                      &correlation, &peaks, error) &&
           inputs_send(&inputs, error) &&
           overlap_run(&overlap, correlation, &peaks, inputs.stream, error) &&
           peaks_answer(&inputs, &correlation, &peaks, result, error);
}

/* One pair with an empty band goes through everything that a real request needs. */
static bool path_warm(uint32_t n, uint32_t length, Path path, Stream *stream, Error *error) {
    CLEANUP(peaks_free) Peaks peaks = {.limit = 1};
    Rows rows = {.count = 1, .length = length};
    Correlation correlation = {{rows, rows, .n = n}, path, OUTPUT_MAX};
    return correlate_rows(&correlation, 0, 1, &peaks, stream, error);
}

bool signal_warm(uint64_t n, Stream *stream, Error *error) {
    if (!n || n > TRANSFORM_SAMPLES_MAX)
        return fail(error, ERR_BAD_ARGUMENT, "expected a length of 1 to %d, got %" PRIu64,
                    TRANSFORM_SAMPLES_MAX, n);
    if (!path_warm((uint32_t)n, 0, PATH_AUTO, stream, error))
        return false;
    /* A large request may take a fused kernel, which may depend on its rows being one-sided. */
    const uint32_t lengths[] = {(uint32_t)n / 2 + 1, (uint32_t)n};
    for (size_t i = 0; i < COUNT_OF(lengths) && !device.cpu && n & (n - 1); i++) {
        if (!path_warm((uint32_t)n, lengths[i], PATH_FUSED, stream, error) &&
            error->code != ERR_UNSUPPORTED)
            return false;
        error_clear(error);
    }
    return true;
}
