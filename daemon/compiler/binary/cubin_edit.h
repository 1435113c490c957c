/* Changes to a cubin that nvJitLink has just made. */
#pragma once

#include "daemon/compiler/binary/cubin.h"

/* Makes every reference to the variable `name` one to `address`. A name not in use is no error. */
bool cubin_bind(Cubin *cubin, Str name, uint64_t address, Error *error);
/*
 * Gives "$N" endings to static variables whose name an earlier one has, since the driver finds
 * variables by name alone and each must be reset between clients. The cubin may move.
 */
bool cubin_number_twins(Cubin *cubin, Error *error);
