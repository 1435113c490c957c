/* Element types, and conversion between them. */
#include <float.h>
#include <inttypes.h>
#include <math.h>

#include "client/cli/npy.h"

static const DataType types[] = {
    {"bool", "bool", 'b', 1},     {"i8", "int8", 'i', 1},          {"i16", "int16", 'i', 2},
    {"i32", "int32", 'i', 4},     {"i64", "int64", 'i', 8},        {"u8", "uint8", 'u', 1},
    {"u16", "uint16", 'u', 2},    {"u32", "uint32", 'u', 4},       {"u64", "uint64", 'u', 8},
    {"f16", "float16", 'f', 2},   {"f32", "float32", 'f', 4},      {"f64", "float64", 'f', 8},
    {"c64", "complex64", 'c', 8}, {"c128", "complex128", 'c', 16},
};

const DataType *type_find(Str name) {
    for (size_t i = 0; i < COUNT_OF(types); i++)
        if (str_is(name, types[i].name) || str_is(name, types[i].numpy))
            return &types[i];
    return NULL;
}

const DataType *type_of(char kind, uint64_t size) {
    for (size_t i = 0; i < COUNT_OF(types); i++)
        if (types[i].kind == kind && types[i].size == size)
            return &types[i];
    return NULL;
}

const DataType *type_parse(Str name, const char *what) {
    const DataType *type = type_find(name);
    if (!type)
        cli_die(EXIT_USAGE,
                "%s: the type '%.*s' is none of bool, i8 to i64, u8 to u64, f16, f32, "
                "f64, c64 and c128",
                what, STR_ARG(name));
    return type;
}

Scalar type_scalar(const DataType *type) {
    return type->kind == 'c' ? (Scalar){'f', (uint8_t)(type->size / 2)}
                             : (Scalar){type->kind, (uint8_t)type->size};
}

Param type_as_param(const DataType *type) {
    ParamKind kind = type->kind == 'f' ? PARAM_FLOAT : PARAM_INTEGER;
    Param param = {type->size, .kind = type->kind == 'c' ? PARAM_BYTES : kind,
                   .scalar = type_scalar(type), .lanes = type->kind == 'c' ? 2 : 1};
    snprintf(param.type, sizeof param.type, "%s", type->name);
    return param;
}

void array_free(Array *array) {
    free(array->data);
    array->data = NULL;
}

static uint64_t product_saturated(uint64_t a, uint64_t b) {
    uint64_t product;
    return __builtin_mul_overflow(a, b, &product) ? UINT64_MAX : product;
}

uint64_t array_count(const Array *array) {
    uint64_t count = 1;
    for (unsigned axis = 0; axis < array->rank; axis++)
        count = product_saturated(count, array->shape[axis]);
    return count;
}

uint64_t array_bytes(const Array *array) {
    return product_saturated(array_count(array), array->type->size);
}

void array_parse_shape(Array *array, const char *text) {
    array->rank = parse_counts(text, "the shape", array->shape, RANK_MAX);
}

static double half_value(uint16_t bits) {
    int exponent = bits >> 10 & 31;
    int fraction = bits & 1023;
    double magnitude = exponent ? ldexp(1024 + fraction, exponent - 25) : ldexp(fraction, -24);
    if (exponent == 31)
        magnitude = fraction ? NAN : INFINITY;
    return bits >> 15 ? -magnitude : magnitude;
}

static double integer_value(const void *data, uint64_t index, const DataType *type) {
    bool sign = type->kind == 'i';
    switch (type->size) {
    case 1:
        return sign ? ((const int8_t *)data)[index] : ((const uint8_t *)data)[index];
    case 2:
        return sign ? ((const int16_t *)data)[index] : ((const uint16_t *)data)[index];
    case 4:
        return sign ? (double)((const int32_t *)data)[index] : ((const uint32_t *)data)[index];
    default:
        return sign ? (double)((const int64_t *)data)[index]
                    : (double)((const uint64_t *)data)[index];
    }
}

double array_value(const Array *array, uint64_t index, unsigned part) {
    const DataType *type = array->type;
    const void *data = array->data;
    unsigned size = type->size;
    if (type->kind == 'c') {
        index = 2 * index + part;
        size /= 2;
    } else if (part) {
        return 0;
    } else if (type->kind != 'f') {
        return integer_value(data, index, type);
    }
    if (size == sizeof(float))
        return ((const float *)data)[index];
    return size == sizeof(double) ? ((const double *)data)[index]
                                  : half_value(((const uint16_t *)data)[index]);
}

/* Of the rows' largest finite magnitudes, the least that is not zero. */
static double array_quietest_row(const Array *array) {
    uint64_t count = array_count(array);
    uint64_t length = array->rank ? array->shape[array->rank - 1] : 1;
    double quietest = 0;
    for (uint64_t row = 0; row < count; row += length) {
        double peak = 0;
        for (uint64_t at = 2 * row; at < 2 * (row + length); at++) {
            double magnitude = fabs(array_value(array, at / 2, at % 2));
            if (magnitude > peak && isfinite(magnitude))
                peak = magnitude;
        }
        if (peak > 0 && (quietest == 0 || peak < quietest))
            quietest = peak;
    }
    return quietest;
}

/* Element `index`, as the kind of number that `wanted` holds if it is one. */
static Number array_number(const Array *array, uint64_t index, const DataType *wanted) {
    const DataType *type = array->type;
    double real = array_value(array, index, 0);
    if (wanted->kind == 'c' || wanted->kind == 'f')
        return (Number){wanted->kind == 'c' ? NUMBER_COMPLEX : NUMBER_REAL, .real = real,
                        .imaginary = array_value(array, index, 1)};
    if (real != floor(real) || real < -0x1p63 || (real >= 0x1p64 && type->kind == 'f'))
        return (Number){NUMBER_REAL, .real = real};
    Number number = {NUMBER_INTEGER, .negative = real < 0};
    if (type->kind != 'f' && type->size == sizeof number.bits)
        memcpy(&number.bits, array->data + index * type->size, sizeof number.bits);
    else
        number.bits = real < 0 ? (uint64_t)(int64_t)real : (uint64_t)real;
    return number;
}

/* Small values beside large ones may round to zero, but a whole row must not lose its digits. */
static void levels_check(const Array *array, const DataType *type, const char *path) {
    Scalar part = type_scalar(type);
    if (part.kind != 'f' || part.size >= type_scalar(array->type).size)
        return;
    double quietest = array_quietest_row(array);
    if (quietest > 0 && quietest < (part.size == sizeof(float) ? FLT_MIN : 0x1p-14))
        cli_die(EXIT_USAGE, "%s has a row of values up to %.1e, too small for %s; rescale the data",
                path, quietest, type->numpy);
}

void array_convert(Array *array, const DataType *type, const char *path) {
    if (array->type == type)
        return;
    if (array->type->kind == 'c' && type->kind != 'c')
        cli_die(EXIT_USAGE, "%s is complex and cannot become %s", path, type->numpy);
    levels_check(array, type, path);
    Param param = type_as_param(type);
    uint64_t count = array_count(array);
    char *values = cli_alloc(count, type->size);
    Error error = {0};
    for (uint64_t i = 0; i < count; i++) {
        Number number = array_number(array, i, type);
        number.may_vanish = true;
        if (!param_convert(&param, &number, values + i * type->size, &error))
            cli_die(EXIT_USAGE, "%s cannot become %s: element %" PRIu64 ": %s", path, type->numpy,
                    i, error.message);
    }
    free(array->data);
    array->data = values;
    array->type = type;
}
