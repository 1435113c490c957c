#include "daemon/worker/correlate/pairs.h"

#include <inttypes.h>

#include "daemon/correlate/sizes.h"

enum {
    EXPONENT_MAX = 1 << 15,
    EXPONENT_PAIRS_MAX = 1 << 24, /* in a request whose rows have exponents of their own */
};

bool spectra_decode(Inputs *inputs, const char *field, Value map, Rows *rows, Numbers *exponents,
                    Error *error) {
    SpectraFields fields;
    if (!spectra_fields_decode(map, &fields, error))
        return fail_field(error, field);
    if (fields.count > INT32_MAX)
        return fail(error, ERR_LIMIT, "field '%s': count is above %d", field, INT32_MAX);
    Region region = region_of(field, fields, COMPLEX_SIZE);
    *rows = (Rows){0, region.stride, fields.count, fields.length};
    ListSpec spec = {"exponent", fields.exponent, "row", rows->count, LIST_INTEGERS, EXPONENT_MAX};
    return inputs_read(inputs, region, &rows->data, error) &&
           (numbers_decode(inputs, spec, exponents, error) || fail_field(error, field));
}

static bool length_check(const char *field, const Rows *rows, uint32_t n, Error *error) {
    return rows->length <= n ||
           fail(error, ERR_BAD_ARGUMENT, "field '%s': length %u is past n, which is %u", field,
                rows->length, n);
}

/* Gives each pair the sum of its template's and its segment's exponent. */
static bool exponents_add(const Pairs *pairs, const Numbers *templates, const Numbers *segments,
                          Numbers *sums, Error *error) {
    uint64_t rows = pairs_rows(pairs);
    sums->shared = templates->shared + segments->shared;
    if (!templates->values && !segments->values)
        return true;
    if (rows > EXPONENT_PAIRS_MAX)
        return fail(error, ERR_LIMIT, "rows with an exponent each make at most %d pairs at a time",
                    EXPONENT_PAIRS_MAX);
    if (!numbers_alloc(sums, rows, error))
        return false;
    for (uint64_t row = 0; row < rows; row++)
        sums->values[row] = numbers_at(templates, pairs->zip ? row : row / pairs->segments.count) +
                            numbers_at(segments, row % pairs->segments.count);
    return true;
}

static bool scale_decode(Inputs *inputs, Value value, const Numbers *exponents, Pairs *pairs,
                         Error *error) {
    ListSpec spec = {"scale", value, "pair", pairs_rows(pairs), LIST_FACTORS};
    CLEANUP(numbers_free) Numbers scales = {1};
    bool in_buffer = list_is_in_buffer(value);
    return (in_buffer ? each_decode(inputs, spec, &pairs->scale, error)
                      : numbers_decode(inputs, spec, &scales, error)) &&
           scales_stage(&inputs->staged, in_buffer ? NULL : &scales, exponents, spec.count, pairs,
                        error);
}

bool pairs_decode(Inputs *inputs, const PairsFields *fields, Pairs *pairs, Error *error) {
    static const char *const PAIRINGS[] = {"all", "zip"};
    if (!fields->n || fields->n > TRANSFORM_SAMPLES_MAX)
        return fail(error, fields->n ? ERR_LIMIT : ERR_BAD_ARGUMENT,
                    "field 'n': expected 1 to %d, got %" PRIu64, TRANSFORM_SAMPLES_MAX, fields->n);
    uint32_t n = (uint32_t)fields->n;
    *pairs = (Pairs){.n = n, .row_length = n, .stop = {.value = n}};
    CLEANUP(numbers_free) Numbers of_templates = {0};
    CLEANUP(numbers_free) Numbers of_segments = {0};
    CLEANUP(numbers_free) Numbers exponents = {0};
    if (!spectra_decode(inputs, "templates", fields->templates, &pairs->templates, &of_templates,
                        error) ||
        !length_check("templates", &pairs->templates, n, error) ||
        !spectra_decode(inputs, "segments", fields->segments, &pairs->segments, &of_segments,
                        error) ||
        !length_check("segments", &pairs->segments, n, error) ||
        !field_choose(fields, pairing, PAIRINGS, &pairs->zip, error))
        return false;
    if (pairs->zip && pairs->templates.count != pairs->segments.count)
        return fail(error, ERR_BAD_ARGUMENT,
                    "pairing 'zip' needs as many templates as segments, got %u and %u",
                    pairs->templates.count, pairs->segments.count);
    RangeSpec band = {
        {"kmin", "kmax"}, {fields->kmin, fields->kmax}, "template", pairs->templates.count, n, "n"};
    return range_decode(inputs, band, &pairs->kmin, &pairs->kmax, NULL, error) &&
           exponents_add(pairs, &of_templates, &of_segments, &exponents, error) &&
           scale_decode(inputs, fields->scale, &exponents, pairs, error);
}
