/* test.h for programs that use libkiln, which they link themselves. */
#pragma once

#include <kiln.h>

#include "tests/support/test.h"

/* A connection, from designated kiln_options, to the newest daemon. Closed as test_defer says. */
#define test_connect(...) test_connect_with(&(kiln_options){sizeof(kiln_options), __VA_ARGS__})
kiln *test_connect_with(const kiln_options *options);
/* Closes one early. */
void test_disconnect(kiln *k);

/* For kiln_set_interrupt: gives up every wait. */
bool interrupt_always(void *context);

/* The call succeeds; or it fails with `code` and a message that contains each of the words. */
#define kiln_ok(k, call) kiln_check_at(__FILE__, __LINE__, #call, k, call, KILN_OK, NULL)
#define kiln_fails(k, call, code, ...) \
    kiln_check_at(__FILE__, __LINE__, #call, k, call, code, WORDS(__VA_ARGS__))

/* For kiln_launch: an array of arguments, and its length. */
#define ARGS(...) (const kiln_arg[]){__VA_ARGS__}, COUNT_OF(((const kiln_arg[]){__VA_ARGS__}))

/* Each must succeed. */
kiln_module test_compile(kiln *k, const char *source);
const kiln_kernel *test_kernel(kiln *k, kiln_module module, const char *name);
kiln_buffer test_alloc(kiln *k, uint64_t size);
kiln_buffer test_upload(kiln *k, const void *data, size_t size);
/* A buffer's first bytes, in test_memory. */
void *test_download(kiln *k, kiln_buffer buffer, size_t size);
/* kiln_call with fields as for pack_format. The result lasts until the next call on any connection.
 */
Value test_call(kiln *k, const char *method, const char *fields, ...) PRINTF_LIKE(3, 4);

void kiln_check_at(const char *file, int line, const char *call, const kiln *k, kiln_code got,
                   kiln_code expected, const char *const *words);
