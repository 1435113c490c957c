#include "daemon/worker/correlate/lists.h"

#include <inttypes.h>
#include <math.h>

#include "proto/frame.h"

static bool kind_is_real(ListKind kind) {
    return kind == LIST_FACTORS || kind == LIST_THRESHOLDS;
}

static bool number_check(const ListSpec *spec, double number, Error *error) {
    if (kind_is_real(spec->kind))
        return isfinite(number) || (spec->kind == LIST_THRESHOLDS && !isnan(number)) ||
               fail(error, ERR_BAD_ARGUMENT, "%g is not a finite number", number);
    if (fabs(number) <= spec->most)
        return true;
    if (spec->bound)
        return fail(error, ERR_BAD_ARGUMENT, "%.0f is past %s, which is %u", number, spec->bound,
                    spec->most);
    return fail(error, ERR_BAD_ARGUMENT, "the size of %.0f is above %u", number, spec->most);
}

static bool number_read(const ListSpec *spec, Value value, double *number, Error *error) {
    uint32_t index = 0;
    int64_t integer = 0;
    if (kind_is_real(spec->kind))
        return value_decode(value, FIELD_F64, number, error) && number_check(spec, *number, error);
    if (!(spec->kind == LIST_INDICES ? value_decode(value, FIELD_U32, &index, error)
                                     : value_decode(value, FIELD_I64, &integer, error)))
        return false;
    *number = (double)(integer + index);
    return number_check(spec, *number, error);
}

static bool count_check(const ListSpec *spec, uint64_t count, Error *error) {
    return count == spec->count ||
           fail(error, ERR_BAD_ARGUMENT, "expected %" PRIu64 " values, one per %s, got %" PRIu64,
                spec->count, spec->owner, count);
}

static bool array_read(const ListSpec *spec, msgpack_object_array array, Numbers *numbers,
                       Error *error) {
    if (!count_check(spec, array.size, error) || !numbers_alloc(numbers, array.size, error))
        return false;
    for (uint32_t i = 0; i < array.size; i++)
        if (!number_read(spec, &array.ptr[i], &numbers->values[i], error))
            return fail_within(error, "value %u", i);
    return true;
}

static double packed_value(ListKind kind, const char *bytes, size_t size) {
    union {
        uint32_t index;
        int32_t integer;
        float narrow;
        double wide;
    } value = {0};
    memcpy(&value, bytes, size);
    if (kind_is_real(kind))
        return size == sizeof value.wide ? value.wide : value.narrow;
    return kind == LIST_INDICES ? (double)value.index : (double)value.integer;
}

static bool packed_read(const ListSpec *spec, Str bytes, size_t size, Numbers *numbers,
                        Error *error) {
    if (bytes.size % size)
        return fail(error, ERR_BAD_ARGUMENT, "%zu bytes are not whole values of %zu", bytes.size,
                    size);
    if (!count_check(spec, bytes.size / size, error) || !numbers_alloc(numbers, spec->count, error))
        return false;
    for (uint64_t i = 0; i < spec->count; i++) {
        numbers->values[i] = packed_value(spec->kind, bytes.data + i * size, size);
        if (!number_check(spec, numbers->values[i], error))
            return fail_within(error, "value %" PRIu64, i);
    }
    return true;
}

static bool buffer_locate(Inputs *inputs, const ListSpec *spec, u64 *address, Error *error) {
    Region region = {spec->field, .count = 1, .length = spec->count, .size = sizeof(u32)};
    return region_decode_packed(spec->value, &region, error) &&
           inputs_read(inputs, region, address, error);
}

