/* The signal-processing requests. See requests.h; docs/correlate.md gives the meanings. */
#pragma once

#include "proto/fields.h"

// clang-format off
#define ROWS_FIELDS(F) \
    F(buffer, HANDLE, REQUIRED) F(offset, U64, OPTIONAL) F(count, U32, REQUIRED) \
    F(length, U32, REQUIRED) F(stride, U64, OPTIONAL)
#define SPECTRA_FIELDS(F) ROWS_FIELDS(F) F(exponent, ANY, OPTIONAL)
#define SAMPLES_FIELDS(F) \
    F(buffer, HANDLE, REQUIRED) F(offset, U64, OPTIONAL) F(count, U32, OPTIONAL) \
    F(length, U32, REQUIRED) F(stride, U64, OPTIONAL) F(type, STR, OPTIONAL)
#define STRIDED_FIELDS(F) \
    F(buffer, HANDLE, REQUIRED) F(offset, U64, OPTIONAL) F(stride, U64, OPTIONAL)
#define SPAN_FIELDS(F) \
    F(buffer, HANDLE, REQUIRED) F(offset, U64, OPTIONAL) F(count, U32, REQUIRED)
#define CALLBACK_FIELDS(F) \
    F(source, STR, REQUIRED) F(name, STR, REQUIRED) F(params, ANY, OPTIONAL) \
    F(params_global, STR, OPTIONAL)
#define ALIGNED_FIELDS(F) F(bytes, BIN, REQUIRED) F(align, U32, REQUIRED)

#define BAND_FIELDS(F) F(kmin, ANY, OPTIONAL) F(kmax, ANY, OPTIONAL)
#define PAIRS_FIELDS(F) \
    F(n, U64, REQUIRED) F(templates, MAP, REQUIRED) F(segments, MAP, REQUIRED) \
    F(pairing, STR, OPTIONAL) BAND_FIELDS(F) F(scale, ANY, OPTIONAL)
/* What `correlate` and `correlate_time` share. */
#define OUTPUT_FIELDS(F) \
    F(output, STR, REQUIRED) F(out, MAP, OPTIONAL) F(start, ANY, OPTIONAL) F(stop, ANY, OPTIONAL) \
    F(crop, BOOL, OPTIONAL) F(by, STR, OPTIONAL) F(threshold, ANY, OPTIONAL) \
    F(cluster, U64, OPTIONAL) F(clustering, STR, OPTIONAL) F(max_peaks, U64, OPTIONAL) \
    F(nonfinite, STR, OPTIONAL) F(path, STR, OPTIONAL) F(first_template, U32, OPTIONAL) \
    F(first_segment, U32, OPTIONAL) F(transient, BOOL, OPTIONAL)
#define QUEUE_FIELDS(F) F(stream, HANDLE, OPTIONAL) F(timeout_ms, U32, OPTIONAL)

#define CORRELATE_FIELDS(F) \
    PAIRS_FIELDS(F) OUTPUT_FIELDS(F) F(stack, STR, OPTIONAL) F(load, MAP, OPTIONAL) \
    F(store, MAP, OPTIONAL) QUEUE_FIELDS(F)
#define CORRELATE_TIME_FIELDS(F) \
    F(signal, MAP, REQUIRED) F(templates, MAP, REQUIRED) F(real, BOOL, OPTIONAL) \
    F(mode, STR, OPTIONAL) F(normalize, BOOL, OPTIONAL) F(shifts, ANY, OPTIONAL) \
    F(weights, ANY, OPTIONAL) F(scale, ANY, OPTIONAL) OUTPUT_FIELDS(F) QUEUE_FIELDS(F)
#define BAND_SUMS_FIELDS(F) \
    PAIRS_FIELDS(F) F(peaks, ANY, REQUIRED) F(bands, U32, OPTIONAL) F(edges, ANY, REQUIRED) \
    F(edges_per, STR, OPTIONAL) F(nonfinite, STR, OPTIONAL) F(out, MAP, OPTIONAL) QUEUE_FIELDS(F)
#define FROM_KNOTS_FIELDS(F) \
    F(knots, MAP, REQUIRED) F(starts, ANY, REQUIRED) F(spacing, F64, OPTIONAL) BAND_FIELDS(F) \
    F(out, MAP, REQUIRED) QUEUE_FIELDS(F)
#define NORMS_FIELDS(F) \
    F(templates, MAP, REQUIRED) F(weights, MAP, OPTIONAL) BAND_FIELDS(F) F(factor, F64, OPTIONAL) \
    F(bands, ANY, OPTIONAL) F(norm, MAP, OPTIONAL) F(scale, MAP, OPTIONAL) F(edges, MAP, OPTIONAL) \
    QUEUE_FIELDS(F)
#define FFT_FIELDS(F) \
    F(shape, ANY, REQUIRED) F(type, STR, OPTIONAL) F(precision, STR, OPTIONAL) \
    F(inverse, BOOL, OPTIONAL) F(batch, U64, OPTIONAL) F(input, MAP, OPTIONAL) \
    F(out, MAP, OPTIONAL) F(load, MAP, OPTIONAL) F(store, MAP, OPTIONAL) F(path, STR, OPTIONAL) \
    QUEUE_FIELDS(F)

#define SIGNAL_REQUESTS(X) \
    X(correlate, CorrelateRequest, CORRELATE_FIELDS) \
    X(fft, FftRequest, FFT_FIELDS) \
    X(band_sums, BandSumsRequest, BAND_SUMS_FIELDS) \
    X(correlate_time, CorrelateTimeRequest, CORRELATE_TIME_FIELDS) \
    X(from_knots, FromKnotsRequest, FROM_KNOTS_FIELDS) \
    X(norms, NormsRequest, NORMS_FIELDS)

/* The words of each choice, in the order of the daemon's enums and of those in kiln_signal.h. */
#define OUTPUT_WORDS {"max", "peaks", "complex", "power", "half", "real", "none"}
#define PATH_WORDS {"auto", "fused", "cufft", "screen"}
#define BY_WORDS {"magnitude", "real"}
#define CLUSTERING_WORDS {"blocks", "distance"}
#define NONFINITE_WORDS {"error", "skip"}
#define STACK_WORDS {"none", "power"}
#define SAMPLE_TYPE_WORDS {"f32", "f64", "i32", "c64", "c128"}
#define EDGES_PER_WORDS {"request", "template", "pair"}
#define FFT_TYPE_WORDS {"c2c", "r2c", "c2r"}
// clang-format on

FIELDS(RowsFields, rows_fields, ROWS_FIELDS)
FIELDS(SpectraFields, spectra_fields, SPECTRA_FIELDS)
FIELDS(SamplesFields, samples_fields, SAMPLES_FIELDS)
FIELDS(StridedFields, strided_fields, STRIDED_FIELDS)
FIELDS(SpanFields, span_fields, SPAN_FIELDS)
FIELDS(CallbackFields, callback_fields, CALLBACK_FIELDS)
FIELDS(AlignedFields, aligned_fields, ALIGNED_FIELDS)
