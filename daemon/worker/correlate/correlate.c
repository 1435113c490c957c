/* The request `correlate`. */
#include <inttypes.h>

#include "daemon/correlate/operations/spectra.h"
#include "daemon/correlate/sizes.h"
#include "daemon/worker/correlate/callbacks.h"
#include "daemon/worker/correlate/output.h"
#include "daemon/worker/correlate/pairs.h"

/* Gives the length of a dense row. */
static bool window_decode(Inputs *inputs, const CorrelateRequest *request, Correlation *correlation,
                          uint32_t *length, Error *error) {
    Pairs *pairs = &correlation->pairs;
    RangeSpec window = {{"start", "stop"}, {request->start, request->stop},
                        "segment",         pairs->segments.count,
                        pairs->n,          "n"};
    if (!range_decode(inputs, window, &pairs->start, &pairs->stop, length, error))
        return false;
    if (!request->crop) {
        *length = pairs->n;
        return true;
    }
    correlation->window_length = *length;
    return (!list_is_in_buffer(request->start) && !list_is_in_buffer(request->stop)) ||
           fail(error, ERR_BAD_ARGUMENT,
                "field 'crop' needs the window's length, so start and stop cannot lie in a buffer");
}

static bool stack_decode(const CorrelateRequest *request, const Pairs *pairs, unsigned *stacked,
                         Error *error) {
    static const char *const STACKS[] = STACK_WORDS;
    if (!field_choose(request, stack, STACKS, stacked, error))
        return false;
    if (*stacked && (pairs->zip || !pairs->segments.count || request->store))
        return fail(error, ERR_BAD_ARGUMENT,
                    "stack 'power' needs pairing 'all', at least one segment and no 'store'");
    return !*stacked || (!pairs->start.values && !pairs->stop.values) ||
           fail(error, ERR_BAD_ARGUMENT, "stack 'power' needs one window for all the segments");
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

/* Where every row is sure to give a record, a list that cannot be whole is refused before the work.
 */
static bool maxima_fit(const Correlation *correlation, uint64_t rows, const Peaks *peaks,
                       Error *error) {
    const Pairs *pairs = &correlation->pairs;
    bool sure = correlation->output == OUTPUT_MAX && !correlation->skip_nonfinite &&
                !pairs->start.values && !pairs->stop.values &&
                pairs->start.value < pairs->stop.value;
    return !sure || !peaks->whole || rows <= peaks->limit ||
           fail(error, ERR_LIMIT,
                "%" PRIu64 " records do not fit %s %" PRIu64
                "; ask for fewer pairs at a time, or give max_peaks to keep the loudest",
                rows, peaks->limit < PEAKS_MAX ? "'out', which holds" : "a list of at most",
                peaks->limit);
}

bool handle_correlate(Client *client, const CorrelateRequest *request, Pack *result, Error *error) {
    CLEANUP(inputs_close) Inputs inputs = {0};
    CLEANUP(peaks_free) Peaks peaks = {0};
    const OutputFields output = {OUTPUT_FIELDS(FIELD_COPY)};
    Correlation correlation = {0};
    Pairs *pairs = &correlation.pairs;
    uint32_t length = 0;
    unsigned stacked = 0;
    if (!inputs_open(&inputs, client, QUEUE_OF_REQUEST, error) ||
        !pairs_decode(&inputs, &(PairsFields){PAIRS_FIELDS(FIELD_COPY)}, pairs, error) ||
        !window_decode(&inputs, request, &correlation, &length, error) ||
        !stack_decode(request, pairs, &stacked, error))
        return false;
    uint64_t rows = stacked ? pairs->templates.count : pairs_rows(pairs);
    if (!output_decode(&inputs, &output, pairs->templates.count, &correlation, error) ||
        !correlate_callbacks(&inputs, request, &correlation, error) ||
        !out_decode(&inputs, &output, rows, length, &correlation, &peaks, error) ||
        !maxima_fit(&correlation, rows, &peaks, error) || !inputs_send(&inputs, error))
        return false;
    Delivery delivery = delivery_take(&correlation, 0);
    return (stacked ? power_stack_run(&correlation, &peaks, inputs.stream, error)
                    : correlate_rows(&correlation, 0, rows, &peaks, inputs.stream, error)) &&
           delivery_answer(&delivery, &correlation, &peaks, inputs.stream, result, error);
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
    for (size_t i = 0; i < COUNT_OF(lengths) && !stream_device(stream)->cpu && n & (n - 1); i++) {
        if (!path_warm((uint32_t)n, lengths[i], PATH_FUSED, stream, error) &&
            error->code != ERR_UNSUPPORTED)
            return false;
        error_clear(error);
    }
    return true;
}
