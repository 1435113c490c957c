#include "daemon/worker/correlate/samples.h"

bool samples_decode(Inputs *inputs, const char *field, Value map, SampleRows *rows, bool *counted,
                    Error *error) {
    static const char *const TYPES[] = SAMPLE_TYPE_WORDS;
    static const uint64_t SIZES[] = {[FORMAT_FLOAT32] = 4,
                                     [FORMAT_FLOAT64] = 8,
                                     [FORMAT_INT32] = 4,
                                     [FORMAT_COMPLEX64] = 8,
                                     [FORMAT_COMPLEX128] = 16};
    SamplesFields fields;
    if (!samples_fields_decode(map, &fields, error) ||
        !field_choose(&fields, type, TYPES, &rows->format, error))
        return fail_field(error, field);
    if (counted)
        *counted = fields.has.count;
    if (!fields.has.count)
        fields.count = 1;
    Region region = region_of(field, fields, SIZES[rows->format]);
    *rows = (SampleRows){0, region.stride, fields.count, fields.length, rows->format};
    return inputs_read(inputs, region, &rows->data, error);
}
