/*
 * Decodes a msgpack map into a struct from one declaration:
 *
 *     #define POINT_FIELDS(F) F(x, U32, REQUIRED) F(label, STR, OPTIONAL)
 *     FIELDS(Point, point, POINT_FIELDS)
 *
 * gives `Point` {x, label, has.x, has.label} and `point_decode`. Unknown, repeated, missing and
 * mistyped fields are refused by name; nil counts as absent; absent fields are zero. The struct
 * borrows from the map.
 *
 * Languages blur some of msgpack's types, so a whole float counts as an integer (JavaScript), and
 * an empty array as an empty map, a string as bin, and the reverse (Lua). Read a client's values
 * with value_decode, never from their `type` and `via`.
 */
#pragma once

#include <msgpack.h>

#include "proto/error.h"

typedef const msgpack_object *Value;

#define FIELD_CTYPE_BOOL bool
#define FIELD_CTYPE_U32 uint32_t
#define FIELD_CTYPE_U64 uint64_t
#define FIELD_CTYPE_I64 int64_t
#define FIELD_CTYPE_F64 double
#define FIELD_CTYPE_HANDLE uint64_t /* any integer; a negative one is a `bad_handle` */
#define FIELD_CTYPE_STR Str         /* str or bin, without NUL bytes */
#define FIELD_CTYPE_BIN Str         /* bin or str */
#define FIELD_CTYPE_ARRAY msgpack_object_array
#define FIELD_CTYPE_MAP Value
#define FIELD_CTYPE_ANY Value

typedef enum {
    FIELD_BOOL,
    FIELD_U32,
    FIELD_U64,
    FIELD_I64,
    FIELD_F64,
    FIELD_HANDLE,
    FIELD_STR,
    FIELD_BIN,
    FIELD_ARRAY,
    FIELD_MAP,
    FIELD_ANY,
} FieldType;

typedef enum { FIELD_OPTIONAL, FIELD_REQUIRED } FieldNeed;

typedef struct {
    Str name; /* empty at the end of a table */
    FieldType type;
    FieldNeed need;
    size_t offset, has_offset;
} FieldSpec;

#define FIELD_MEMBER(name, type, need) FIELD_CTYPE_##type name;
#define FIELD_FLAG(name, type, need) bool name;
#define FIELD_SPEC(name, type, need) \
    {{#name, sizeof #name - 1},      \
     FIELD_##type,                   \
     FIELD_##need,                   \
     offsetof(Self, name),           \
     offsetof(Self, has.name)},

// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are type names
#define FIELDS(Type, prefix, LIST)                                               \
    typedef struct {                                                             \
        LIST(FIELD_MEMBER)                                                       \
        struct {                                                                 \
            LIST(FIELD_FLAG) bool none_;                                         \
        } has;                                                                   \
    } Type;                                                                      \
    static inline bool prefix##_decode(Value map, Type *decoded, Error *error) { \
        typedef Type Self;                                                       \
        static const FieldSpec specs[] = {LIST(FIELD_SPEC){{NULL, 0}}};          \
        memset(decoded, 0, sizeof(Self));                                        \
        return fields_decode(specs, map, decoded, error);                        \
    }
// NOLINTEND(bugprone-macro-parentheses)

bool fields_decode(const FieldSpec *specs, Value map, void *decoded, Error *error);

/* Converts one value; `out` points to the type's FIELD_CTYPE. The error does not name the field. */
bool value_decode(Value value, FieldType type, void *out, Error *error);
static inline bool value_is_bytes(Value value) {
    return value->type == MSGPACK_OBJECT_BIN || value->type == MSGPACK_OBJECT_STR;
}
/* "an integer", "a map" and so on, for messages. */
const char *value_type_name(Value value);
/* The index of `text` among `count` choices. The error names `field` and lists the choices. */
bool value_choose(Str text, const char *field, const char *const *choices, size_t count,
                  unsigned *index, Error *error);

/*
 * Lenient look-ups, for answers, which may gain fields. `map` may be NULL or no map at all; what is
 * absent or of another type gives NULL, zero or nothing.
 */
Value map_get(Value map, const char *key);
bool map_bool(Value map, const char *key);
uint64_t map_u64(Value map, const char *key);
double map_f64(Value map, const char *key);
Str map_str(Value map, const char *key);
msgpack_object_array map_array(Value map, const char *key);
/* Reads {code, message, log?}. */
void map_error(Value map, Error *error);
