#include <pthread.h>

#include "tests/signal/suites.h"

static void *length_warm(void *argument) {
    kiln *k = NULL;
    kiln_correlate_options options = {sizeof options, .n = (uint32_t)(uintptr_t)argument,
                                      .path = KILN_PATH_FUSED};
    kiln_peaks *peaks = NULL;
    if (!kiln_connect(&k, NULL) && !kiln_alloc(k, 8, &options.templates.buffer)) {
        options.templates.count = 1;
        options.segments = options.templates;
        kiln_correlate(k, &options, &peaks);
    }
    free(peaks);
    kiln_close(k);
    return NULL;
}

/* On a GPU every fused kernel is needed, so they are compiled side by side. */
static int setup(void **state) {
    *state = test_daemon();
    pthread_t threads[LOG_MAX + COUNT_OF(MIXED_LENGTHS)];
    size_t count = test_on_gpu() ? COUNT_OF(threads) : 0;
    for (size_t i = 0; i < count; i++) {
        uintptr_t n = i < LOG_MAX ? 2U << i : MIXED_LENGTHS[i - LOG_MAX];
        check_int(pthread_create(&threads[i], NULL, length_warm, (void *)n), ==, 0);
    }
    for (size_t i = 0; i < count; i++)
        pthread_join(threads[i], NULL);
    return 0;
}

int main(void) {
#define SIGNAL_TEST_ENTRY(name) cmocka_unit_test(name),
    const struct CMUnitTest tests[] = {SIGNAL_TESTS(SIGNAL_TEST_ENTRY)};
    return test_main(tests, setup, NULL);
}
