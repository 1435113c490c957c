/* The peaks that `kiln correlate` reports. */
#pragma once

#include "client/cli/cli.h"

/*
 * Prints them as a table, as CSV or as JSON, or saves them to `out`. `chi_squared` has a value for
 * each peak, or is NULL.
 */
void peaks_report(const kiln_peaks *all, const double *chi_squared, const char *out, bool csv);
