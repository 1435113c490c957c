/* A correlation as `kiln correlate` has understood and checked it, ready to run. */
#pragma once

#include "client/cli/correlate/rows.h"
#include "client/lib/correlate/batch.h"

typedef struct {
    Rows templates, segments;
    bool time, csv;
    /* The whole search but for its buffers. `time` says which of the two applies. */
    kiln_correlate_options spectra;
    kiln_correlate_time_options series;
    uint32_t count;  /* of the templates */
    uint32_t length; /* of a row of a dense output */
    uint64_t batch;
    const char *out;

    /* With `knots.starts`, the templates' file holds knots, and this makes the templates. */
    kiln_from_knots_options knots;
    /* With `normalize` or `norms.bands`, this measures them. */
    kiln_norms_options norms;
    Rows weights;
    bool normalize;
} Search;

/* Runs it in batches of templates, so that a bank may be larger than the device, and reports. */
void search_run(kiln *k, Search *search);
