/* What the libFuzzer targets share. */
#pragma once

#include <stdio.h>

#include "proto/base.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* A broken property is a crash, which makes libFuzzer save the input. */
#define require(condition)                                                          \
    do {                                                                            \
        if (!(condition)) {                                                         \
            fprintf(stderr, "%s:%d: not so: %s\n", __FILE__, __LINE__, #condition); \
            abort();                                                                \
        }                                                                           \
    } while (0)

/* Whether `part` is empty or lies within `whole`. */
static inline bool str_within(Str part, Str whole) {
    uintptr_t offset = (uintptr_t)part.data - (uintptr_t)whole.data;
    return !part.size || (offset <= whole.size && part.size <= whole.size - offset);
}
