/* The fields that say which spectra are correlated with which. */
#pragma once

#include "daemon/worker/correlate/lists.h"

FIELDS(PairsFields, pairs_fields, PAIRS_FIELDS)

/* Rows of complex64, and the powers of two by which they stand for larger or smaller values. */
bool spectra_decode(Inputs *inputs, const char *field, Value map, Rows *rows, Numbers *exponents,
                    Error *error);
/* Leaves the window whole. */
bool pairs_decode(Inputs *inputs, const PairsFields *fields, Pairs *pairs, Error *error);
