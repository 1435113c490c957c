/* The signal-processing requests. See requests.h; docs/correlate.md gives the meanings. */
#pragma once

#include "proto/fields.h"

// clang-format off
#define ROWS_FIELDS(F) \
    F(buffer, HANDLE, REQUIRED) F(offset, U64, OPTIONAL) F(count, U32, REQUIRED) \
    F(length, U32, REQUIRED) F(stride, U64, OPTIONAL)
#define STRIDED_FIELDS(F) \
    F(buffer, HANDLE, REQUIRED) F(offset, U64, OPTIONAL) F(stride, U64, OPTIONAL)
#define SPAN_FIELDS(F) \
    F(buffer, HANDLE, REQUIRED) F(offset, U64, OPTIONAL) F(count, U32, REQUIRED)
#define SERIES_FIELDS(F) \
    F(buffer, HANDLE, REQUIRED) F(offset, U64, OPTIONAL) F(length, U32, REQUIRED)
#define CALLBACK_FIELDS(F) \
    F(source, STR, REQUIRED) F(name, STR, REQUIRED) F(params, ANY, OPTIONAL) \
    F(params_global, STR, OPTIONAL)

#define PAIRS_FIELDS(F) \
    F(n, U64, REQUIRED) F(templates, MAP, REQUIRED) F(segments, MAP, REQUIRED) \
    F(pairing, STR, OPTIONAL) F(kmin, ANY, OPTIONAL) F(kmax, ANY, OPTIONAL) F(scale, ANY, OPTIONAL)
#define OUTPUT_FIELDS(F) \
    F(output, STR, REQUIRED) F(out, MAP, OPTIONAL) F(threshold, F64, OPTIONAL) \
    F(cluster, U64, OPTIONAL) F(max_peaks, U64, OPTIONAL) F(path, STR, OPTIONAL)
#define QUEUE_FIELDS(F) F(stream, HANDLE, OPTIONAL) F(timeout_ms, U32, OPTIONAL)

#define CORRELATE_FIELDS(F) \
    PAIRS_FIELDS(F) F(start, ANY, OPTIONAL) F(stop, ANY, OPTIONAL) OUTPUT_FIELDS(F) \
    F(load, MAP, OPTIONAL) F(store, MAP, OPTIONAL) QUEUE_FIELDS(F)
#define CORRELATE_TIME_FIELDS(F) \
    F(signal, MAP, REQUIRED) F(templates, MAP, REQUIRED) F(real, BOOL, OPTIONAL) \
    F(mode, STR, OPTIONAL) F(scale, ANY, OPTIONAL) OUTPUT_FIELDS(F) QUEUE_FIELDS(F)
#define BAND_SUMS_FIELDS(F) \
    PAIRS_FIELDS(F) F(peaks, ANY, REQUIRED) F(bands, U32, OPTIONAL) F(edges, ANY, REQUIRED) \
    F(edges_per, STR, OPTIONAL) F(out, MAP, OPTIONAL) QUEUE_FIELDS(F)
#define FFT_FIELDS(F) \
    F(shape, ANY, REQUIRED) F(type, STR, OPTIONAL) F(precision, STR, OPTIONAL) \
    F(inverse, BOOL, OPTIONAL) F(batch, U64, OPTIONAL) F(input, MAP, OPTIONAL) \
    F(out, MAP, OPTIONAL) F(load, MAP, OPTIONAL) F(store, MAP, OPTIONAL) F(path, STR, OPTIONAL) \
    QUEUE_FIELDS(F)

#define SIGNAL_REQUESTS(X) \
    X(correlate, CorrelateRequest, CORRELATE_FIELDS) \
    X(fft, FftRequest, FFT_FIELDS) \
    X(band_sums, BandSumsRequest, BAND_SUMS_FIELDS) \
    X(correlate_time, CorrelateTimeRequest, CORRELATE_TIME_FIELDS)
// clang-format on

FIELDS(RowsFields, rows_fields, ROWS_FIELDS)
FIELDS(StridedFields, strided_fields, STRIDED_FIELDS)
FIELDS(SpanFields, span_fields, SPAN_FIELDS)
FIELDS(SeriesFields, series_fields, SERIES_FIELDS)
FIELDS(CallbackFields, callback_fields, CALLBACK_FIELDS)
