/* Prepares one batch of a search on spectra: its templates, their norms and their bands. */
#pragma once

#include "client/cli/correlate/search.h"

/* Start it as {k, search, most}, where `most` is the most templates in a batch. */
typedef struct {
    kiln *k;
    Search *search;
    uint32_t most;
    kiln_buffer templates, norms, edges;
    double *scales;
    kiln_norms_options measured; /* the latest batch */
} Bank;

/* Whether a batch's templates must be on the device all at once. */
bool bank_is_resident(const Search *search);
/* The options for `count` templates from `first` on. They last until the next call. */
kiln_correlate_options bank_batch(Bank *bank, uint32_t first, uint32_t count);
/* The reduced chi-squared of each of the peaks, which belong to the latest batch. */
void bank_chi_squared(Bank *bank, const kiln_correlate_options *batch, const kiln_peak *peaks,
                      size_t count, double *results);
void bank_close(Bank *bank);
