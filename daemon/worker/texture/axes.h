/* Lists with one number for each axis, such as a shape or an origin. */
#pragma once

#include "proto/fields.h"

/* What a list may hold. */
typedef struct {
    uint32_t count_min, count_max;
    uint64_t value_min, value_max;
} AxesBounds;

/* Reads a list into the start of `values`, and leaves the rest. An error names `field`. */
bool axes_decode(msgpack_object_array list, const char *field, AxesBounds bounds, uint64_t *values,
                 Error *error);
