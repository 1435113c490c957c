#include "daemon/worker/correlate/fields.h"

#include <inttypes.h>
#include <math.h>

#include "daemon/correlate/sizes.h"

#define fail_field(error, field) fail_within(error, "field '%s'", field)

void inputs_close(Inputs *inputs) {
    callback_close(inputs->load, inputs->stream);
    callback_close(inputs->store, inputs->stream);
    free(inputs->load);
    free(inputs->store);
    free(inputs->staged);
    scratch_release(&inputs->scratch);
}

bool inputs_stage(Inputs *inputs, size_t size, u64 *pointer, void **room, Error *error) {
    char *grown = realloc(inputs->staged, inputs->staged_size + size + 1);
    if (!grown)
        return fail_memory(error);
    inputs->staged = grown;
    *room = grown + inputs->staged_size;
    *pointer = inputs->staged_size;
    inputs->pointers[inputs->pointer_count++] = pointer;
    inputs->staged_size += size;
    return true;
}

bool inputs_send(Inputs *inputs, Error *error) {
    if (!inputs->staged_size)
        return true;
    if (!scratch_acquire(&inputs->scratch, inputs->staged_size, inputs->stream, error))
        return false;
    for (unsigned i = 0; i < inputs->pointer_count; i++)
        *inputs->pointers[i] += inputs->scratch.address;
    return stream_upload(inputs->stream, inputs->scratch.address, inputs->staged,
                         inputs->staged_size, error);
}

static bool region_locate(Client *client, Region region, u64 *address, uint64_t *size,
                          Error *error) {
    Buffer *buffer = NULL;
    if (!client_buffer(client, region.buffer, &buffer, error))
        return false;
    if (region.offset % region.size)
        return fail(error, ERR_BAD_ARGUMENT, "offset %" PRIu64 " is not a multiple of %" PRIu64,
                    region.offset, region.size);
    *size = 0;
    bool overflows = region.count && region.length &&
                     (__builtin_mul_overflow(region.count - 1, region.stride, size) ||
                      __builtin_add_overflow(*size, region.length, size) ||
                      __builtin_mul_overflow(*size, region.size, size));
    if (overflows || region.offset > buffer->size || *size > buffer->size - region.offset)
        return fail(error, ERR_BAD_ARGUMENT,
                    "the buffer is too small: it has %" PRIu64 " bytes, and %" PRIu64
                    " rows of %" PRIu64 " values, %" PRIu64
                    " apart, need %.0f from offset %" PRIu64,
                    buffer->size, region.count, region.length, region.stride,
                    overflows ? (double)region.count * (double)region.stride * (double)region.size
                              : (double)*size,
                    region.offset);
    *address = buffer->address + region.offset;
    return true;
}

bool inputs_read(Inputs *inputs, Region region, u64 *address, Error *error) {
    uint64_t size = 0;
    if (!region_locate(inputs->client, region, address, &size, error))
        return fail_field(error, region.field);
    inputs->extents[inputs->extent_count].field = region.field;
    inputs->extents[inputs->extent_count].address = *address;
    inputs->extents[inputs->extent_count++].size = size;
    return true;
}

bool inputs_write(Inputs *inputs, Region region, u64 *address, Error *error) {
    if (region.stride < region.length)
        return fail(error, ERR_BAD_ARGUMENT,
                    "field '%s': stride %" PRIu64 " is less than a row of %" PRIu64, region.field,
                    region.stride, region.length);
    uint64_t size = 0;
    if (!region_locate(inputs->client, region, address, &size, error))
        return fail_field(error, region.field);
    for (unsigned i = 0; i < inputs->extent_count; i++) {
        CUdeviceptr from = inputs->extents[i].address;
        if (max_u64(from, *address) < min_u64(from + inputs->extents[i].size, *address + size))
            return fail(error, ERR_BAD_ARGUMENT, "field '%s' overlaps '%s'", region.field,
                        inputs->extents[i].field);
    }
    return true;
}

bool region_decode(Value map, Region *region, Error *error) {
    StridedFields fields;
    if (!map)
        return fail(error, ERR_BAD_ARGUMENT, "field '%s' is missing", region->field);
    if (!strided_fields_decode(map, &fields, error))
        return fail_field(error, region->field);
    region->buffer = fields.buffer;
    region->offset = fields.offset;
    region->stride = fields.has.stride ? fields.stride : region->length;
    return true;
}

