/* The request `norms`. */
#include <math.h>

#include "daemon/correlate/operations/spectra.h"
#include "daemon/correlate/sizes.h"
#include "daemon/worker/correlate/pairs.h"
#include "daemon/worker/correlate/samples.h"

enum { WEIGHTS_MAX = 4096 };

static bool templates_decode(Inputs *inputs, const NormsRequest *request, NormsParams *params,
                             Error *error) {
    CLEANUP(numbers_free) Numbers exponents = {0};
    if (!spectra_decode(inputs, "templates", request->templates, &params->templates, &exponents,
                        error))
        return false;
    uint32_t count = params->templates.count;
    params->length = params->templates.length;
    if (params->length > TRANSFORM_SAMPLES_MAX)
        return fail(error, ERR_LIMIT, "field 'templates': more than %d bins",
                    TRANSFORM_SAMPLES_MAX);
    RangeSpec band = {
        {"kmin", "kmax"}, {request->kmin, request->kmax}, "template", count, UINT32_MAX};
    return each_stage(inputs, (ListSpec){.count = count, .kind = LIST_INTEGERS}, &exponents,
                      &params->exponent, error) &&
           range_decode(inputs, band, &params->kmin, &params->kmax, NULL, error);
}

static bool weights_decode(Inputs *inputs, Value map, NormsParams *params, Error *error) {
    SampleRows rows = {.count = 1, .length = params->length, .format = FORMAT_FLOAT32};
    if (map && !samples_decode(inputs, "weights", map, &rows, NULL, error))
        return false;
    if (rows.format != FORMAT_FLOAT32 && rows.format != FORMAT_FLOAT64)
        return fail(error, ERR_BAD_ARGUMENT, "field 'weights': the type must be f32 or f64");
    if (rows.count > WEIGHTS_MAX)
        return fail(error, ERR_LIMIT, "field 'weights': more than %d rows", WEIGHTS_MAX);
    params->weights = rows.data;
    params->weights_stride = rows.stride;
    params->weights_count = rows.count;
    params->weights_wide = rows.format == FORMAT_FLOAT64;
    params->length = (u32)min_u64(params->length, rows.length);
    return true;
}

static bool bands_decode(Inputs *inputs, const NormsRequest *request, NormsParams *params,
                         Error *error) {
    if (!request->bands != !request->edges)
        return fail(error, ERR_BAD_ARGUMENT, "fields 'bands' and 'edges' need each other");
    ListSpec spec = {"bands",      request->bands, "template",      params->templates.count,
                     LIST_INDICES, BANDS_MAX,      "the most bands"};
    CLEANUP(numbers_free) Numbers bands = {1};
    if (!numbers_decode(inputs, spec, &bands, error))
        return false;
    for (uint64_t t = 0; t < (bands.values ? spec.count : 1); t++) {
        if (numbers_at(&bands, t) < 1)
            return fail(error, ERR_BAD_ARGUMENT, "field 'bands': expected 1 or more, got 0");
        params->bands_max = (u32)fmax(params->bands_max, numbers_at(&bands, t));
    }
    return each_stage(inputs, spec, &bands, &params->bands, error);
}

/* A row of `length` values for each template and row of weights. */
static bool result_decode(Inputs *inputs, const NormsParams *params, Region region, Value map,
                          u64 *address, Error *error) {
    region.count = (uint64_t)params->templates.count * params->weights_count;
    return !map || (region_decode_packed(map, &region, error) &&
                    inputs_write(inputs, region, address, error));
}

bool handle_norms(Client *client, const NormsRequest *request, Pack *result, Error *error) {
    (void)result;
    CLEANUP(inputs_close) Inputs inputs = {0};
    NormsParams params = {.factor = request->has.factor ? request->factor : 1};
    if (!isfinite(params.factor) || params.factor <= 0)
        return fail(error, ERR_BAD_ARGUMENT, "field 'factor': expected a positive number, got %g",
                    params.factor);
    if (!request->norm && !request->scale && !request->edges)
        return fail(error, ERR_BAD_ARGUMENT,
                    "expected at least one of 'norm', 'scale' and 'edges'");
    if (!inputs_open(&inputs, client, QUEUE_OF_REQUEST, error) ||
        !templates_decode(&inputs, request, &params, error) ||
        !weights_decode(&inputs, request->weights, &params, error) ||
        !bands_decode(&inputs, request, &params, error))
        return false;
    Region norm = {"norm", .length = 1, .size = sizeof(double)};
    Region scale = {"scale", .length = 1, .size = sizeof(float)};
    Region edges = {"edges", .length = params.bands_max + 1, .size = sizeof(u32)};
    return result_decode(&inputs, &params, norm, request->norm, &params.norm, error) &&
           result_decode(&inputs, &params, scale, request->scale, &params.scale, error) &&
           result_decode(&inputs, &params, edges, request->edges, &params.edges, error) &&
           inputs_send(&inputs, error) && norms_run(params, inputs.stream, error);
}
