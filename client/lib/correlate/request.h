#pragma once

#include "client/lib/connection.h"
#include "client/lib/correlate/batch.h"

/*
 * Sends one `correlate` for templates that lie in a buffer. `transient` says that `out` is the
 * library's own, so that the search ends if this process does.
 */
kiln_code correlate_request(kiln *k, const kiln_correlate_options *options, bool transient,
                            kiln_peaks **peaks);
