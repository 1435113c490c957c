/*
 * What every cmocka program here includes, in place of cmocka.h:
 *
 *     static int setup(void **state) {
 *         *state = test_daemon(.flags = WORDS("--spares", "2"));
 *         return 0;
 *     }
 *     int main(void) {
 *         const struct CMUnitTest tests[] = {cmocka_unit_test(test_something)};
 *         return test_main(tests, setup, NULL);
 *     }
 *
 * $KILN_TEST_FILTER runs only the tests whose names contain one of its comma-separated words.
 */
#pragma once

#include <setjmp.h>
#include <stdio.h>

#include "tests/support/daemon.h"
#include "tests/support/random.h"

#undef fail /* the name is cmocka's here; use error_set */
#include <cmocka.h>

/* Declares a test that may ignore its `state`. */
#define TEST(name) static void name(void **state __attribute__((unused)))

/*
 * Runs the tests, each with its own random stream and a time limit, and prints the daemons' logs
 * after a failure. Returns the exit status: 1 if a test failed, else 77 if any was skipped.
 */
#define test_main(tests, setup, teardown) test_run(tests, COUNT_OF(tests), setup, teardown)
int test_run(const struct CMUnitTest *tests, size_t count, CMFixtureFunction setup,
             CMFixtureFunction teardown);
/* Gives the running test this long from now, in place of two minutes. */
void test_time_limit(unsigned seconds);

__attribute__((noreturn)) void test_skip(const char *reason);
void skip_without_gpu(void);
void skip_without_root(void);
/* On one core, no worker polls. */
void skip_without_polling(void);

/* Runs when the test ends, pass or fail, latest first; from a group's setup, when the group does.
 */
void test_defer(void (*cleanup)(void *), void *argument);
/* Zeroed or random memory that is freed in the same way. */
void *test_memory(size_t size);
void *test_random_memory(size_t size);

/*
 * A running daemon, from designated DaemonOptions. It is stopped, and must exit cleanly, as
 * test_defer says. Until then $KILN_SOCKET names the newest one.
 */
#define test_daemon(...) test_daemon_start(&(DaemonOptions){__VA_ARGS__}, true)
/* The same without waiting for it to answer, for a daemon that is meant not to start. */
#define test_daemon_unready(...) test_daemon_start(&(DaemonOptions){__VA_ARGS__}, false)
Daemon *test_daemon_start(const DaemonOptions *options, bool wait);
/* Stops one early. */
void test_daemon_stop(Daemon *daemon);

/* A raw client, closed as test_defer says: one that has said hello, and one that has not. */
Raw *test_raw(const Daemon *daemon);
Raw *test_raw_silent(const Daemon *daemon);
/* One that has asked for a worker of its own. */
Raw *test_raw_isolated(const Daemon *daemon);

/* Fails the test. In a forked child it exits with 1 instead, so the checks below work there too. */
#define test_fail(...) test_fail_at(__FILE__, __LINE__, __VA_ARGS__)
__attribute__((noreturn)) void test_fail_at(const char *file, int line, const char *format, ...)
    PRINTF_LIKE(3, 4);
#define check(condition, ...) ((condition) ? (void)0 : test_fail(__VA_ARGS__))

/* Integers, printed in decimal when the comparison fails: check_int(used, <=, 4 * MIB). */
#define check_int(left, operator, right)                                                     \
    do {                                                                                     \
        long long left_ = (long long)(left);                                                 \
        long long right_ = (long long)(right);                                               \
        check(left_ operator right_, "expected %s %s %s, but they are %lld and %lld", #left, \
              #operator, #right, left_, right_);                                             \
    } while (0)
/* Names the first byte that differs, where cmocka would print them all. */
#define check_bytes(got, expected, size) check_bytes_at(__FILE__, __LINE__, got, expected, size)
/* The text contains each of the words. */
#define check_text(text, ...) check_text_at(__FILE__, __LINE__, text, WORDS(__VA_ARGS__))
/* Polls for up to 20 s. */
#define wait_until(condition) \
    check(eventually(20000, condition), "this never came true: %s", #condition)

/* A call that returns bool or a pointer and fills `error` succeeds, or fails with these words. */
#define check_ok(call, error) check_error_at(__FILE__, __LINE__, #call, call, error, ERR_NONE, NULL)
#define check_error(call, error, code, ...) \
    check_error_at(__FILE__, __LINE__, #call, call, error, code, WORDS(__VA_ARGS__))

/* raw_call, which must succeed; gives the result. */
#define raw_ok(raw, ...) raw_result_at(__FILE__, __LINE__, raw, raw_call(raw, __VA_ARGS__))
/* The next reply, which must be a success. */
#define raw_receive_ok(raw) raw_result_at(__FILE__, __LINE__, raw, raw_receive(raw))
/* raw_call, which must fail with `code` and a message that contains `text`. */
#define raw_refused(raw, code, text, ...) \
    check_error(raw_call(raw, __VA_ARGS__), &(raw)->error, code, text)

void check_bytes_at(const char *file, int line, const void *got, const void *expected, size_t size);
void check_text_at(const char *file, int line, const char *text, const char *const *words);
void check_error_at(const char *file, int line, const char *call, bool succeeded,
                    const Error *error, ErrorCode code, const char *const *words);
Value raw_result_at(const char *file, int line, const Raw *raw, Value result);
