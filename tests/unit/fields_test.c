#include <math.h>

#include "proto/requests.h"
#include "tests/unit/unit.h"

// clang-format off
#define SAMPLE_FIELDS(F) \
    F(count, U32, REQUIRED) F(flag, BOOL, OPTIONAL) F(size, U64, OPTIONAL) F(shift, I64, OPTIONAL) \
    F(scale, F64, OPTIONAL) F(handle, HANDLE, OPTIONAL) F(name, STR, OPTIONAL) \
    F(data, BIN, OPTIONAL) F(list, ARRAY, OPTIONAL) F(map, MAP, OPTIONAL) F(any, ANY, OPTIONAL)
// clang-format on
FIELDS(Sample, sample, SAMPLE_FIELDS)

TEST(every_type_decodes) {
    Sample sample;
    Error error = {0};
    Value map = test_value("{count: 0xffffffff, flag: true, size: 0xffffffffffffffff, shift: -7,"
                           " scale: -3, handle: 9, name: %p, data: text, list: [1, 2], map: {a: 1},"
                           " any: 2.5}",
                           BIN("bin", 3));
    check_ok(sample_decode(map, &sample, &error), &error);
    assert_true(sample.count == UINT32_MAX && sample.flag && sample.size == UINT64_MAX);
    assert_true(sample.shift == -7 && sample.scale == -3.0 && sample.handle == 9);
    assert_true(str_is(sample.name, "bin") && str_is(sample.data, "text"));
    assert_true(sample.list.size == 2 && map_u64(sample.map, "a") == 1);
    assert_true(sample.has.any && sample.any->via.f64 == 2.5);
}

TEST(absent_and_nil_fields_are_zero) {
    Sample sample;
    Error error = {0};
    memset(&sample, 0xff, sizeof sample);
    check_ok(sample_decode(test_value("{count: 0, size: nil}"), &sample, &error), &error);
    assert_true(sample.has.count && !sample.has.size && !sample.has.name);
    assert_true(!sample.size && !sample.name.size && !sample.map);
}

TEST(what_javascript_and_lua_send_decodes) {
    Sample sample;
    Error error = {0};
    Value map = test_value("{count: 7.0, size: %f, shift: %f, handle: %f, list: {}, map: []}",
                           0x1p63, -0x1p40, 0x1p52 + 1);
    check_ok(sample_decode(map, &sample, &error), &error);
    assert_true(sample.count == 7 && sample.size == 1ULL << 63 && sample.shift == -(1LL << 40));
    assert_true(sample.handle == (1ULL << 52) + 1 && map_u64(map, "handle") == sample.handle);
    assert_true(sample.has.list && !sample.list.size && sample.map->type == MSGPACK_OBJECT_MAP);
    Value undefined = test_parse((Str)LITERAL("\x82\xa5"
                                              "count\x01\xa4size\xd4\0\0"));
    check_ok(sample_decode(undefined, &sample, &error), &error);
    assert_false(sample.has.size);
}

static void refused(Value map, ErrorCode code, const char *field, const char *reason) {
    Sample sample;
    Error error = {0};
    check_error(sample_decode(map, &sample, &error), &error, code, field, reason);
}

