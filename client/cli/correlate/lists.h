/*
 * The options of `kiln correlate` that hold a value for each row: numbers parted by commas, or a
 * .npy file. They come flat, or broadcast as in NumPy.
 */
#pragma once

#include "client/cli/npy.h"

/* What an option has a value for. `text` is NULL if it was not given, and the list is then empty.
 */
typedef struct {
    const char *text, *option;
    const char *owners; /* such as "templates" */
    uint64_t rows, columns;
} ListSpec;

/* The lists' values last until lists_free. A count of UINT64_MAX rows takes any flat list. */
kiln_numbers numbers_parse(ListSpec spec);
kiln_indices indices_parse(ListSpec spec);
kiln_integers integers_parse(ListSpec spec);
void lists_free(void);
