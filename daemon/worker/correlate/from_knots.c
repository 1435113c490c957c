/* The request `from_knots`. */
#include <math.h>

#include "daemon/correlate/operations/spectra.h"
#include "daemon/correlate/sizes.h"
#include "daemon/worker/correlate/lists.h"

static bool knots_decode(Inputs *inputs, const FromKnotsRequest *request, KnotsParams *params,
                         Each *starts, Error *error) {
    SpanFields span;
    if (!span_fields_decode(request->knots, &span, error))
        return fail_field(error, "knots");
    params->knot_count = span.count;
    uint64_t words = sizeof(Knot) / sizeof(double);
    Region region = {"knots", span.buffer, span.offset, span.count, words, words, sizeof(double)};
    ListSpec spec = {"starts",     request->starts, "template and one more", params->count + 1ULL,
                     LIST_INDICES, span.count,      "the number of knots"};
    return inputs_read(inputs, region, &params->knots, error) &&
           each_decode(inputs, spec, starts, error) &&
           (request->starts->type == MSGPACK_OBJECT_ARRAY || value_is_bytes(request->starts) ||
            list_is_in_buffer(request->starts) ||
            fail(error, ERR_BAD_ARGUMENT, "field 'starts': expected a list, got one number"));
}

bool handle_from_knots(Client *client, const FromKnotsRequest *request, Pack *result,
                       Error *error) {
    (void)result;
    CLEANUP(inputs_close) Inputs inputs = {0};
    RowsFields out;
    if (!inputs_open(&inputs, client, QUEUE_OF_REQUEST, error))
        return false;
    if (!rows_fields_decode(request->out, &out, error))
        return fail_field(error, "out");
    if (out.length > TRANSFORM_SAMPLES_MAX || out.count > INT32_MAX)
        return fail(error, ERR_LIMIT, "field 'out': expected at most %d rows of %d bins", INT32_MAX,
                    TRANSFORM_SAMPLES_MAX);
    Region region = region_of("out", out, COMPLEX_SIZE);
    KnotsParams params = {.count = out.count,
                          .length = out.length,
                          .spacing = request->has.spacing ? request->spacing : 1,
                          .stride = region.stride};
    if (!isfinite(params.spacing) || params.spacing <= 0)
        return fail(error, ERR_BAD_ARGUMENT, "field 'spacing': expected a positive number, got %g",
                    params.spacing);
    RangeSpec band = {
        {"kmin", "kmax"}, {request->kmin, request->kmax}, "template", out.count, UINT32_MAX};
    Each starts = {0};
    if (!knots_decode(&inputs, request, &params, &starts, error) ||
        !range_decode(&inputs, band, &params.kmin, &params.kmax, NULL, error) ||
        !inputs_write(&inputs, region, &params.out, error) || !inputs_send(&inputs, error))
        return false;
    params.starts = starts.values;
    return knots_run(params, inputs.stream, error);
}
