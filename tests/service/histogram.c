/* The quantiles that `kiln load` and the benchmarks report, against sorted samples. */
#include <math.h>

#include "client/cli/load_histogram.h"
#include "tests/support/test.h"

static int sample_compare(const void *a, const void *b) {
    uint64_t left = *(const uint64_t *)a;
    uint64_t right = *(const uint64_t *)b;
    return (left > right) - (left < right);
}

TEST(quantiles_match_sorted_samples) {
    enum { COUNT = 10000 };
    static const double shares[] = {0.001, 0.25, 0.5, 0.99, 0.999, 1};
    static Histogram halves[2];
    static uint64_t samples[COUNT];
    check_int(histogram_quantile(halves, 0.5), ==, 0);
    for (size_t i = 0; i < COUNT; i++) {
        samples[i] = (uint64_t)exp2(40 * random_uniform());
        histogram_add(&halves[i % 2], samples[i]);
    }
    histogram_merge(&halves[0], &halves[1]);
    qsort(samples, COUNT, sizeof *samples, sample_compare);
    for (size_t i = 0; i < COUNT_OF(shares); i++) {
        double exact = (double)samples[(size_t)ceil(shares[i] * COUNT) - 1];
        double got = (double)histogram_quantile(halves, shares[i]);
        check(fabs(got - exact) <= 0.005 * exact, "at %g: %g, not %g", shares[i], got, exact);
    }
    histogram_add(halves, UINT64_MAX);
    check(halves->max == UINT64_MAX, "the largest sample is kept exactly");
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(quantiles_match_sorted_samples)};
    return test_main(tests, NULL, NULL);
}
