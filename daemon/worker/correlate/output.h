/* What becomes of z in `correlate` and `correlate_time`, and the answer that reports it. */
#pragma once

#include "daemon/worker/correlate/lists.h"

FIELDS(OutputFields, output_fields, OUTPUT_FIELDS)

/* Sets the kind of output and the rules for peaks. Call it before out_decode. */
bool output_decode(Inputs *inputs, const OutputFields *fields, uint32_t templates,
                   Correlation *correlation, Error *error);
/* Finds the place for `rows` rows of `length` samples, or for the records. Call it last. */
bool out_decode(Inputs *inputs, const OutputFields *fields, uint64_t rows, uint32_t length,
                Correlation *correlation, Peaks *peaks, Error *error);

/* How records leave the daemon. Start it with delivery_take before the work. */
typedef struct {
    CUdeviceptr out;      /* or zero for the reply */
    uint32_t first_index; /* is added to each record's index */
} Delivery;

/* Records that are still to be renumbered must come to the host, so this may clear `out`. */
Delivery delivery_take(Correlation *correlation, uint32_t first_index);
bool delivery_answer(const Delivery *delivery, const Correlation *correlation, Peaks *peaks,
                     Stream *stream, Pack *result, Error *error);

static inline uint64_t output_sample_size(OutputKind output) {
    return output == OUTPUT_COMPLEX ? 2 * sizeof(float) : sizeof(float);
}
