/* A launch's arguments: decoded, checked against the kernel's own parameters, and laid out. */
#include "daemon/worker/handlers/launch.h"

#include <inttypes.h>
#include <math.h>

typedef enum { SCALAR_BOOL, SCALAR_SIGNED, SCALAR_UNSIGNED, SCALAR_FLOAT } ScalarClass;

typedef struct {
    Str name;
    size_t size;
    ScalarClass class;
} ScalarType;

static const ScalarType scalar_types[] = {
    {{"i32", 3}, 4, SCALAR_SIGNED},   {{"f32", 3}, 4, SCALAR_FLOAT},
    {{"u32", 3}, 4, SCALAR_UNSIGNED}, {{"u64", 3}, 8, SCALAR_UNSIGNED},
    {{"i64", 3}, 8, SCALAR_SIGNED},   {{"f64", 3}, 8, SCALAR_FLOAT},
    {{"bool", 4}, 1, SCALAR_BOOL},    {{"i8", 2}, 1, SCALAR_SIGNED},
    {{"u8", 2}, 1, SCALAR_UNSIGNED},  {{"i16", 3}, 2, SCALAR_SIGNED},
    {{"u16", 3}, 2, SCALAR_UNSIGNED}, {{"f16", 3}, 2, SCALAR_FLOAT},
};

enum { HALF_INFINITY = 0x7c00, HALF_NAN = 0x7e00, HALF_SIGN = 0x8000 };
#define HALF_OVERFLOW 65520.0

/* Rounds to nearest, ties to even. A mantissa that rounds up carries into the exponent by itself.
 */
static uint16_t half_from(double value) {
    unsigned sign = signbit(value) ? HALF_SIGN : 0;
    if (!isfinite(value))
        return (uint16_t)(sign | (isnan(value) ? HALF_NAN : HALF_INFINITY));
    int exponent = fabs(value) < 0x1p-14 ? -14 : ilogb(value);
    unsigned mantissa = (unsigned)nearbyint(ldexp(fabs(value), 10 - exponent));
    return (uint16_t)(sign | (((unsigned)(exponent + 14) << 10) + mantissa));
}

static bool float_decode(const ScalarType *type, Value value, uint64_t *bits, Error *error) {
    double number = 0;
    if (!value_decode(value, FIELD_F64, &number, error))
        return false;
    float single = (float)number;
    if (isfinite(number) &&
        ((type->size == 2 && fabs(number) >= HALF_OVERFLOW) || (type->size == 4 && isinf(single))))
        return fail(error, ERR_BAD_ARGUMENT, "%g is out of range", number);
    if (type->size == 2)
        *bits = half_from(number);
    else
        memcpy(bits, type->size == 4 ? (void *)&single : (void *)&number, type->size);
    return true;
}

static bool integer_decode(const ScalarType *type, Value value, uint64_t *bits, Error *error) {
    if (type->class == SCALAR_BOOL && value->type == MSGPACK_OBJECT_BOOLEAN) {
        *bits = value->via.boolean;
        return true;
    }
    bool is_signed = type->class == SCALAR_SIGNED;
    if (!value_decode(value, is_signed ? FIELD_I64 : FIELD_U64, bits, error))
        return false;
    uint64_t most =
        type->class == SCALAR_BOOL ? 1 : UINT64_MAX >> (64 - 8 * type->size + is_signed);
    bool negative = value->type == MSGPACK_OBJECT_NEGATIVE_INTEGER;
    return (negative ? ~*bits : *bits) <= most ||
           fail(error, ERR_BAD_ARGUMENT, "%s%" PRIu64 " is out of range", negative ? "-" : "",
                negative ? -*bits : *bits);
}

