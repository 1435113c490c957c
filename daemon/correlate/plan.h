/* cuFFT plans, kept warm. A plan serves one stream at a time and borrows its work area. */
#pragma once

#include "daemon/correlate/callback.h"

typedef enum { FFT_C2C, FFT_R2C, FFT_C2R } FftType;

typedef struct {
    uint32_t rank, lengths[3];
    FftType type;
    bool wide; /* double precision */
} Shape;

/* One side of a transform. */
typedef struct {
    SampleType type;
    uint64_t samples;
} Side;

Side shape_side(const Shape *shape, bool output);

typedef struct {
    Shape shape;
    uint64_t batch, input_stride, output_stride;
    const Callback *load, *store; /* open, or NULL */
} PlanSpec;

typedef struct Plan Plan;

bool plan_acquire(const PlanSpec *spec, Stream *stream, Plan **plan, Error *error);
/* False where cuFFT has no callbacks for this shape, so that the caller must run them. */
bool plan_has_callbacks(const Plan *plan);
/* `blame` is as for stream_begin. */
bool plan_execute(Plan *plan, CUdeviceptr input, CUdeviceptr output, bool inverse,
                  const char *blame, Stream *stream, Error *error);
/* As warm_put. Accepts NULL. */
void plan_release(Plan *plan, Stream *stream);
