#include <pthread.h>

#include "tests/signal/suites.h"

/* One pair of one-sided rows, to a record and to a row. */
static void *length_warm(void *argument) {
    uint32_t n = *(const uint32_t *)argument;
    kiln *k = NULL;
    kiln_correlate_options options = {sizeof options, .n = n, .path = KILN_PATH_FUSED,
                                      .templates = {.count = 1, .length = n / 2 + 1}};
    kiln_peaks *peaks = NULL;
    if (!kiln_connect(&k, NULL) && !kiln_alloc(k, n * sizeof(Complex), &options.templates.buffer)) {
        options.segments = options.templates;
        kiln_correlate(k, &options, &peaks);
        options.output = KILN_OUTPUT_COMPLEX;
        if (!kiln_alloc(k, n * sizeof(Complex), &options.out.buffer))
            kiln_correlate(k, &options, NULL);
    }
    free(peaks);
    kiln_close(k);
    return NULL;
}

/* On a GPU every fused kernel is needed, so they are compiled side by side. */
static int setup(void **state) {
    *state = test_daemon();
    uint32_t lengths[LOG_MAX + COUNT_OF(MIXED_LENGTHS) + COUNT_OF(CHIRP_LENGTHS)];
    for (size_t i = 0; i < LOG_MAX; i++)
        lengths[i] = 2U << i;
    memcpy(lengths + LOG_MAX, MIXED_LENGTHS, sizeof MIXED_LENGTHS);
    memcpy(lengths + LOG_MAX + COUNT_OF(MIXED_LENGTHS), CHIRP_LENGTHS, sizeof CHIRP_LENGTHS);
    pthread_t threads[COUNT_OF(lengths)];
    size_t count = test_on_gpu() ? COUNT_OF(threads) : 0;
    for (size_t i = 0; i < count; i++)
        check_int(pthread_create(&threads[i], NULL, length_warm, &lengths[i]), ==, 0);
    for (size_t i = 0; i < count; i++)
        pthread_join(threads[i], NULL);
    return 0;
}

int main(void) {
#define SIGNAL_TEST_ENTRY(name) cmocka_unit_test(name),
    const struct CMUnitTest tests[] = {SIGNAL_TESTS(SIGNAL_TEST_ENTRY)};
    return test_main(tests, setup, NULL);
}