static const ScalarType *scalar_type_of(Value argument) {
    if (argument->via.map.size != 1 || argument->via.map.ptr->key.type != MSGPACK_OBJECT_STR)
        return NULL;
    msgpack_object_str key = argument->via.map.ptr->key.via.str;
    for (size_t i = 0; i < COUNT_OF(scalar_types); i++)
        if (str_equal(scalar_types[i].name, (Str){key.ptr, key.size}))
            return &scalar_types[i];
    return NULL;
}

bool argument_decode(Client *client, Value value, Argument *argument, Error *error) {
    if (value->type == MSGPACK_OBJECT_BIN) {
        *argument = (Argument){value->via.bin.ptr, value->via.bin.size, '?', "bin"};
        return true;
    }
    if (value->type != MSGPACK_OBJECT_MAP)
        return fail(error, ERR_BAD_ARGUMENT,
                    "expected {buffer}, a typed scalar such as {\"i32\": 5} or bin, got %s",
                    value_type_name(value));
    const ScalarType *type = scalar_type_of(value);
    if (!type) {
        CUdeviceptr address = 0;
        if (!client_place(client, value, 0, &address, error))
            return error->code == ERR_BAD_ARGUMENT && !map_get(value, "buffer") &&
                   fail_within(
                       error,
                       "neither a scalar (bool, i8 to i64, u8 to u64, f16, f32, f64) nor a buffer");
        *argument = (Argument){&argument->scalar, sizeof address, 'i', "a buffer", address};
        return true;
    }
    bool is_float = type->class == SCALAR_FLOAT;
    /* A half travels as a struct or as a 16-bit integer, so only its size can be checked. */
    char kind = (char)(!is_float ? 'i' : type->size == 2 ? '?' : 'f');
    *argument = (Argument){&argument->scalar, type->size, kind, type->name.data};
    return (is_float ? float_decode : integer_decode)(type, &value->via.map.ptr->val,
                                                      &argument->scalar, error) ||
           fail_within(error, "%s", type->name.data);
}

static bool argument_check(const Parameter *parameter, const Argument *argument, Error *error) {
    bool clash = (parameter->kind == 'i' && argument->kind == 'f') ||
                 (parameter->kind == 'f' && argument->kind == 'i');
    if (argument->size == parameter->size && !clash)
        return true;
    const char *expected = parameter->kind == 'f'   ? "a float"
                           : parameter->kind != 'i' ? "a value"
                           : parameter->size == 8   ? "an integer or pointer"
                                                    : "an integer";
    return fail(error, ERR_BAD_ARGUMENT, "expected %s of %u bytes, got %s (%zu bytes)", expected,
                parameter->size, argument->type, argument->size);
}

bool arguments_pack(Client *client, const Kernel *kernel, Value args, char *block, Error *error) {
    if (args && args->type == MSGPACK_OBJECT_BIN) {
        /* A C struct of the parameters may end in padding. */
        size_t size = args->via.bin.size;
        if (size < kernel->parameter_bytes || size > round_up(kernel->parameter_bytes, 16))
            return fail(error, ERR_BAD_ARGUMENT, "args: expected a block of %u bytes, got %zu",
                        kernel->parameter_bytes, size);
        if (size)
            memcpy(block, args->via.bin.ptr, kernel->parameter_bytes);
        return true;
    }
    msgpack_object_array list = {0};
    if (args && !value_decode(args, FIELD_ARRAY, &list, error))
        return fail_within(error, "field 'args'");
    if (list.size != kernel->parameter_count)
        return fail(error, ERR_BAD_ARGUMENT, "expected %u argument%s, got %u",
                    kernel->parameter_count, kernel->parameter_count == 1 ? "" : "s", list.size);
    for (uint32_t i = 0; i < list.size; i++) {
        const Parameter *parameter = &kernel->parameters[i];
        Argument argument;
        if (!argument_decode(client, &list.ptr[i], &argument, error) ||
            !argument_check(parameter, &argument, error))
            return fail_within(error, "argument %u", i);
        memcpy(block + parameter->offset, argument.data, parameter->size);
    }
    return true;
}
