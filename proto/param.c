#include "proto/param.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>

/* The commonest come first, since a launch looks up each of its scalars. */
static const struct {
    Str name;
    Scalar scalar;
} scalars[] = {
    {{"i32", 3}, {'i', 4}},  {{"f32", 3}, {'f', 4}}, {{"u32", 3}, {'u', 4}},
    {{"u64", 3}, {'u', 8}},  {{"i64", 3}, {'i', 8}}, {{"f64", 3}, {'f', 8}},
    {{"bool", 4}, {'b', 1}}, {{"i8", 2}, {'i', 1}},  {{"u8", 2}, {'u', 1}},
    {{"i16", 3}, {'i', 2}},  {{"u16", 3}, {'u', 2}}, {{"f16", 3}, {'f', 2}},
    {{"bf16", 4}, {'B', 2}},
};

static const char *const kind_names[] = {"unknown", "integer", "float", "bytes"};

const char *scalar_name(Scalar scalar) {
    for (size_t i = 0; i < COUNT_OF(scalars); i++)
        if (scalars[i].scalar.kind == scalar.kind && scalars[i].scalar.size == scalar.size)
            return scalars[i].name.data;
    return NULL;
}

Scalar scalar_parse(Str name) {
    for (size_t i = 0; i < COUNT_OF(scalars); i++)
        if (str_equal(scalars[i].name, name))
            return scalars[i].scalar;
    return (Scalar){0};
}

const char *const element_types[ELEMENT_TYPE_COUNT] = {"",    "bool", "i8",  "i16", "i32",
                                                       "i64", "u8",   "u16", "u32", "u64",
                                                       "f16", "f32",  "f64", "c64", "c128"};

bool element_type_parse(Str name, unsigned *type, Error *error) {
    *type = 0;
    if (!name.size)
        return true;
    bool known = value_choose(name, "type", element_types + 1, ELEMENT_TYPE_COUNT - 1, type, error);
    *type = known ? *type + 1 : 0;
    return known;
}

static bool scalar_is_integer(Scalar scalar) {
    return scalar.kind == 'i' || scalar.kind == 'u';
}

static bool scalar_is_real(Scalar scalar) {
    return scalar.kind == 'f' || scalar.kind == 'B';
}

Param param_decode(Value entry) {
    Param param = {.size = (uint32_t)map_u64(entry, "size"),
                   .offset = (uint32_t)map_u64(entry, "offset"),
                   .pointer = map_bool(entry, "pointer"),
                   .scalar = scalar_parse(map_str(entry, "scalar")),
                   .lanes = (uint8_t)max_u64(map_u64(entry, "lanes"), 1)};
    for (unsigned kind = 0; kind < COUNT_OF(kind_names); kind++)
        if (str_is(map_str(entry, "kind"), kind_names[kind]))
            param.kind = (ParamKind)kind;
    Str type = map_str(entry, "type");
    memcpy(param.type, type.data, min_u64(type.size, sizeof param.type - 1));
    return param;
}

void param_pack(Pack *pack, const Param *param) {
    pack_map(pack, NULL);
    pack_u64(pack, "size", param->size);
    pack_u64(pack, "offset", param->offset);
    pack_text(pack, "kind", kind_names[param->kind]);
    if (*param->type)
        pack_text(pack, "type", param->type);
    if (param->pointer)
        pack_bool(pack, "pointer", true);
    if (param->scalar.kind)
        pack_text(pack, "scalar", scalar_name(param->scalar));
    if (param->lanes > 1)
        pack_u64(pack, "lanes", param->lanes);
    pack_end(pack);
}

static bool param_is_complex(const Param *param) {
    return !param->pointer && param->lanes == 2 && scalar_is_real(param->scalar);
}

/* Refuses an argument, which `got` describes, and says what the parameter takes. */
static bool param_refuse(const Param *param, const char *got, Error *error) {
    bool untyped = !*param->type;
    const char *expected = "a value";
    if (param->pointer)
        expected = "a pointer";
    else if (param_is_complex(param))
        expected = "a complex number";
    else if (param->kind == PARAM_FLOAT || (param->lanes < 2 && scalar_is_real(param->scalar)))
        expected = "a float";
    else if (param->kind == PARAM_INTEGER)
        expected = untyped && param->size == 8 ? "an integer or pointer" : "an integer";
    else if (param->kind == PARAM_BYTES)
        expected = "a struct or vector";
    return fail(error, ERR_BAD_ARGUMENT, "expected %s of %u bytes%s%s%s, got %s", expected,
                param->size, untyped ? "" : " (", param->type, untyped ? "" : ")", got);
}

