/* float64 transforms that share no code with the daemon or with FFTW, and comparisons with them. */
#pragma once

#include <complex.h>

#include "tests/support/client.h"

typedef float complex Complex;
typedef double complex Wide;

/* The byte that outputs are filled with beforehand. */
enum { POISON = 0x7b };

/* In place and unnormalised, for any n. `sign` is that of the exponent. */
void reference_fft(Wide *x, size_t n, size_t stride, int sign);
/* exp(2πi · turns / n), with the phase reduced exactly. */
Wide root_of_unity(uint64_t turns, uint64_t n);

/* These lie in test_memory. */
Complex *random_samples(size_t count);
Wide *widen(const Complex *samples, size_t count);
kiln_buffer poisoned_buffer(kiln *k, size_t size);

/* Every sample is within `tolerance` times the largest expected magnitude. */
void check_close(const Wide *got, const Wide *expected, size_t count, double tolerance,
                 const char *what);

/* A row of samples, and the records that the documented rules make of it. */
typedef struct {
    const Complex *z;
    uint32_t template_index, segment_index, start, stop;
} Row;

/* Appends to `records` and returns how many. */
size_t expected_records(Row row, kiln_output_kind output, double threshold, uint32_t cluster,
                        kiln_peak *records);
/* Compares them bit for bit. */
void check_records(const kiln_peaks *got, const kiln_peak *expected, size_t count,
                   const char *what);

/* For finite float16 numbers. */
double half_value(uint16_t bits);
bool half_is_nearest(uint16_t bits, float value);
