#include "tests/support/format.h"

#include <stdio.h>

static const char separators[] = " ,:{}[]";

static void pack_argument(Pack *pack, Str word, va_list *arguments) {
    // NOLINTBEGIN(bugprone-branch-clone): the branches differ in va_arg's type
    if (str_is(word, "%d"))
        pack_i64(pack, NULL, va_arg(*arguments, int));
    else if (str_is(word, "%ld"))
        pack_i64(pack, NULL, va_arg(*arguments, long));
    else if (str_is(word, "%u"))
        pack_u64(pack, NULL, va_arg(*arguments, unsigned));
    else if (str_is(word, "%lu") || str_is(word, "%zu"))
        pack_u64(pack, NULL, va_arg(*arguments, unsigned long));
    else if (str_is(word, "%f"))
        pack_f64(pack, NULL, va_arg(*arguments, double));
    else if (str_is(word, "%s"))
        pack_text(pack, NULL, va_arg(*arguments, const char *));
    else if (str_is(word, "%p")) {
        const Str *bytes = va_arg(*arguments, const void *);
        pack_bin(pack, NULL, bytes->data, bytes->size);
    } else {
        fprintf(stderr, "pack_format does not know %.*s\n", STR_ARG(word));
        abort();
    }
    // NOLINTEND(bugprone-branch-clone)
}

static void pack_word(Pack *pack, Str word) {
    if (str_is(word, "nil"))
        pack_nil(pack, NULL);
    else if (str_is(word, "true") || str_is(word, "false"))
        pack_bool(pack, NULL, word.data[0] == 't');
    else if (!strchr("-0123456789", word.data[0]))
        pack_str(pack, NULL, word);
    else if (memchr(word.data, '.', word.size))
        pack_f64(pack, NULL, strtod(word.data, NULL));
    else if (word.data[0] == '-')
        pack_i64(pack, NULL, strtoll(word.data, NULL, 0));
    else
        pack_u64(pack, NULL, strtoull(word.data, NULL, 0));
}

/* Packs the key or scalar at `text` and returns what follows it. */
static const char *pack_token(Pack *pack, const char *text, va_list *arguments) {
    bool quoted = *text == '\'';
    Str word = {text + quoted, strcspn(text + quoted, quoted ? "'" : separators)};
    const char *next = word.data + word.size + quoted;
    if (*next == ':')
        pack_key(pack, str_is(word, "%s") ? str_from(va_arg(*arguments, const char *)) : word);
    else if (quoted)
        pack_str(pack, NULL, word);
    else if (*text == '%')
        pack_argument(pack, word, arguments);
    else
        pack_word(pack, word);
    return next;
}

void pack_vformat(Pack *pack, const char *format, va_list arguments) {
    va_list rest;
    va_copy(rest, arguments);
    while (*format) {
        if (!strchr(separators, *format)) {
            format = pack_token(pack, format, &rest);
            continue;
        }
        if (*format == '{')
            pack_map(pack, NULL);
        else if (*format == '[')
            pack_array(pack, NULL);
        else if (*format == '}' || *format == ']')
            pack_end(pack);
        format++;
    }
    va_end(rest);
}

void pack_format(Pack *pack, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    pack_vformat(pack, format, arguments);
    va_end(arguments);
}

static msgpack_object_array value_items(Value value) {
    return value && value->type == MSGPACK_OBJECT_ARRAY ? value->via.array
                                                        : (msgpack_object_array){0};
}

Value value_at(Value value, const char *path) {
    while (value && *path) {
        char step[128];
        size_t length = strcspn(path, ".");
        snprintf(step, sizeof step, "%.*s", (int)length, path);
        path += length + (path[length] == '.');
        msgpack_object_array items = value_items(value);
        unsigned long index = strtoul(step, NULL, 10);
        value = index < items.size ? &items.ptr[index] : map_get(value, step);
    }
    return value;
}

uint32_t value_count(Value value, const char *path) {
    value = value_at(value, path);
    return value && value->type == MSGPACK_OBJECT_MAP ? value->via.map.size
                                                      : value_items(value).size;
}

Value value_find_u64(Value value, const char *path, const char *key, uint64_t number) {
    msgpack_object_array items = value_items(value_at(value, path));
    for (uint32_t i = 0; i < items.size; i++)
        if (map_get(&items.ptr[i], key) && map_u64(&items.ptr[i], key) == number)
            return &items.ptr[i];
    return NULL;
}

Value value_find_text(Value value, const char *path, const char *key, const char *text) {
    msgpack_object_array items = value_items(value_at(value, path));
    for (uint32_t i = 0; i < items.size; i++)
        if (str_is(map_str(&items.ptr[i], key), text))
            return &items.ptr[i];
    return NULL;
}

bool value_lists(Value value, const char *path, const char *text) {
    msgpack_object_array items = value_items(value_at(value, path));
    for (uint32_t i = 0; i < items.size; i++) {
        Str item;
        Error error = {0};
        if (value_decode(&items.ptr[i], FIELD_STR, &item, &error) && str_is(item, text))
            return true;
    }
    return false;
}

const char *value_show(Value value) {
    static char text[16384];
    FILE *stream = value ? fmemopen(text, sizeof text - 1, "w") : NULL;
    if (!stream)
        return "nothing";
    msgpack_object_print(stream, *value);
    fclose(stream);
    return text;
}