bool param_check_array(const Param *param, Scalar element, Error *error) {
    /* An integer of 64 bits may hold an address, as uintptr_t and CUdeviceptr do. */
    if (param->size != sizeof(uint64_t) || param->kind == PARAM_FLOAT || param->kind == PARAM_BYTES)
        return param_refuse(param, "a buffer", error);
    Scalar wanted = param->scalar;
    if (!param->pointer || !wanted.kind || !element.kind)
        return true;
    /* NumPy has no bfloat16, so its arrays hold those as 16-bit integers. */
    bool alike = element.kind == wanted.kind ||
                 (scalar_is_integer(element) && (scalar_is_integer(wanted) || wanted.kind == 'B'));
    if (alike && element.size == wanted.size)
        return true;
    const char *name = scalar_name(element);
    return fail(error, ERR_BAD_ARGUMENT, "'%s' points to %s, but the array holds %s", param->type,
                scalar_name(wanted), name ? name : "another type");
}

bool param_check_bytes(const Param *param, size_t size, Error *error) {
    if (size == param->size)
        return true;
    char got[32];
    snprintf(got, sizeof got, "%zu bytes", size);
    return param_refuse(param, got, error);
}

static bool number_refuse(const Param *param, const Number *number, Error *error) {
    static const char *const kinds[] = {"a bool", "an integer", "a float", "a complex number"};
    char got[48];
    snprintf(got, sizeof got, "%s of %u bytes", number->name ? number->name : kinds[number->kind],
             number->size);
    return param_refuse(param, number->size ? got : kinds[number->kind], error);
}

/*
 * The bits of a 16-bit float with `digits` bits of mantissa, rounded to nearest with ties to even.
 * A mantissa that rounds up carries into the exponent by itself. Overflow gives infinity.
 */
static uint16_t short_float_from(double value, int digits) {
    const int least = 2 - (1 << (14 - digits));
    const unsigned infinity = 0x7fffU >> digits << digits;
    unsigned sign = signbit(value) ? 0x8000 : 0;
    if (!isfinite(value))
        return (uint16_t)(sign | infinity | (isnan(value) ? 1U << (digits - 1) : 0));
    int exponent = fabs(value) < ldexp(1, least) ? least : ilogb(value);
    unsigned mantissa = (unsigned)nearbyint(ldexp(fabs(value), digits - exponent));
    return (uint16_t)(sign |
                      min_u64(((unsigned)(exponent - least) << digits) + mantissa, infinity));
}

static bool real_write(Scalar type, double value, void *out, Error *error) {
    bool overflows = false;
    if (type.size == sizeof(double)) {
        memcpy(out, &value, sizeof value);
    } else if (type.size == sizeof(float)) {
        float single = (float)value;
        memcpy(out, &single, sizeof single);
        overflows = isinf(single);
    } else {
        int digits = type.kind == 'B' ? 7 : 10;
        uint16_t bits = short_float_from(value, digits);
        memcpy(out, &bits, sizeof bits);
        overflows = bits == short_float_from(copysign(INFINITY, value), digits);
    }
    return !overflows || isinf(value) ||
           fail(error, ERR_BAD_ARGUMENT, "%g is out of range for %s", value, scalar_name(type));
}

/* Whatever is at most half of a type's least value would be rounded to zero. */
static bool vanishing_check(Scalar type, const Number *number, Error *error) {
    if (number->kind < NUMBER_REAL || type.size == sizeof(double))
        return true;
    double magnitude = fabs(number->real);
    if (number->kind == NUMBER_COMPLEX && fabs(number->imaginary) > magnitude)
        magnitude = fabs(number->imaginary);
    double lost = type.size == sizeof(float) ? 0x1p-150 : 0x1p-25;
    if (type.kind == 'B')
        lost = 0x1p-134;
    return !(magnitude > 0 && magnitude <= lost) ||
           fail(error, ERR_BAD_ARGUMENT, "%g is too small for %s, and would become 0", magnitude,
                scalar_name(type));
}

