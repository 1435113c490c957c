#include "proto/fields.h"

#include <inttypes.h>
#include <stdio.h>

static bool value_bytes(Value value, Str *bytes) {
    if (value->type == MSGPACK_OBJECT_STR)
        *bytes = (Str){value->via.str.ptr, value->via.str.size};
    else if (value->type == MSGPACK_OBJECT_BIN)
        *bytes = (Str){value->via.bin.ptr, value->via.bin.size};
    else
        return false;
    return true;
}

static bool value_is_float(Value value) {
    return value->type == MSGPACK_OBJECT_FLOAT32 || value->type == MSGPACK_OBJECT_FLOAT64;
}

static bool value_is_empty(Value value) {
    return (value->type == MSGPACK_OBJECT_ARRAY && !value->via.array.size) ||
           (value->type == MSGPACK_OBJECT_MAP && !value->via.map.size);
}

/* Some JavaScript encoders write `undefined` as a single zero byte of extension type 0. */
static bool value_is_absent(Value value) {
    return value->type == MSGPACK_OBJECT_NIL ||
           (value->type == MSGPACK_OBJECT_EXT && value->via.ext.type == 0 &&
            value->via.ext.size == 1 && !*value->via.ext.ptr);
}

static bool value_number(Value value, double *number) {
    if (value_is_float(value))
        *number = value->via.f64;
    else if (value->type == MSGPACK_OBJECT_POSITIVE_INTEGER)
        *number = (double)value->via.u64;
    else if (value->type == MSGPACK_OBJECT_NEGATIVE_INTEGER)
        *number = (double)value->via.i64;
    else
        return false;
    return true;
}

const char *value_type_name(Value value) {
    switch (value->type) {
    case MSGPACK_OBJECT_NIL:
        return "nil";
    case MSGPACK_OBJECT_BOOLEAN:
        return "a boolean";
    case MSGPACK_OBJECT_POSITIVE_INTEGER:
    case MSGPACK_OBJECT_NEGATIVE_INTEGER:
        return "an integer";
    case MSGPACK_OBJECT_FLOAT32:
    case MSGPACK_OBJECT_FLOAT64:
        return "a float";
    case MSGPACK_OBJECT_STR:
        return "a string";
    case MSGPACK_OBJECT_BIN:
        return "bin";
    case MSGPACK_OBJECT_ARRAY:
        return "an array";
    case MSGPACK_OBJECT_MAP:
        return "a map";
    default:
        return "an extension";
    }
}

static bool value_mismatch(Value value, const char *expected, Error *error) {
    return fail(error, ERR_BAD_ARGUMENT, "expected %s, got %s", expected, value_type_name(value));
}

/* The integer that a float stands for, if it is a whole number that 64 bits can hold. */
static bool float_as_integer(double number, msgpack_object *integer) {
    if (number >= 0 && number < 0x1p64) {
        *integer = (msgpack_object){MSGPACK_OBJECT_POSITIVE_INTEGER, {.u64 = (uint64_t)number}};
        return (double)integer->via.u64 == number;
    }
    if (number < 0 && number >= -0x1p63) {
        *integer = (msgpack_object){MSGPACK_OBJECT_NEGATIVE_INTEGER, {.i64 = (int64_t)number}};
        return (double)integer->via.i64 == number;
    }
    return false;
}

static bool integer_decode(Value value, FieldType type, void *out, Error *error) {
    msgpack_object integer;
    if (value_is_float(value)) {
        if (!float_as_integer(value->via.f64, &integer))
            return fail(error, ERR_BAD_ARGUMENT, "expected an integer, got the float %g",
                        value->via.f64);
        value = &integer;
    }
    if (value->type == MSGPACK_OBJECT_NEGATIVE_INTEGER) {
        if (type == FIELD_HANDLE)
            return fail(error, ERR_BAD_HANDLE, "%" PRId64 " is not a handle", value->via.i64);
        if (type != FIELD_I64)
            return fail(error, ERR_BAD_ARGUMENT, "expected 0 or more, got %" PRId64,
                        value->via.i64);
    } else if (value->type == MSGPACK_OBJECT_POSITIVE_INTEGER) {
        uint64_t most = type == FIELD_U32 ? UINT32_MAX : type == FIELD_I64 ? INT64_MAX : UINT64_MAX;
        if (value->via.u64 > most)
            return fail(error, ERR_BAD_ARGUMENT, "expected at most %" PRIu64 ", got %" PRIu64, most,
                        value->via.u64);
    } else {
        return value_mismatch(value, "an integer", error);
    }
    if (type == FIELD_U32)
        *(uint32_t *)out = (uint32_t)value->via.u64;
    else
        *(uint64_t *)out = value->via.u64;
    return true;
}

static bool text_decode(Value value, Str *text, Error *error) {
    if (!value_bytes(value, text))
        return value_mismatch(value, "a string", error);
    if (text->size && memchr(text->data, '\0', text->size))
        return fail(error, ERR_BAD_ARGUMENT, "the text contains a NUL byte");
    return true;
}

