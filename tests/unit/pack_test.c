#include "tests/unit/unit.h"

static void check_packed(const Pack *pack, Str expected) {
    assert_false(pack->failed);
    check_int(pack->size, ==, expected.size);
    check_bytes(pack->data, expected.data, expected.size);
}

TEST(values_match_the_specification) {
    Pack *pack = test_pack();
    pack_array(pack, NULL);
    pack_nil(pack, NULL);
    pack_bool(pack, NULL, true);
    pack_u64(pack, NULL, 256);
    pack_i64(pack, NULL, -33);
    pack_f64(pack, NULL, 1.0);
    pack_encoded(pack, NULL, (Str)LITERAL("\x91\x05"));
    pack_map(pack, NULL);
    pack_bin(pack, "k", "\xff", 1);
    pack_key(pack, (Str){"xy", 1});
    pack_text(pack, NULL, "v");
    pack_finish(pack);
    check_packed(pack, (Str)LITERAL("\x97\xc0\xc3\xcd\x01\x00\xd0\xdf\xcb\x3f\xf0\0\0\0\0\0\0"
                                    "\x91\x05\x82\xa1k\xc4\x01\xff\xa1x\xa1v"));
}

TEST(containers_grow_their_headers) {
    static const uint32_t counts[] = {0, 15, 16, 65535, 65536};
    for (size_t i = 0; i < COUNT_OF(counts); i++) {
        Pack *pack = test_pack();
        pack_map(pack, NULL);
        pack_array(pack, "array");
        for (uint32_t n = 0; n < counts[i]; n++)
            pack_u64(pack, NULL, n);
        pack_end(pack);
        pack_map(pack, "map");
        for (uint32_t n = 0; n < counts[i]; n++)
            pack_u64(pack, "k", n);
        pack_end(pack);
        pack_text(pack, "after", "end");
        pack_finish(pack);

        Value root = test_parse(pack_bytes(pack));
        msgpack_object_array array = map_array(root, "array");
        check_int(array.size, ==, counts[i]);
        for (uint32_t n = 0; n < array.size; n++)
            check_int(array.ptr[n].via.u64, ==, n);
        check_int(value_count(root, "map"), ==, counts[i]);
        assert_true(str_is(map_str(root, "after"), "end"));
    }
}

TEST(strings_become_valid_utf8) {
    static const char *const cases[][2] = {
        {"\xc3\xa9 \xe2\x82\xac \xf0\x9f\x94\xa5", "\xc3\xa9 \xe2\x82\xac \xf0\x9f\x94\xa5"},
        {"x\x80y", "x?y"},            /* a stray continuation */
        {"x\xe2\x82", "x??"},         /* cut short */
        {"\xc0\xaf", "??"},           /* overlong */
        {"\xe0\x9f\xbf", "???"},      /* overlong */
        {"\xed\xa0\x80", "???"},      /* a surrogate */
        {"\xf4\x90\x80\x80", "????"}, /* past U+10FFFF */
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        Value map = test_value("{%s: %s}", cases[i][0], cases[i][0]);
        check(str_is(map_str(map, cases[i][1]), cases[i][1]), "case %zu gave %s", i,
              value_show(map));
    }
}

TEST(too_deep_a_value_fails_until_reset) {
    Pack *pack = test_pack();
    for (unsigned depth = 0; depth <= PACK_DEPTH_MAX; depth++) {
        assert_false(pack->failed);
        pack_array(pack, NULL);
    }
    assert_null(pack_bin_space(pack, NULL, 1));
    pack_finish(pack);
    assert_true(pack->failed);
    pack_reset(pack);
    pack_u64(pack, NULL, 5);
    check_packed(pack, (Str)LITERAL("\x05"));
}

TEST(a_large_bin_survives_its_container_growing) {
    size_t size = MIB + random_below(1000);
    const char *data = test_random_memory(size);
    Value root =
        test_value("[%p, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15]", BIN(data, size));
    Value bin = value_at(root, "0");
    check_int(bin->via.bin.size, ==, size);
    check_bytes(bin->via.bin.ptr, data, size);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(values_match_the_specification),
        cmocka_unit_test(containers_grow_their_headers),
        cmocka_unit_test(strings_become_valid_utf8),
        cmocka_unit_test(too_deep_a_value_fails_until_reset),
        cmocka_unit_test(a_large_bin_survives_its_container_growing),
    };
    return test_main(tests, NULL, NULL);
}
