/* Cuts a search into batches of templates, and joins their records. The command shares this. */
#pragma once

#include "client/include/kiln.h"

/* The pairs in one batch, whose records, scales or exponents then fit one message. */
enum { BATCH_PAIRS = 1 << 21 };

static inline bool output_has_records(kiln_output_kind output) {
    return output == KILN_OUTPUT_MAX || output == KILN_OUTPUT_PEAKS;
}

static inline uint64_t template_pairs(const kiln_correlate_options *options) {
    return options->zip ? 1 : options->segments.count;
}

/* The rows of the output that each template has. */
static inline uint64_t template_rows(const kiln_correlate_options *options) {
    return options->stack_power ? 1 : template_pairs(options);
}

/* The samples in a row of a dense output. */
uint32_t dense_length(const kiln_correlate_options *options);

/* Narrows a list with `each` values for every row to the rows from `first` on. */
#define LIST_SLICE(list, first, rows, each)                      \
    do {                                                         \
        if ((list).place.buffer) {                               \
            (list).place.offset += (uint64_t)(first) * (each)*4; \
        } else if ((list).values && (list).count > 1) {          \
            (list).values += (size_t)(first) * (each);           \
            (list).count = (size_t)(rows) * (each);              \
        }                                                        \
    } while (0)

/* The name of a list whose length does not suit the rows, or NULL if batch_options is safe. */
const char *batch_misfit(const kiln_correlate_options *options);
/* The options for `count` templates from `first` on. `out` stays as it is. */
kiln_correlate_options batch_options(const kiln_correlate_options *options, uint32_t first,
                                     uint32_t count);

/*
 * Appends a later batch's records to `*all`, which starts as NULL and is released with free(). If
 * `most` is not zero, only so many of the loudest stay. False if memory ran out.
 */
bool peaks_append(kiln_peaks **all, const kiln_peaks *batch, size_t most, kiln_by by);
