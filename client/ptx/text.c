#include "client/ptx/text.h"

#include <stdio.h>

static bool text_reserve(Text *text, size_t more) {
    if (text->size + more < text->capacity)
        return true;
    size_t capacity = 2 * (text->size + more) + 64;
    char *data = realloc(text->data, capacity);
    if (!data)
        return false;
    text->data = data;
    text->capacity = capacity;
    return true;
}

void text_add_list(Text *text, const char *format, va_list args) {
    va_list copy;
    va_copy(copy, args);
    int size = vsnprintf(NULL, 0, format, copy);
    va_end(copy);
    if (size < 0 || !text_reserve(text, (size_t)size))
        text->failed = true;
    else
        text->size += (size_t)vsnprintf(text->data + text->size, (size_t)size + 1, format, args);
}

void text_add(Text *text, const char *format, ...) {
    va_list args;
    va_start(args, format);
    text_add_list(text, format, args);
    va_end(args);
}

void text_append(Text *text, const Text *other) {
    text_add(text, "%s", text_string(other));
    text->failed |= other->failed;
}

void text_clear(Text *text) {
    free(text->data);
    *text = (Text){0};
}
