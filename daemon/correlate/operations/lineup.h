/*
 * Prepares a correlation in the time domain: which samples and lags of each channel matter, how the
 * signal is cut into blocks, and how each row is brought near 1 so that float32 can hold its
 * products. A trace is one template's row for one channel.
 */
#pragma once

#include "daemon/correlate/operations/overlap.h"

/* The least and the greatest delay among a channel's traces. */
typedef struct {
    int64_t least, most;
} Delays;

/* Start it as {0}. */
typedef struct {
    SeriesParams params; /* without the fields of a launch or the scratch memory */
    const char *source;  /* of the kernels that take them */
    Pairs pairs;         /* the templates' count, scale and exponent, and the window's length */
    Delays *delays;      /* by channel */
    uint64_t skipped;    /* traces with a gap, which `nonfinite` allows to be left out */
    bool plain;          /* one channel whose correlations need no correction */
    Staged staged;
} Lineup;

/* Waits for a survey of the samples. Close it either way. */
bool lineup_open(Lineup *lineup, const OverlapSave *overlap, const Correlation *correlation,
                 Stream *stream, Error *error);
void lineup_close(Lineup *lineup);

/* Queues the spectra of `params->count` templates for `params->channel`, at `params->padded`. */
bool lineup_templates(const Lineup *lineup, const SeriesParams *params, Stream *stream,
                      Error *error);