bool value_decode(Value value, FieldType type, void *out, Error *error) {
    static const msgpack_object empty_map = {.type = MSGPACK_OBJECT_MAP};
    switch (type) {
    case FIELD_BOOL:
        if (value->type != MSGPACK_OBJECT_BOOLEAN)
            return value_mismatch(value, "a boolean", error);
        *(bool *)out = value->via.boolean;
        return true;
    case FIELD_F64:
        return value_number(value, out) || value_mismatch(value, "a number", error);
    case FIELD_STR:
        return text_decode(value, out, error);
    case FIELD_BIN:
        return value_bytes(value, out) || value_mismatch(value, "bin", error);
    case FIELD_ARRAY:
        if (value_is_empty(value))
            *(msgpack_object_array *)out = (msgpack_object_array){0};
        else if (value->type == MSGPACK_OBJECT_ARRAY)
            *(msgpack_object_array *)out = value->via.array;
        else
            return value_mismatch(value, "an array", error);
        return true;
    case FIELD_MAP:
        *(Value *)out = value_is_empty(value) ? &empty_map : value;
        return (*(Value *)out)->type == MSGPACK_OBJECT_MAP || value_mismatch(value, "a map", error);
    case FIELD_ANY:
        *(Value *)out = value;
        return true;
    default:
        return integer_decode(value, type, out, error);
    }
}

/* Adds one name to the list that ends an error's message. */
static void error_list(Error *error, bool first, const char *name) {
    size_t used = strlen(error->message);
    snprintf(error->message + used, sizeof error->message - used, "%s%s", first ? " " : ", ", name);
}

bool value_choose(Str text, const char *field, const char *const *choices, size_t count,
                  unsigned *index, Error *error) {
    for (*index = 0; *index < count; ++*index)
        if (str_is(text, choices[*index]))
            return true;
    error_set(error, ERR_BAD_ARGUMENT, "%s '%.*s' is not one of", field, STR_ARG(text));
    for (size_t i = 0; i < count; i++)
        error_list(error, i == 0, choices[i]);
    return false;
}

static bool field_unknown(const FieldSpec *specs, Str name, Error *error) {
    error_set(error, ERR_BAD_ARGUMENT, "unknown field '%.*s'; %s", STR_ARG(name),
              specs->name.size ? "the fields are" : "there are none");
    for (const FieldSpec *spec = specs; spec->name.size; spec++)
        error_list(error, spec == specs, spec->name.data);
    return false;
}

bool fields_decode(const FieldSpec *specs, Value map, void *decoded, Error *error) {
    if (map->type != MSGPACK_OBJECT_MAP && !value_decode(map, FIELD_MAP, (void *)&map, error))
        return false;
    char *base = decoded;
    uint64_t seen = 0;
    for (uint32_t i = 0; i < map->via.map.size; i++) {
        const msgpack_object_kv *pair = &map->via.map.ptr[i];
        Str name;
        if (!value_bytes(&pair->key, &name))
            return value_mismatch(&pair->key, "a field name", error);
        const FieldSpec *spec = specs;
        while (spec->name.size && !str_equal(spec->name, name))
            spec++;
        if (!spec->name.size)
            return field_unknown(specs, name, error);
        uint64_t bit = (uint64_t)1 << (spec - specs);
        if (seen & bit)
            return fail(error, ERR_BAD_ARGUMENT, "field '%s' is given twice", spec->name.data);
        seen |= bit;
        if (value_is_absent(&pair->val))
            continue;
        if (!value_decode(&pair->val, spec->type, base + spec->offset, error))
            return fail_within(error, "field '%s'", spec->name.data);
        *(bool *)(base + spec->has_offset) = true;
    }
    for (const FieldSpec *spec = specs; spec->name.size; spec++)
        if (spec->need == FIELD_REQUIRED && !*(bool *)(base + spec->has_offset))
            return fail(error, ERR_BAD_ARGUMENT, "field '%s' is missing", spec->name.data);
    return true;
}

Value map_get(Value map, const char *key) {
    if (!map || map->type != MSGPACK_OBJECT_MAP)
        return NULL;
    for (uint32_t i = 0; i < map->via.map.size; i++) {
        const msgpack_object_kv *pair = &map->via.map.ptr[i];
        Str name;
        if (value_bytes(&pair->key, &name) && str_is(name, key))
            return value_is_absent(&pair->val) ? NULL : &pair->val;
    }
    return NULL;
}

bool map_bool(Value map, const char *key) {
    Value value = map_get(map, key);
    return value && value->type == MSGPACK_OBJECT_BOOLEAN && value->via.boolean;
}

uint64_t map_u64(Value map, const char *key) {
    Value value = map_get(map, key);
    msgpack_object integer;
    if (value && value_is_float(value) && float_as_integer(value->via.f64, &integer))
        value = &integer;
    return value && value->type == MSGPACK_OBJECT_POSITIVE_INTEGER ? value->via.u64 : 0;
}

double map_f64(Value map, const char *key) {
    Value value = map_get(map, key);
    double number = 0;
    return value && value_number(value, &number) ? number : 0;
}

Str map_str(Value map, const char *key) {
    Value value = map_get(map, key);
    Str text = {"", 0};
    if (value)
        value_bytes(value, &text);
    return text;
}

msgpack_object_array map_array(Value map, const char *key) {
    Value value = map_get(map, key);
    return value && value->type == MSGPACK_OBJECT_ARRAY ? value->via.array
                                                        : (msgpack_object_array){0};
}

void map_error(Value map, Error *error) {
    Str message = map_str(map, "message");
    error_clear(error);
    error_set(error, error_code_parse(map_str(map, "code")), "%.*s", (int)message.size,
              message.data);
    if (map_get(map, "log")) {
        Str log = map_str(map, "log");
        error->log = strndup(log.data, log.size);
    }
}
