/* The cuFFT path over many lengths, and the memory that its plans hold. */
#include "tests/signal/search.h"

TEST(test_cufft_lengths) {
    test_daemon();
    kiln *k = test_connect();
    static const uint32_t ODD[] = {1, 3, 15, 17, 127, 131, 1000, 4099, 6561, 65537, 250007};
    uint32_t most = test_on_gpu() || test_is_full() ? 1 << 22 : 1 << 14;
    for (uint32_t n = 2; n <= most; n *= 2)
        search_check_length(k, n, KILN_PATH_CUFFT);
    for (size_t i = 0; i < COUNT_OF(ODD) && ODD[i] <= most; i++)
        search_check_length(k, ODD[i], KILN_PATH_AUTO);
}

static uint64_t memory_free(kiln *k) {
    return map_u64(map_get(test_call(k, "stats", "{}"), "self"), "memory_free");
}

static void lengths_run(Search *search, uint32_t from, uint32_t to) {
    for (search->options.n = from; search->options.n < to; search->options.n++)
        check_int(search_records(search, KILN_OUTPUT_MAX, 0, 0)->count, ==, 1);
}

/* Each length needs a plan of its own, which takes a GPU a twentieth of a second. */
TEST(test_many_lengths_level_off) {
    uint32_t lengths = test_is_full() || !test_on_gpu() ? 2000 : 600;
    test_time_limit(600);
    Daemon *daemon = test_daemon();
    kiln *k = test_connect();
    Search search = search_new(k, 100, 1, 1, 100, KILN_PATH_CUFFT);
    lengths_run(&search, 100, 100 + lengths / 2);
    uint64_t halfway = memory_free(k);
    lengths_run(&search, 100 + lengths / 2, 100 + lengths);
    check_int(daemon_my_stat(daemon, "counters.plan_builds"), ==, lengths);
    /* A plan is charged a quarter of a MiB and more, and at most 256 unused ones stay. */
    wait_until(daemon_my_stat(daemon, "usage.device_memory.used") < 128 * MIB);
    /* A GPU's free memory also moves with other processes, so only the long run looks at it. */
    if (lengths == 2000)
        wait_until(memory_free(k) + 64 * MIB > halfway);
}

TEST(test_after_out_of_memory) {
    test_daemon(.flags = WORDS("--quota-device-memory", "256MiB"));
    kiln *k = test_connect();
    Search search = search_new(k, 3000, 2, 1, 1000, KILN_PATH_CUFFT);
    const uint32_t too_long[] = {1 << 26, 9999991};
    for (size_t i = 0; i < COUNT_OF(too_long); i++) {
        kiln_peaks *peaks = NULL;
        search.options.n = too_long[i];
        kiln_fails(k, kiln_correlate(k, &search.options, &peaks), KILN_QUOTA, "correlate");
        search.options.n = 3000 + (uint32_t)i;
        search_check(&search);
    }
}

/* As one batch these rows would take more than the quota. */
TEST(test_batches_shrink_to_fit) {
    test_daemon(.flags = WORDS("--quota-device-memory", "24MiB"));
    Search search = search_new(test_connect(), 3000, 32, 32, 100, KILN_PATH_CUFFT);
    const kiln_peaks *peaks = search_records(&search, KILN_OUTPUT_MAX, 0, 0);
    check_int(peaks->count, ==, 1024);
    for (size_t pair = 0; pair < peaks->count; pair += 93) {
        Wide *z = search_product(&search, pair);
        reference_fft(z, 3000, 1, 1);
        kiln_peak peak = peaks->records[pair];
        check_close(&(Wide){CMPLX(peak.re, peak.im)}, &z[peak.index], 1, 1e-5, search.what);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_cufft_lengths),
        cmocka_unit_test(test_after_out_of_memory),
        cmocka_unit_test(test_batches_shrink_to_fit),
        cmocka_unit_test(test_many_lengths_level_off),
    };
    return test_main(tests, NULL, NULL);
}
