/* What the tests of proto/ share. */
#pragma once

#include "tests/support/test.h"

/* Initialises a Str from a string literal that may hold NUL bytes. */
#define LITERAL(text) \
    { text, sizeof(text) - 1 }

/* Each lasts until the test ends. */
Pack *test_pack(void);
Value test_parse(Str bytes);
/* A value written as for pack_format. */
Value test_value(const char *format, ...) PRINTF_LIKE(1, 2);
