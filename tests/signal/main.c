#include <pthread.h>

#include "tests/signal/suites.h"

static void *length_warm(void *argument) {
    kiln *k = NULL;
    kiln_correlate_options options = {sizeof options, .n = 1U << (uintptr_t)argument};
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
    pthread_t threads[22];
    size_t count = test_on_gpu() ? COUNT_OF(threads) : 0;
    for (uintptr_t i = 0; i < count; i++)
        check_int(pthread_create(&threads[i], NULL, length_warm, (void *)(i + 1)), ==, 0);
    for (size_t i = 0; i < count; i++)
        pthread_join(threads[i], NULL);
    return 0;
}

int main(void) {
#define SIGNAL_TEST_ENTRY(name) cmocka_unit_test(name),
    const struct CMUnitTest tests[] = {SIGNAL_TESTS(SIGNAL_TEST_ENTRY)};
    return test_main(tests, setup, NULL);
}
