/* The records of a search, gathered over its batches. */
#pragma once

#include "client/cli/cli.h"

/* Adds a batch, whose indices count from the given rows, and keeps the `most` loudest of all. */
void peaks_add(kiln_peaks *all, const kiln_peaks *batch, uint32_t first_template,
               uint32_t first_segment, size_t most);
/* Writes them to the .npy file `out`, or without one as a table, CSV or JSON, with warnings. */
void peaks_report(kiln_peaks *all, const char *out, bool csv);
