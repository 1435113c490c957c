/* Small operations on borrowed text. */
#pragma once

#include "proto/base.h"

static inline Str text_from(Str text, size_t offset) {
    return offset < text.size ? (Str){text.data + offset, text.size - offset} : (Str){"", 0};
}

static inline bool text_begins(Str text, const char *prefix) {
    size_t size = strlen(prefix);
    return text.size >= size && (size == 0 || memcmp(text.data, prefix, size) == 0);
}

/* Removes `prefix` if the text begins with it. */
static inline bool text_take(Str *text, const char *prefix) {
    if (!text_begins(*text, prefix))
        return false;
    *text = text_from(*text, strlen(prefix));
    return true;
}

/* Removes `suffix` if the text ends with it. */
static inline bool text_take_end(Str *text, const char *suffix) {
    size_t size = strlen(suffix);
    if (text->size < size || !str_is(text_from(*text, text->size - size), suffix))
        return false;
    text->size -= size;
    return true;
}

static inline bool text_contains(Str text, const char *part) {
    return text.size && memmem(text.data, text.size, part, strlen(part));
}

/* Removes and returns what precedes the first `separator`, which is dropped; else all of it. */
static inline Str text_split(Str *text, char separator) {
    const char *found = text->size ? memchr(text->data, separator, text->size) : NULL;
    Str head = {text->data, found ? (size_t)(found - text->data) : text->size};
    *text = text_from(*text, head.size + 1);
    return head;
}

/* Whether `word` is among the space-separated `words`. */
static inline bool text_among(Str word, const char *words) {
    for (Str rest = str_from(words); word.size && rest.size;)
        if (str_equal(text_split(&rest, ' '), word))
            return true;
    return false;
}

/* Whether the text is not empty and has only letters of `set`. */
static inline bool text_made_of(Str text, const char *set) {
    for (size_t i = 0; i < text.size; i++)
        if (!text.data[i] || !strchr(set, text.data[i]))
            return false;
    return text.size > 0;
}

#define TEXT_DIGITS "0123456789"
#define TEXT_IDENTIFIER "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ_$" TEXT_DIGITS

static inline bool text_is_one_line(Str text) {
    return !text_contains(text, "\n") && !text_contains(text, "\r");
}

static inline Str text_without_bom(Str text) {
    text_take(&text, "\xef\xbb\xbf");
    return text;
}