bool rows_decode(Inputs *inputs, const char *field, Value map, uint64_t sample_size, Rows *rows,
                 Error *error) {
    RowsFields fields;
    if (!rows_fields_decode(map, &fields, error))
        return fail_field(error, field);
    if (fields.count > INT32_MAX)
        return fail(error, ERR_LIMIT, "field '%s': count is above %d", field, INT32_MAX);
    *rows =
        (Rows){0, fields.has.stride ? fields.stride : fields.length, fields.count, fields.length};
    Region region = {field,        fields.buffer, fields.offset, rows->count,
                     rows->length, rows->stride,  sample_size};
    return inputs_read(inputs, region, &rows->data, error);
}

static bool each_value(EachSpec spec, Value value, u32 *bits, Error *error) {
    if (spec.is_float) {
        double number = 0;
        if (!value_decode(value, FIELD_F64, &number, error))
            return false;
        *bits = each_float((float)number).value;
        return isfinite((float)number) ||
               fail(error, ERR_BAD_ARGUMENT, "%g is not a finite float32", number);
    }
    return value_decode(value, FIELD_U32, bits, error) &&
           (*bits <= spec.most ||
            fail(error, ERR_BAD_ARGUMENT, "%u is past n, which is %u", *bits, spec.most));
}

static bool each_array(Inputs *inputs, EachSpec spec, msgpack_object_array array, Each *each,
                       Error *error) {
    if (array.size != spec.count)
        return fail(error, ERR_BAD_ARGUMENT, "expected %" PRIu64 " values, one per %s, got %u",
                    spec.count, spec.owner, array.size);
    void *room = NULL;
    if (!inputs_stage(inputs, array.size * sizeof(u32), &each->values, &room, error))
        return false;
    for (uint32_t i = 0; i < array.size; i++)
        if (!each_value(spec, &array.ptr[i], (u32 *)room + i, error))
            return fail_within(error, "value %u", i);
    return true;
}

bool each_decode(Inputs *inputs, EachSpec spec, Value value, Each *each, Error *error) {
    if (!value)
        return true;
    if (value->type == MSGPACK_OBJECT_ARRAY)
        return each_array(inputs, spec, value->via.array, each, error) ||
               fail_field(error, spec.field);
    if (value->type != MSGPACK_OBJECT_MAP)
        return each_value(spec, value, &each->value, error) || fail_field(error, spec.field);
    Place place;
    if (!place_decode(value, &place, error))
        return fail_field(error, spec.field);
    Region region = {spec.field, place.buffer, place.offset, 1,
                     spec.count, spec.count,   sizeof(u32)};
    return inputs_read(inputs, region, &each->values, error);
}

static bool value_is(Value value, msgpack_object_type type) {
    return value && value->type == type;
}

static uint64_t bound_at(Value value, const Each *each, uint64_t i) {
    return value_is(value, MSGPACK_OBJECT_ARRAY) ? value->via.array.ptr[i].via.u64 : each->value;
}

bool range_decode(Inputs *inputs, RangeSpec spec, Each *from, Each *to, Error *error) {
    EachSpec low = {spec.fields[0], spec.owner, spec.count, .most = spec.n};
    EachSpec high = {spec.fields[1], spec.owner, spec.count, .most = spec.n};
    to->value = spec.n;
    if (!each_decode(inputs, low, spec.values[0], from, error) ||
        !each_decode(inputs, high, spec.values[1], to, error))
        return false;
    if (value_is(spec.values[0], MSGPACK_OBJECT_MAP) ||
        value_is(spec.values[1], MSGPACK_OBJECT_MAP))
        return true;
    bool listed = value_is(spec.values[0], MSGPACK_OBJECT_ARRAY) ||
                  value_is(spec.values[1], MSGPACK_OBJECT_ARRAY);
    for (uint64_t i = 0; i < (listed ? spec.count : 1); i++) {
        uint64_t first = bound_at(spec.values[0], from, i);
        uint64_t end = bound_at(spec.values[1], to, i);
        if (first > end)
            return fail(error, ERR_BAD_ARGUMENT,
                        "%s %" PRIu64 " is greater than %s %" PRIu64 " for %s %" PRIu64, low.field,
                        first, high.field, end, spec.owner, i);
    }
    return true;
}