/* A type of kind 0 has no known sign, and takes the values of both. */
static bool integer_check(Scalar type, const Number *number, Error *error) {
    uint64_t most = type.kind == 'b' ? 1 : UINT64_MAX >> (64 - 8 * type.size);
    bool fits = number->negative ? (!type.kind || type.kind == 'i') && ~number->bits <= most >> 1
                                 : number->bits <= most >> (type.kind == 'i');
    if (fits)
        return true;
    char bits[16];
    snprintf(bits, sizeof bits, "%d bits", 8 * type.size);
    return fail(error, ERR_BAD_ARGUMENT, "%s%" PRIu64 " is out of range for %s",
                number->negative ? "-" : "", number->negative ? -number->bits : number->bits,
                type.kind ? scalar_name(type) : bits);
}

/* The real type in which `number` would be passed, or none if the parameter takes no such thing. */
static Scalar param_real_type(const Param *param, const Number *number) {
    const Scalar own = {'f', number->kind == NUMBER_COMPLEX ? number->size / 2 : number->size};
    const Scalar none = {0};
    if (param->pointer || (number->size && number->kind < NUMBER_REAL))
        return none;
    if (param->scalar.kind) {
        unsigned lanes = number->kind == NUMBER_COMPLEX ? 2 : 1;
        bool takes = param->scalar.kind == 'f' || (param->scalar.kind == 'B' && !number->size);
        return takes && lanes * param->scalar.size == param->size ? param->scalar : none;
    }
    if (param->kind == PARAM_FLOAT)
        return number->kind == NUMBER_COMPLEX ? none : (Scalar){'f', (uint8_t)param->size};
    if (*param->type || !number->size)
        return none;
    /* Without the C++ type, a half looks like a struct or a short, and a complex like a struct. */
    bool possible = param->kind == PARAM_UNKNOWN || own.size == 2 ||
                    (param->kind == PARAM_BYTES && number->kind == NUMBER_COMPLEX);
    return possible ? own : none;
}

bool param_convert(const Param *param, const Number *number, void *out, Error *error) {
    if (number->size && number->size != param->size)
        return number_refuse(param, number, error);
    Scalar real = param_real_type(param, number);
    if (real.kind && !number->may_vanish && !vanishing_check(real, number, error))
        return false;
    if (real.kind && scalar_name(real) && number->kind == NUMBER_COMPLEX)
        return real_write(real, number->real, out, error) &&
               real_write(real, number->imaginary, (char *)out + real.size, error);
    if (real.kind && scalar_name(real)) {
        double whole = number->negative ? (double)(int64_t)number->bits : (double)number->bits;
        return real_write(real, number->kind == NUMBER_REAL ? number->real : whole, out, error);
    }
    if (param->kind == PARAM_UNKNOWN && !number->size)
        return fail(error, ERR_BAD_ARGUMENT,
                    "the type of this %u-byte parameter is unknown, so the number needs one",
                    param->size);
    if (number->kind >= NUMBER_REAL || param->kind > PARAM_INTEGER ||
        param->size > sizeof number->bits || (param->pointer && number->kind == NUMBER_BOOL))
        return number_refuse(param, number, error);
    Scalar type = param->scalar;
    if (param->pointer || !type.kind)
        type = (Scalar){param->pointer ? 'u' : 0, (uint8_t)param->size};
    memcpy(out, &number->bits, param->size);
    return integer_check(type, number, error);
}

bool number_decode(Scalar type, Value value, Number *number, Error *error) {
    *number = (Number){type.kind == 'b' ? NUMBER_BOOL : NUMBER_INTEGER, type.size,
                       .name = scalar_name(type)};
    if (scalar_is_real(type)) {
        number->kind = NUMBER_REAL;
        return value_decode(value, FIELD_F64, &number->real, error);
    }
    if (type.kind == 'b' && value->type == MSGPACK_OBJECT_BOOLEAN) {
        number->bits = value->via.boolean;
        return true;
    }
    if (!value_decode(value, type.kind == 'i' ? FIELD_I64 : FIELD_U64, &number->bits, error))
        return false;
    number->negative = type.kind == 'i' && (int64_t)number->bits < 0;
    return integer_check(type, number, error);
}
