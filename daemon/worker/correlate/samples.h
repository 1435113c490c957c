/* Rows whose `type` the request names. */
#pragma once

#include "daemon/correlate/operations/overlap.h"
#include "daemon/worker/correlate/inputs.h"

/*
 * `rows->format` holds the default. An absent `count` is one row, and clears `*counted`, which may
 * be NULL.
 */
bool samples_decode(Inputs *inputs, const char *field, Value map, SampleRows *rows, bool *counted,
                    Error *error);