static bool spectra_decode(Inputs *inputs, const char *field, Value map, uint32_t n, Rows *rows,
                           Error *error) {
    return rows_decode(inputs, field, map, COMPLEX_SIZE, rows, error) &&
           (rows->length <= n ||
            fail(error, ERR_BAD_ARGUMENT, "field '%s': length %u is past n, which is %u", field,
                 rows->length, n));
}

bool pairs_decode(Inputs *inputs, const PairsFields *fields, Pairs *pairs, Error *error) {
    static const char *const PAIRINGS[] = {"all", "zip"};
    if (!fields->n || fields->n > TRANSFORM_SAMPLES_MAX)
        return fail(error, fields->n ? ERR_LIMIT : ERR_BAD_ARGUMENT,
                    "field 'n': expected 1 to %d, got %" PRIu64, TRANSFORM_SAMPLES_MAX, fields->n);
    uint32_t n = (uint32_t)fields->n;
    *pairs = (Pairs){.n = n, .row_length = n, .stop = {.value = n}, .scale = each_float(1)};
    if (!spectra_decode(inputs, "templates", fields->templates, n, &pairs->templates, error) ||
        !spectra_decode(inputs, "segments", fields->segments, n, &pairs->segments, error) ||
        (fields->has.pairing && !value_choose(fields->pairing, "pairing", PAIRINGS,
                                              COUNT_OF(PAIRINGS), &pairs->zip, error)))
        return false;
    if (pairs->zip && pairs->templates.count != pairs->segments.count)
        return fail(error, ERR_BAD_ARGUMENT,
                    "pairing 'zip' needs as many templates as segments, got %u and %u",
                    pairs->templates.count, pairs->segments.count);
    RangeSpec band = {
        {"kmin", "kmax"}, {fields->kmin, fields->kmax}, "template", pairs->templates.count, n};
    EachSpec scale = {"scale", "pair", pairs_rows(pairs), .is_float = true};
    return range_decode(inputs, band, &pairs->kmin, &pairs->kmax, error) &&
           each_decode(inputs, scale, fields->scale, &pairs->scale, error);
}

/* Scalars and addresses are aligned to their size; bin to its size's largest power of two, up to 8.
 */
static bool params_decode(Client *client, Value params, KilnBlock *block, Error *error) {
    bool listed = params->type == MSGPACK_OBJECT_ARRAY;
    if (!listed && params->type != MSGPACK_OBJECT_BIN)
        return fail(error, ERR_BAD_ARGUMENT, "expected an array or bin, got %s",
                    value_type_name(params));
    uint64_t used = 0;
    for (uint32_t i = 0; i < (listed ? params->via.array.size : 1); i++) {
        Argument argument;
        if (!argument_decode(client, listed ? &params->via.array.ptr[i] : params, &argument, error))
            return fail_within(error, "value %u", i);
        if (!argument.size)
            continue;
        used = round_up(used, min_u64(argument.size & -argument.size, 8));
        if (used + argument.size > sizeof block->params)
            return fail(error, ERR_LIMIT, "more than %zu bytes", sizeof block->params);
        memcpy(block->params + used, argument.data, argument.size);
        used += argument.size;
    }
    return true;
}

static bool callback_decode(Inputs *inputs, Value map, bool stores, SampleType type, Error *error) {
    if (!map)
        return true;
    const char *field = stores ? "store" : "load";
    CallbackFields fields;
    if (!callback_fields_decode(map, &fields, error))
        return fail_field(error, field);
    Callback *callback = calloc(1, sizeof *callback);
    if (!callback)
        return fail_memory(error);
    *(stores ? &inputs->store : &inputs->load) = callback;
    callback->source = fields.source;
    callback->name = fields.name;
    callback->params_global = fields.params_global;
    callback->stores = stores;
    if (fields.params && !params_decode(inputs->client, fields.params, &callback->block, error))
        return fail_within(error, "field '%s': field 'params'", field);
    return callback_open(callback, type, inputs->stream, error) || fail_field(error, field);
}

bool callbacks_decode(Inputs *inputs, Value load, SampleType loaded, Value store, SampleType stored,
                      Error *error) {
    return callback_decode(inputs, load, false, loaded, error) &&
           callback_decode(inputs, store, true, stored, error);
}
