#include "tests/signal/reference.h"

#include <math.h>

Wide root_of_unity(uint64_t turns, uint64_t n) {
    return cexp(2 * M_PI * I * (double)(turns % n) / (double)n);
}

static Wide times(Wide a, Wide b) {
    return CMPLX(creal(a) * creal(b) - cimag(a) * cimag(b),
                 creal(a) * cimag(b) + cimag(a) * creal(b));
}

/* Splits down to single points; `roots` holds the first half of the n-th roots, `step` apart. */
static void split(Wide *to, const Wide *from, size_t n, const Wide *roots, size_t step) {
    if (n == 1) {
        *to = *from;
        return;
    }
    split(to, from, n / 2, roots, 2 * step);
    split(to + n / 2, from + step, n / 2, roots, 2 * step);
    for (size_t j = 0; j < n / 2; j++) {
        Wide odd = times(roots[j * step], to[j + n / 2]);
        to[j + n / 2] = to[j] - odd;
        to[j] += odd;
    }
}

static void fft_power_of_two(Wide *x, size_t n, int sign) {
    CLEANUP(pointer_free) Wide *roots = calloc(n / 2 + 1, sizeof *roots);
    CLEANUP(pointer_free) Wide *copy = calloc(n, sizeof *copy);
    for (size_t j = 0; j < n / 2; j++)
        roots[j] = root_of_unity(sign > 0 ? j : n - j, n);
    split(x, memcpy(copy, x, n * sizeof *x), n, roots, 1);
}

/* Bluestein's method: jk = (j² + k² − (j − k)²) / 2 makes the transform a convolution. */
static void fft_any(Wide *x, size_t n, int sign) {
    size_t size = 1;
    while (size < 2 * n)
        size *= 2;
    CLEANUP(pointer_free) Wide *chirp = calloc(size, sizeof *chirp);
    CLEANUP(pointer_free) Wide *padded = calloc(size, sizeof *padded);
    for (size_t j = 0; j < n; j++) {
        Wide w = sign > 0 ? root_of_unity(j * j, 2 * n) : conj(root_of_unity(j * j, 2 * n));
        padded[j] = x[j] * w;
        chirp[j] = chirp[(size - j) % size] = conj(w);
        x[j] = w;
    }
    fft_power_of_two(chirp, size, -1);
    fft_power_of_two(padded, size, -1);
    for (size_t j = 0; j < size; j++)
        padded[j] *= chirp[j] / (double)size;
    fft_power_of_two(padded, size, 1);
    for (size_t j = 0; j < n; j++)
        x[j] *= padded[j];
}

void reference_fft(Wide *x, size_t n, size_t stride, int sign) {
    CLEANUP(pointer_free) Wide *row = calloc(n, sizeof *row);
    for (size_t j = 0; j < n; j++)
        row[j] = x[j * stride];
    (n & (n - 1) ? fft_any : fft_power_of_two)(row, n, sign);
    for (size_t j = 0; j < n; j++)
        x[j * stride] = row[j];
}

Complex *random_samples(size_t count) {
    float *parts = test_memory(count * sizeof(Complex));
    for (size_t i = 0; i < 2 * count; i++)
        parts[i] = (float)(2 * random_uniform() - 1);
    return (Complex *)parts;
}

Wide *widen(const Complex *samples, size_t count) {
    Wide *wide = test_memory(count * sizeof *wide);
    for (size_t i = 0; i < count; i++)
        wide[i] = samples[i];
    return wide;
}

kiln_buffer poisoned_buffer(kiln *k, size_t size) {
    kiln_buffer buffer = test_alloc(k, size);
    kiln_ok(k, kiln_fill(k, buffer, 0, size, &(char){POISON}, 1, 0));
    return buffer;
}

static double power_of(Wide z) {
    return creal(z) * creal(z) + cimag(z) * cimag(z);
}

void check_close(const Wide *got, const Wide *expected, size_t count, double tolerance,
                 const char *what) {
    double largest = 0;
    for (size_t i = 0; i < count; i++)
        largest = fmax(largest, power_of(expected[i]));
    for (size_t i = 0; i < count; i++)
        check(power_of(got[i] - expected[i]) <= tolerance * tolerance * largest,
              "%s: sample %zu of %zu is %.9g%+.9gi, not %.9g%+.9gi (the largest is %g)", what, i,
              count, creal(got[i]), cimag(got[i]), creal(expected[i]), cimag(expected[i]),
              sqrt(largest));
}

static float sample_power(Row row, uint64_t j) {
    return fmaf(crealf(row.z[j]), crealf(row.z[j]), cimagf(row.z[j]) * cimagf(row.z[j]));
}

static uint64_t loudest(Row row, uint64_t from, uint64_t length) {
    uint64_t best = from;
    for (uint64_t j = from; j < min_u64(from + length, row.stop); j++)
        if (sample_power(row, j) > sample_power(row, best))
            best = j;
    return best;
}

size_t expected_records(Row row, kiln_output_kind output, double threshold, uint32_t cluster,
                        kiln_peak *records) {
    uint64_t block = output == KILN_OUTPUT_MAX ? row.stop : max_u64(cluster, 1);
    size_t count = 0;
    for (uint64_t from = row.start; from < row.stop; from += block) {
        uint64_t j = loudest(row, from, block);
        float power = sample_power(row, j);
        if (output == KILN_OUTPUT_PEAKS && !(power > threshold * threshold))
            continue;
        if (cluster && from > row.start &&
            !(power > sample_power(row, loudest(row, from - block, block))))
            continue;
        if (cluster && from + block < row.stop &&
            power < sample_power(row, loudest(row, from + block, block)))
            continue;
        records[count++] = (kiln_peak){row.template_index, row.segment_index, (uint32_t)j,
                                       crealf(row.z[j]), cimagf(row.z[j])};
    }
    return count;
}

void check_records(const kiln_peaks *got, const kiln_peak *expected, size_t count,
                   const char *what) {
    for (size_t i = 0; i < min_u64(count, got->count); i++) {
        kiln_peak a = got->records[i];
        kiln_peak b = expected[i];
        check(a.template_index == b.template_index && a.segment_index == b.segment_index &&
                  a.index == b.index && a.re == b.re && a.im == b.im,
              "%s: record %zu is (%u, %u, %u, %.9g, %.9g), not (%u, %u, %u, %.9g, %.9g)", what, i,
              a.template_index, a.segment_index, a.index, a.re, a.im, b.template_index,
              b.segment_index, b.index, b.re, b.im);
    }
    check(got->count == count, "%s: %zu records, not %zu", what, got->count, count);
}

double half_value(uint16_t bits) {
    int exponent = bits >> 10 & 31;
    double magnitude = ldexp((bits & 1023) + (exponent ? 1024 : 0), (exponent ? exponent : 1) - 25);
    return bits & 0x8000 ? -magnitude : magnitude;
}

bool half_is_nearest(uint16_t bits, float value) {
    double error = fabs(half_value(bits) - value);
    return error <= fabs(half_value(bits + 1) - value) &&
           (!(bits & 0x7fff) || error <= fabs(half_value(bits - 1) - value));
}
