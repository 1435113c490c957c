#include "proto/frame.h"
#include "tests/unit/unit.h"

static FrameStatus scan(Str bytes, size_t size_max, Error *error) {
    return frame_scan(&(FrameScanner){0}, bytes, size_max, error);
}

/* One value of every msgpack format, written out from the specification. */
static const Str every_format[] = {
    LITERAL("\x00"),
    LITERAL("\x7f"),
    LITERAL("\xe0"),
    LITERAL("\x80"),
    LITERAL("\x81\x01\x02"),
    LITERAL("\x90"),
    LITERAL("\x92\x91\x90\x01"),
    LITERAL("\xa0"),
    LITERAL("\xa3xyz"),
    LITERAL("\xc0"),
    LITERAL("\xc2"),
    LITERAL("\xc3"),
    LITERAL("\xc4\x01\xc1"),
    LITERAL("\xc5\x00\x02xy"),
    LITERAL("\xc6\x00\x00\x00\x02xy"),
    LITERAL("\xc7\x01tx"),
    LITERAL("\xc8\x00\x01tx"),
    LITERAL("\xc9\x00\x00\x00\x01tx"),
    LITERAL("\xcawxyz"),
    LITERAL("\xcbstuvwxyz"),
    LITERAL("\xccx"),
    LITERAL("\xcdxy"),
    LITERAL("\xcewxyz"),
    LITERAL("\xcfstuvwxyz"),
    LITERAL("\xd0x"),
    LITERAL("\xd1xy"),
    LITERAL("\xd2wxyz"),
    LITERAL("\xd3stuvwxyz"),
    LITERAL("\xd4tx"),
    LITERAL("\xd5txy"),
    LITERAL("\xd6twxyz"),
    LITERAL("\xd7tstuvwxyz"),
    LITERAL("\xd8tstuvwxyzstuvwxyz"),
    LITERAL("\xd9\x01x"),
    LITERAL("\xda\x00\x01x"),
    LITERAL("\xdb\x00\x00\x00\x01x"),
    LITERAL("\xdc\x00\x02\x01\x02"),
    LITERAL("\xdd\x00\x00\x00\x01\x01"),
    LITERAL("\xde\x00\x01\x01\x02"),
    LITERAL("\xdf\x00\x00\x00\x01\x01\x02"),
};

TEST(every_format_completes_at_its_last_byte) {
    for (size_t i = 0; i < COUNT_OF(every_format); i++) {
        Str value = every_format[i];
        FrameScanner scanner = {0};
        Error error = {0};
        for (size_t arrived = 0; arrived <= value.size; arrived++)
            check(frame_scan(&scanner, (Str){value.data, arrived}, 100, &error) ==
                      (arrived == value.size ? FRAME_COMPLETE : FRAME_PARTIAL),
                  "format 0x%02x after %zu bytes", (uint8_t)value.data[0], arrived);
        check_int(scanner.size, ==, value.size);
    }
}

TEST(bytes_after_the_frame_are_left_alone) {
    FrameScanner scanner = {0};
    Error error = {0};
    check_int(frame_scan(&scanner, (Str)LITERAL("\x92\x01\x02\xc1\xc1"), 3, &error), ==,
              FRAME_COMPLETE);
    check_int(scanner.size, ==, 3);
}

TEST(the_unused_format_is_refused) {
    Error error = {0};
    check_error(scan((Str)LITERAL("\x92\x01\xc1"), 100, &error) != FRAME_REFUSED, &error,
                ERR_PROTOCOL, "0xc1", "offset 2");
}

TEST(a_header_alone_shows_that_a_limit_is_passed) {
    static const Str headers[] = {
        LITERAL("\xdd\x10\x00\x00\x00"), LITERAL("\xdf\x00\x08\x00\x01"),
        LITERAL("\xdf\xff\xff\xff\xff"), LITERAL("\xc6\x04\x10\x00\x00"),
        LITERAL("\xc9\xff\xff\xff\xff"), LITERAL("\xdd\x00\x10\x00\x00\x91"),
    };
    for (size_t i = 0; i < COUNT_OF(headers); i++) {
        Error error = {0};
        check_error(scan(headers[i], FRAME_SIZE_MAX, &error) != FRAME_REFUSED, &error, ERR_LIMIT,
                    "the message");
    }
}

TEST(the_limits_are_exact) {
    Error error = {0};
    char nested[FRAME_DEPTH_MAX + 2] = {0};
    memset(nested, 0x91, FRAME_DEPTH_MAX + 1);
    check_int(scan((Str){nested + 1, sizeof nested - 1}, 100, &error), ==, FRAME_COMPLETE);
    check_error(scan((Str){nested, sizeof nested}, 100, &error) != FRAME_REFUSED, &error, ERR_LIMIT,
                "deeper");

    check_int(scan((Str)LITERAL("\xa3xyz"), 4, &error), ==, FRAME_COMPLETE);
    check_int(scan((Str)LITERAL("\xa3xyz"), 3, &error), ==, FRAME_REFUSED);

    size_t size = 5 + FRAME_ELEMENTS_MAX;
    char *array = test_memory(size);
    memcpy(array, "\xdd\x00\x10\x00", 5);
    check_int(scan((Str){array, size}, size, &error), ==, FRAME_COMPLETE);
    array[4] = 1;
    check_error(scan((Str){array, size}, FRAME_SIZE_MAX, &error) != FRAME_REFUSED, &error,
                ERR_LIMIT, "elements");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_format_completes_at_its_last_byte),
        cmocka_unit_test(bytes_after_the_frame_are_left_alone),
        cmocka_unit_test(the_unused_format_is_refused),
        cmocka_unit_test(a_header_alone_shows_that_a_limit_is_passed),
        cmocka_unit_test(the_limits_are_exact),
    };
    return test_main(tests, NULL, NULL);
}
