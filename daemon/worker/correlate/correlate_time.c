/* The request `correlate_time`. */
#include "daemon/correlate/sizes.h"
#include "daemon/worker/correlate/output.h"
#include "daemon/worker/correlate/samples.h"

static bool length_check(const char *field, uint32_t length, uint32_t most, Error *error) {
    return (length && length <= most) ||
           fail(error, length ? ERR_LIMIT : ERR_BAD_ARGUMENT,
                "field '%s': expected a length of 1 to %u, got %u", field, most, length);
}

static bool shapes_check(const OverlapSave *overlap, Error *error) {
    const SampleRows *signal = &overlap->signal;
    const SampleRows *templates = &overlap->templates;
    if (!length_check("signal", signal->length, SERIES_SAMPLES_MAX, error) ||
        !length_check("templates", templates->length, SERIES_TEMPLATE_MAX, error))
        return false;
    if (signal->count > TRACES_MAX || templates->count > TRACES_MAX)
        return fail(error, ERR_LIMIT, "the signal and the templates have at most %d rows each",
                    TRACES_MAX);
    if (!signal->count || templates->count % signal->count)
        return fail(error, ERR_BAD_ARGUMENT,
                    "every template needs a row for each of the signal's %u channels, but there "
                    "are %u rows",
                    signal->count, templates->count);
    return !overlap->normalize || overlap->full || templates->length <= signal->length ||
           fail(error, ERR_BAD_ARGUMENT,
                "field 'normalize': templates of %u samples are longer than the signal of %u",
                templates->length, signal->length);
}

static bool series_decode(Inputs *inputs, const CorrelateTimeRequest *request, OverlapSave *overlap,
                          Error *error) {
    static const char *const MODES[] = {"valid", "full"};
    unsigned full = 0;
    overlap->signal.format = request->real ? FORMAT_FLOAT32 : FORMAT_COMPLEX64;
    overlap->templates.format = overlap->signal.format;
    if (!field_choose(request, mode, MODES, &full, error) ||
        !samples_decode(inputs, "signal", request->signal, &overlap->signal, &overlap->stacked,
                        error) ||
        !samples_decode(inputs, "templates", request->templates, &overlap->templates, NULL, error))
        return false;
    overlap->full = full;
    overlap->normalize = request->normalize;
    return shapes_check(overlap, error);
}

static bool lists_decode(Inputs *inputs, const CorrelateTimeRequest *request, OverlapSave *overlap,
                         Error *error) {
    if (!overlap->stacked && (request->shifts || request->weights))
        return fail(error, ERR_BAD_ARGUMENT, "shifts and weights need a signal of channels");
    const char *trace = "template and channel";
    uint32_t traces = overlap->templates.count;
    ListSpec shifts = {"shifts", request->shifts, trace, traces, LIST_INTEGERS, INT32_MAX};
    ListSpec weights = {"weights", request->weights, trace, traces, LIST_FACTORS};
    ListSpec scale = {"scale", request->scale, "template", overlap_templates(overlap),
                      LIST_FACTORS};
    return numbers_decode(inputs, shifts, &overlap->shifts, error) &&
           numbers_decode(inputs, weights, &overlap->weights, error) &&
           numbers_decode(inputs, scale, &overlap->scale, error);
}

static bool bound_decode(const char *field, Value value, uint32_t lags, uint32_t *bound,
                         Error *error) {
    if (value && !value_decode(value, FIELD_U32, bound, error))
        return fail_field(error, field);
    return *bound <= lags ||
           fail(error, ERR_BAD_ARGUMENT, "field '%s': %u is past the %u lags", field, *bound, lags);
}

static bool window_decode(const CorrelateTimeRequest *request, OverlapSave *overlap, Error *error) {
    uint32_t lags = overlap->stop = overlap_lags(overlap);
    return bound_decode("start", request->start, lags, &overlap->start, error) &&
           bound_decode("stop", request->stop, lags, &overlap->stop, error) &&
           (overlap->start <= overlap->stop ||
            fail(error, ERR_BAD_ARGUMENT, "start %u is greater than stop %u", overlap->start,
                 overlap->stop));
}

bool handle_correlate_time(Client *client, const CorrelateTimeRequest *request, Pack *result,
                           Error *error) {
    CLEANUP(inputs_close) Inputs inputs = {0};
    CLEANUP(peaks_free) Peaks peaks = {0};
    CLEANUP(overlap_free) OverlapSave overlap = {.scale = {1}, .weights = {1}};
    const OutputFields output = {OUTPUT_FIELDS(FIELD_COPY)};
    Correlation correlation = {0};
    if (!inputs_open(&inputs, client, QUEUE_OF_REQUEST, error) ||
        !series_decode(&inputs, request, &overlap, error) ||
        !window_decode(request, &overlap, error) ||
        !lists_decode(&inputs, request, &overlap, error))
        return false;
    uint32_t rows = overlap_templates(&overlap);
    uint32_t length = request->crop ? overlap.stop - overlap.start : overlap_lags(&overlap);
    if (!output_decode(&inputs, &output, rows, &correlation, error) ||
        !out_decode(&inputs, &output, rows, length, &correlation, &peaks, error) ||
        !inputs_send(&inputs, error))
        return false;
    if (output_is_dense(correlation.output) && !request->crop)
        correlation.out += overlap.start * output_sample_size(correlation.output);
    Delivery delivery = delivery_take(&correlation, overlap.start);
    return overlap_save_run(&overlap, &correlation, &peaks, inputs.stream, error) &&
           delivery_answer(&delivery, &correlation, &peaks, inputs.stream, result, error);
}
