#include "tests/support/test.h"

void check_bytes_at(const char *file, int line, const void *got, const void *expected,
                    size_t size) {
    if (!size || memcmp(got, expected, size) == 0)
        return;
    const uint8_t *left = got;
    const uint8_t *right = expected;
    size_t first = 0;
    size_t count = 0;
    for (size_t at = 0; at < size; at++)
        if (left[at] != right[at] && !count++)
            first = at;
    test_fail_at(file, line, "%zu of %zu bytes differ, first at %zu: 0x%02x, expected 0x%02x",
                 count, size, first, left[first], right[first]);
}

void check_text_at(const char *file, int line, const char *text, const char *const *words) {
    for (; words && *words; words++)
        if (!text || !strstr(text, *words))
            test_fail_at(file, line, "expected \"%s\" in: %s", *words, text ? text : "(no text)");
}

void check_error_at(const char *file, int line, const char *call, bool succeeded,
                    const Error *error, ErrorCode code, const char *const *words) {
    if (succeeded && code)
        test_fail_at(file, line, "%s\nexpected %s, but it succeeded", call, error_code_name(code));
    if (succeeded)
        return;
    if (!code || error->code != code)
        test_fail_at(file, line, "%s\nexpected %s, got %s: %s\n%s", call, error_code_name(code),
                     error_code_name(error->code), error->message, error->log ? error->log : "");
    check_text_at(file, line, error->message, words);
}

Value raw_result_at(const char *file, int line, const Raw *raw, Value result) {
    check_error_at(file, line, "the request", result, &raw->error, ERR_NONE, NULL);
    return result;
}
