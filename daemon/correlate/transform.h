/* Batches of FFTs through cuFFT, with a client's callbacks, in bounded scratch memory. */
#pragma once

#include "daemon/correlate/plan.h"

/* Where one side's rows lie. With a callback, `address` is only passed on and rows are packed. */
typedef struct {
    CUdeviceptr address;
    uint64_t stride;    /* in samples; zero packs the rows */
    Callback *callback; /* open, or NULL */
} Port;

typedef struct {
    Shape shape;
    bool inverse;
    bool separate; /* keep the callbacks out of cuFFT */
    uint64_t batch;
    /* If nonzero, the batch to plan for. Sides without a callback have room for that many rows. */
    uint64_t padded_batch;
    uint64_t first_row; /* where the callbacks' offsets begin */
    Port input, output;
} Transform;

/* Queues it. The input is left as it is, unless the output is the same place. */
bool transform_run(const Transform *transform, Stream *stream, Error *error);
/* The forward transform of packed complex64 rows, in place. */
bool transform_rows(CUdeviceptr rows, uint32_t n, uint64_t count, Stream *stream, Error *error);
