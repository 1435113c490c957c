/* The operations on spectra that surround `correlate`. */
#pragma once

#include "daemon/correlate/correlate.h"
#include "daemon/correlate/kernels/spectra.h"

/* Waits for a check of the knots, and then queues the templates. */
bool knots_run(KnotsParams params, Stream *stream, Error *error);

/* Queues the results of all templates. It sets the fields that describe a launch. */
bool norms_run(NormsParams params, Stream *stream, Error *error);

/* Computes the sums of `count` peaks, and fails if those of one are not numbers that float32 holds.
 */
bool band_sums_run(SumsParams params, uint64_t count, bool skip_nonfinite, Stream *stream,
                   Error *error);

/*
 * As correlate_rows for all rows, but a template has one row: the root of the sum of |z|² over the
 * segments. The window must be the same for all of them.
 */
bool power_stack_run(const Correlation *correlation, Peaks *peaks, Stream *stream, Error *error);
