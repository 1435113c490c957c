/* A growing string. Zeroed memory is an empty one. Running out of memory sets `failed`, which
 * spreads to every text that this one is appended to, so only the final result needs a check. */
#pragma once

#include <stdarg.h>

#include "proto/base.h"

typedef struct {
    char *data;
    size_t size, capacity;
    bool failed;
} Text;

void text_add(Text *text, const char *format, ...) PRINTF_LIKE(2, 3);
void text_add_list(Text *text, const char *format, va_list args) PRINTF_LIKE(2, 0);
void text_append(Text *text, const Text *other);
/* Frees the memory and leaves an empty text. */
void text_clear(Text *text);

static inline const char *text_string(const Text *text) {
    return text->data ? text->data : "";
}
