#include "daemon/compiler/params.h"

#include "daemon/compiler/base/process.h"
#include "daemon/compiler/base/text.h"
#include "proto/param.h"

typedef struct {
    const char *name;
    const char *vector; /* what the names of its vector types begin with, if it has any */
    Scalar scalar;
} NumberType;

/* Plain `char` is missing: it is C's byte, and has no fixed sign. */
static const NumberType number_types[] = {
    {"bool", NULL, {'b', 1}},
    {"signed char", "char", {'i', 1}},
    {"unsigned char", "uchar", {'u', 1}},
    {"short", "short", {'i', 2}},
    {"unsigned short", "ushort", {'u', 2}},
    {"int", "int", {'i', 4}},
    {"unsigned int", "uint", {'u', 4}},
    {"long", "long", {'i', 8}},
    {"unsigned long", "ulong", {'u', 8}},
    {"long long", "longlong", {'i', 8}},
    {"unsigned long long", "ulonglong", {'u', 8}},
    {"wchar_t", NULL, {'i', 4}},
    {"char16_t", NULL, {'u', 2}},
    {"char32_t", NULL, {'u', 4}},
    {"float", "float", {'f', 4}},
    {"double", "double", {'f', 8}},
    {"__half", "__half", {'f', 2}},
    {"__nv_bfloat16", "__nv_bfloat16", {'B', 2}},
};

static bool qualifier_drop(Str *type) {
    return text_take_end(type, " const") || text_take_end(type, " volatile") ||
           text_take_end(type, " restrict");
}

/* The T of a class `complex<T>` in any namespace. */
static bool complex_part(Str *type) {
    Str part = *type;
    Str name = text_split(&part, '<');
    if (!text_take_end(&name, "complex") || (name.size && !text_take_end(&name, "::")) ||
        !text_take_end(&part, ">"))
        return false;
    *type = part;
    return true;
}

/* Sets `scalar` and `lanes` if the type is a number, or a vector or complex type made of them. */
static void number_read(Str type, Param *param) {
    if (str_is(type, "dim3"))
        type = str_from("uint3");
    bool is_complex = complex_part(&type);
    Str vector = type;
    if (!text_take_end(&vector, "_16a"))
        text_take_end(&vector, "_32a");
    for (const NumberType *row = number_types; row < number_types + COUNT_OF(number_types); row++) {
        Str lanes = vector;
        if (str_is(type, row->name))
            param->lanes = is_complex ? 2 : 1;
        else if (!is_complex && row->vector && text_take(&lanes, row->vector) &&
                 text_among(lanes, "1 2 3 4"))
            param->lanes = (uint8_t)(*lanes.data - '0');
        else
            continue;
        param->scalar = row->scalar;
    }
}

static void type_read(Str type, Param *param) {
    memcpy(param->type, type.data, min_u64(type.size, sizeof param->type - 1));
    param->pointer = text_take_end(&type, "*") || text_take_end(&type, "&");
    /* A pointer to rows, "float (*) [3][4]", points to what the rows hold. */
    const char *rows = memmem(type.data, type.size, " (*) [", strlen(" (*) ["));
    if (!param->pointer && rows && type.data[type.size - 1] == ']') {
        param->pointer = true;
        type.size = (size_t)(rows - type.data);
    }
    while (qualifier_drop(&type))
        continue;
    if (text_take_end(&type, "*"))
        param->scalar = (Scalar){'u', sizeof(uint64_t)};
    else
        number_read(type, param);
}

/* Code without PTX has only the types to say how a parameter is passed. */
static ParamKind kind_of(const Param *param, const PtxParameter *declared) {
    if (declared && declared->kind != PARAM_UNKNOWN)
        return declared->kind;
    if (param->pointer || strcmp(param->type, "char") == 0)
        return PARAM_INTEGER;
    if (text_among(str_from(param->type), "float double"))
        return PARAM_FLOAT;
    if (!param->scalar.kind)
        return PARAM_UNKNOWN;
    return param->lanes == 1 && strchr("biu", param->scalar.kind) ? PARAM_INTEGER : PARAM_BYTES;
}

/* Cuts "(a, b<c, d>)" at the commas that no bracket of its own encloses. */
static Words list_split(const char *list) {
    Words types = {0};
    int depth = 0;
    for (const char *at = list, *start = list + 1; *at; at++) {
        depth += !!strchr("(<[{", *at) - !!strchr(")>]}", *at);
        if (at > start && (depth == 0 || (depth == 1 && *at == ','))) {
            words_add(&types, process_copy((Str){start, (size_t)(at - start)}));
            start = at + strlen(", ");
        }
    }
    return types;
}

void params_pack(Pack *pack, const char *list, const PtxKernel *declared) {
    if (!list && !declared)
        return;
    Words types = list ? list_split(list) : (Words){0};
    size_t count = declared ? declared->parameter_count : types.count;
    pack_array(pack, "params");
    for (size_t i = 0; i < count; i++) {
        Param param = {.lanes = 1};
        if (types.count == count)
            type_read(str_from(types.items[i]), &param);
        param.kind = kind_of(&param, declared ? &declared->parameters[i] : NULL);
        param_pack(pack, &param);
    }
    pack_end(pack);
}

Scalar variable_scalar(const char *reference) {
    Str type = str_from(reference);
    const char *rows = strstr(reference, " (&) [");
    if (rows)
        type.size = (size_t)(rows - reference);
    text_take_end(&type, "&");
    Param pointer = {0};
    type_read(str_from(process_format("%s*", process_copy(type))), &pointer);
    return pointer.scalar;
}
