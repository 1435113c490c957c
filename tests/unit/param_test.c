/* The rules by which the daemon and both clients accept a kernel's arguments. */
#include <math.h>

#include "proto/param.h"
#include "tests/unit/unit.h"

#define PARAM(fields) param_decode(test_value("{" fields "}"))
#define FLOAT PARAM("size: 4, kind: float, type: float, scalar: f32")
#define FLOAT2 PARAM("size: 8, kind: bytes, type: float2, scalar: f32, lanes: 2")
#define HALF PARAM("size: 2, kind: bytes, type: __half, scalar: f16")
#define BFLOAT PARAM("size: 2, kind: bytes, type: __nv_bfloat16, scalar: bf16")
#define INT PARAM("size: 4, kind: integer, type: int, scalar: i32")
#define UNSIGNED PARAM("size: 4, kind: integer, type: unsigned, scalar: u32")
#define POINTER(scalar) PARAM("size: 8, kind: integer, pointer: true, type: 'T*', scalar: " scalar)

static Number whole(int64_t value, uint8_t size) {
    return (Number){NUMBER_INTEGER, size, value < 0, (uint64_t)value};
}

static Number real(double value, uint8_t size) {
    return (Number){NUMBER_REAL, size, .real = value};
}

static Number pair(double re, double im, uint8_t size) {
    return (Number){NUMBER_COMPLEX, size, .real = re, .imaginary = im};
}

static uint64_t converted(Param param, Number number) {
    Error error = {0};
    uint64_t bits = 0;
    check_ok(param_convert(&param, &number, &bits, &error), &error);
    return bits;
}

static void refused(Param param, Number number, const char *reason) {
    Error error = {0};
    char out[16];
    check_error(param_convert(&param, &number, out, &error), &error, ERR_BAD_ARGUMENT, reason);
}

TEST(a_plain_number_takes_its_parameters_type) {
    check_int(converted(FLOAT, whole(-2, 0)), ==, 0xc0000000);
    check_int(converted(HALF, real(1.5, 0)), ==, 0x3e00);
    check_int(converted(BFLOAT, real(1.5, 0)), ==, 0x3fc0);
    check_int(converted(FLOAT2, pair(1, 2, 0)), ==, 0x400000003f800000);
    check_int(converted(INT, whole(-1, 0)), ==, 0xffffffff);
    check_int(converted(POINTER("f32"), whole(256, 0)), ==, 256);
    refused(INT, real(2, 0), "expected an integer of 4 bytes (int), got a float");
    refused(FLOAT, pair(1, 0, 0), "got a complex number");
    refused(PARAM("size: 4"), whole(1, 0), "unknown");
}

TEST(no_number_is_read_as_another_kind) {
    refused(FLOAT2, real(3, 8), "expected a complex number of 8 bytes (float2), got a float");
    refused(FLOAT2, whole(3, 8), "got an integer");
    refused(FLOAT2, pair(1, 2, 16), "got a complex number of 16 bytes");
    refused(PARAM("size: 8, kind: float"), pair(1, 2, 8), "expected a float");
    refused(PARAM("size: 8, kind: bytes"), real(3, 8), "a struct or vector");
    refused(PARAM("size: 8, kind: bytes, type: int2, scalar: i32, lanes: 2"), pair(1, 2, 8),
            "int2");
    refused(PARAM("size: 4, kind: bytes, type: Pair"), whole(3, 4), "Pair");
    refused(PARAM("size: 2, kind: integer, type: short, scalar: i16"), real(1, 2), "an integer");
    refused(HALF, whole(1, 2), "expected a float");
    refused(BFLOAT, real(1, 2), "__nv_bfloat16");
    refused(FLOAT, whole(1, 4), "expected a float");
    refused(POINTER("f64"), real(1, 8), "expected a pointer");
}

TEST(a_value_must_fit_its_parameter) {
    check_int(converted(UNSIGNED, whole(7, 4)), ==, 7);
    check_int(converted(PARAM("size: 1, kind: integer"), whole(255, 0)), ==, 255);
    check_int(converted(PARAM("size: 1, kind: integer"), whole(-128, 0)), ==, 128);
    check_int(converted(HALF, real(65519, 0)), ==, 0x7bff);
    check_int(converted(HALF, real(-INFINITY, 0)), ==, 0xfc00);
    refused(PARAM("size: 1, kind: integer"), whole(-129, 0), "-129 is out of range for 8 bits");
    refused(PARAM("size: 1, kind: integer, type: bool, scalar: bool"), whole(2, 1), "out of range");
    refused(UNSIGNED, whole(-1, 4), "-1 is out of range for u32");
    refused(INT, whole(1LL << 31, 0), "2147483648 is out of range for i32");
    refused(HALF, real(65520, 0), "out of range for f16");
    refused(HALF, real(1e300, 0), "out of range for f16");
    check_int(converted(HALF, real(3e-8, 0)), ==, 1);
    check_int(converted(FLOAT2, pair(1e-60, 2, 0)), ==, 0x4000000000000000);
    refused(HALF, real(1e-8, 0), "too small for f16");
    refused(FLOAT, real(-1e-50, 0), "too small for f32");
    refused(BFLOAT, real(3.4e38, 0), "out of range for bf16");
    refused(FLOAT2, pair(0, 1e39, 0), "out of range for f32");
}

TEST(a_bfloat16_is_the_nearest_to_its_value) {
    for (int round = 0; round < 2000; round++) {
        uint32_t bits = 0x10000 + (uint32_t)random_below(0x7f000000);
        float value;
        memcpy(&value, &bits, sizeof value);
        check_int(converted(BFLOAT, real(value, 0)), ==, (bits + 0x7fff + (bits >> 16 & 1)) >> 16);
    }
}

static bool takes(Param param, const char *element) {
    return param_check_array(&param, scalar_parse(str_from(element)), &(Error){0});
}

TEST(a_pointer_takes_arrays_of_its_own_scalar) {
    assert_true(takes(POINTER("f32"), "f32") && takes(POINTER("f32, lanes: 4"), "f32"));
    assert_true(takes(POINTER("u32"), "i32") && takes(POINTER("bf16"), "u16"));
    assert_true(takes(POINTER("nil"), "f64") && takes(POINTER("f32"), "untyped"));
    assert_true(takes(PARAM("size: 8, kind: integer, type: size_t, scalar: u64"), "f32"));
    assert_false(takes(POINTER("f32"), "f64") || takes(POINTER("f32"), "i32"));
    assert_false(takes(POINTER("i32"), "i64") || takes(POINTER("f32, lanes: 2"), "f64"));
    assert_false(takes(POINTER("bf16"), "f16") || takes(POINTER("bool"), "u8"));
    assert_false(takes(FLOAT2, "f32") || takes(INT, "i32") ||
                 takes(PARAM("size: 8, kind: float"), "f64"));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_plain_number_takes_its_parameters_type),
        cmocka_unit_test(no_number_is_read_as_another_kind),
        cmocka_unit_test(a_value_must_fit_its_parameter),
        cmocka_unit_test(a_bfloat16_is_the_nearest_to_its_value),
        cmocka_unit_test(a_pointer_takes_arrays_of_its_own_scalar),
    };
    return test_main(tests, NULL, NULL);
}