TEST(mistakes_are_refused_by_name) {
    const ErrorCode bad = ERR_BAD_ARGUMENT;
    refused(test_value("{}"), bad, "'count'", "missing");
    refused(test_value("{count: nil}"), bad, "'count'", "missing");
    refused(test_value("{count: 1, cuont: 1}"), bad, "'cuont'", "count, flag");
    refused(test_value("{count: nil, count: 1}"), bad, "'count'", "twice");
    refused(test_value("{count: 0x100000000}"), bad, "'count'", "at most 4294967295");
    refused(test_value("{count: -1}"), bad, "'count'", "got -1");
    refused(test_value("{count: 1.5}"), bad, "'count'", "expected an integer, got the float 1.5");
    refused(test_value("{count: %f}", 0x1p32), bad, "'count'", "at most 4294967295");
    refused(test_value("{size: %f}", 0x1p64), bad, "'size'", "the float 1.8");
    refused(test_value("{size: %f}", (double)NAN), bad, "'size'", "the float nan");
    refused(test_value("{size: -1.0}"), bad, "'size'", "got -1");
    refused(test_value("{flag: 1}"), bad, "'flag'", "a boolean");
    refused(test_value("{shift: 0x8000000000000000}"), bad, "'shift'", "at most");
    refused(test_value("{scale: big}"), bad, "'scale'", "a number");
    refused(test_value("{handle: -1}"), ERR_BAD_HANDLE, "'handle'", "-1");
    refused(test_value("{name: %p}", BIN("a\0b", 3)), bad, "'name'", "NUL");
    refused(test_value("{data: [1]}"), bad, "'data'", "got an array");
    refused(test_value("{list: {a: 1}}"), bad, "'list'", "got a map");
    refused(test_value("{map: [1]}"), bad, "'map'", "expected a map");
    refused(test_value("[1]"), bad, "a map", "an array");
    refused(test_parse((Str)LITERAL("\x81\x01\x01")), bad, "a field name", "an integer");
}

TEST(a_long_unknown_name_leaves_room_for_the_advice) {
    char *name = memset(test_memory(5000), 'x', 4999);
    refused(test_value("{%s: 1}", name), ERR_BAD_ARGUMENT, "xxxx", "map, any");
}

TEST(a_choice_lists_the_choices) {
    static const char *const kinds[] = {"device", "host"};
    unsigned index = 0;
    Error error = {0};
    check_ok(value_choose(str_from("host"), "kind", kinds, 2, &index, &error), &error);
    check_int(index, ==, 1);
    check_error(value_choose(str_from("hos"), "kind", kinds, 2, &index, &error), &error,
                ERR_BAD_ARGUMENT, "kind 'hos'", "device, host");
}

TEST(look_ups_forgive_what_is_absent_or_mistyped) {
    Value map = test_value("{n: 4, minus: -4, text: t, yes: true, list: [1], none: nil}");
    assert_true(map_u64(map, "n") == 4 && map_f64(map, "minus") == -4.0 && map_bool(map, "yes"));
    assert_true(str_is(map_str(map, "text"), "t") && map_array(map, "list").size == 1);
    assert_true(!map_u64(map, "minus") && !map_bool(map, "n") && !map_str(map, "n").size);
    assert_true(!map_array(map, "text").size && !map_get(map, "none") && !map_get(map, "other"));
    assert_true(!map_get(NULL, "n") && !map_get(map_get(map, "list"), "n"));
}

TEST(methods_are_found_by_name) {
    Method parsed;
    Error error = {0};
    for (Method method = 0; method < METHOD_COUNT; method++) {
        Request request;
        check_ok(method_parse(str_from(method_name(method)), &parsed, &error), &error);
        check_int(parsed, ==, method);
        check_error(request_decode(method, test_value("{typo: 1}"), &request, &error), &error,
                    ERR_BAD_ARGUMENT, "'typo'");
    }
    check_error(method_parse(str_from("launc"), &parsed, &error), &error, ERR_UNKNOWN_METHOD,
                "'launc'");
    check_error(method_parse(str_from("hello"), &parsed, &error), &error, ERR_PROTOCOL, "once");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_type_decodes),
        cmocka_unit_test(absent_and_nil_fields_are_zero),
        cmocka_unit_test(what_javascript_and_lua_send_decodes),
        cmocka_unit_test(mistakes_are_refused_by_name),
        cmocka_unit_test(a_long_unknown_name_leaves_room_for_the_advice),
        cmocka_unit_test(a_choice_lists_the_choices),
        cmocka_unit_test(look_ups_forgive_what_is_absent_or_mistyped),
        cmocka_unit_test(methods_are_found_by_name),
    };
    return test_main(tests, NULL, NULL);
}
