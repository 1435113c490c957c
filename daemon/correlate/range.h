/* The range of values that the float32 kernels can be trusted with, and what lies outside it. */
#pragma once

#include "daemon/correlate/correlate.h"

/* Whether the float32 kernels may be tried at all. */
bool range_allows_fast(const Correlation *correlation);
/* Sets the sink's gain, level and bounds for the float32 kernels. */
void range_bounds_set(const Correlation *correlation, Sink *sink);
/*
 * Below this magnitude, before the gain, the float32 kernels may be wrong: digits are lost, or
 * products that underflowed matter once they are scaled.
 */
double range_least(const Correlation *correlation);

/* Queues the kernel that fills the gauges of the slice, which must be zero. */
bool range_gauge(PairsParams params, Stream *stream, Error *error);
/* Queues the kernel that turns the gauges into the verdict in the totals. */
bool range_judge(PairsParams params, bool wide, Stream *stream, Error *error);
/* Fails with a message that names the row or pair, if the verdict has a fault. */
bool range_check(const Correlation *correlation, const Sink *sink, const Totals *totals,
                 Error *error);