static bool buffer_read(Inputs *inputs, const ListSpec *spec, Numbers *numbers, Error *error) {
    u64 address = 0;
    if (!buffer_locate(inputs, spec, &address, error))
        return false;
    size_t size = spec->count * sizeof(u32);
    if (size > DATA_SIZE_MAX)
        return fail(error, ERR_LIMIT, "field '%s': more than %zu values", spec->field,
                    DATA_SIZE_MAX / sizeof(u32));
    CLEANUP(pointer_free) char *bytes = malloc(size + 1);
    return (bytes || fail_memory(error)) &&
           (!size || stream_download(inputs->stream, bytes, address, size, error)) &&
           (packed_read(spec, (Str){bytes, size}, sizeof(u32), numbers, error) ||
            fail_field(error, spec->field));
}

static bool message_read(const ListSpec *spec, Numbers *numbers, Error *error) {
    Str bytes;
    if (spec->value->type == MSGPACK_OBJECT_ARRAY)
        return array_read(spec, spec->value->via.array, numbers, error);
    if (!value_is_bytes(spec->value))
        return number_read(spec, spec->value, &numbers->shared, error);
    return value_decode(spec->value, FIELD_BIN, &bytes, error) &&
           packed_read(spec, bytes, kind_is_real(spec->kind) ? sizeof(double) : sizeof(u32),
                       numbers, error);
}

bool numbers_decode(Inputs *inputs, ListSpec spec, Numbers *numbers, Error *error) {
    if (list_is_in_buffer(spec.value))
        return buffer_read(inputs, &spec, numbers, error);
    return !spec.value || message_read(&spec, numbers, error) || fail_field(error, spec.field);
}

static u32 number_bits(ListKind kind, double number) {
    return kind_is_real(kind) ? each_float((float)number).value : (u32)(int64_t)number;
}

bool each_stage(Inputs *inputs, ListSpec spec, const Numbers *numbers, Each *each, Error *error) {
    *each = (Each){.value = number_bits(spec.kind, numbers->shared)};
    void *room = NULL;
    if (!numbers->values)
        return true;
    if (!staged_add(&inputs->staged, spec.count * sizeof(u32), &each->values, &room, error))
        return false;
    for (uint64_t i = 0; i < spec.count; i++)
        ((u32 *)room)[i] = number_bits(spec.kind, numbers->values[i]);
    return true;
}

static bool each_read(Inputs *inputs, ListSpec spec, Numbers *numbers, Each *each, Error *error) {
    if (list_is_in_buffer(spec.value))
        return buffer_locate(inputs, &spec, &each->values, error);
    return numbers_decode(inputs, spec, numbers, error) &&
           each_stage(inputs, spec, numbers, each, error);
}

bool each_decode(Inputs *inputs, ListSpec spec, Each *each, Error *error) {
    CLEANUP(numbers_free) Numbers numbers = {0};
    return !spec.value || each_read(inputs, spec, &numbers, each, error);
}

bool range_decode(Inputs *inputs, RangeSpec spec, Each *from, Each *to, uint32_t *longest,
                  Error *error) {
    ListSpec low = {spec.fields[0], spec.values[0], spec.owner, spec.count,
                    LIST_INDICES,   spec.most,      spec.bound};
    ListSpec high = low;
    high.field = spec.fields[1];
    high.value = spec.values[1];
    CLEANUP(numbers_free) Numbers firsts = {0};
    CLEANUP(numbers_free) Numbers ends = {spec.most};
    if (!each_read(inputs, low, &firsts, from, error) || !each_read(inputs, high, &ends, to, error))
        return false;
    uint64_t known = firsts.values || ends.values ? spec.count : 1;
    if (list_is_in_buffer(low.value) || list_is_in_buffer(high.value))
        known = 0;
    double length = 0;
    for (uint64_t i = 0; i < known; i++) {
        double first = numbers_at(&firsts, i);
        double end = numbers_at(&ends, i);
        if (first > end)
            return fail(error, ERR_BAD_ARGUMENT, "%s %.0f is greater than %s %.0f for %s %" PRIu64,
                        low.field, first, high.field, end, spec.owner, i);
        length = fmax(length, end - first);
    }
    if (longest)
        *longest = (uint32_t)length;
    return true;
}
