/* Builds the rows of a correlation in the time domain in scratch memory, and then reduces them. */
#pragma once

#include "daemon/correlate/operations/lineup.h"

/*
 * The block length of the fused stack, or 0 where it does not serve the request. `spread` is the
 * largest difference between two templates' shifts on one channel.
 */
uint32_t stack_fused_length(const OverlapSave *overlap, uint64_t spread, Path path,
                            const Device *gpu);

bool stack_run(const Lineup *lineup, const Correlation *correlation, Peaks *peaks, Stream *stream,
               Error *error);
