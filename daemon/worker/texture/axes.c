#include "daemon/worker/texture/axes.h"

#include <inttypes.h>

bool axes_decode(msgpack_object_array list, const char *field, AxesBounds bounds, uint64_t *values,
                 Error *error) {
    if (list.size != bounds.count_min && bounds.count_min == bounds.count_max)
        return fail(error, ERR_BAD_ARGUMENT, "%s: expected %u numbers, got %u", field,
                    bounds.count_min, list.size);
    if (list.size < bounds.count_min || list.size > bounds.count_max)
        return fail(error, ERR_BAD_ARGUMENT, "%s: expected %u to %u numbers, got %u", field,
                    bounds.count_min, bounds.count_max, list.size);
    for (uint32_t i = 0; i < list.size; i++) {
        if (!value_decode(&list.ptr[i], FIELD_U64, &values[i], error))
            return fail_within(error, "%s", field);
        if (values[i] < bounds.value_min || values[i] > bounds.value_max)
            return fail(error, ERR_BAD_ARGUMENT,
                        "%s: expected numbers from %" PRIu64 " to %" PRIu64 ", got %" PRIu64, field,
                        bounds.value_min, bounds.value_max, values[i]);
    }
    return true;
}
