/* The cuFFT path over many lengths, and the memory that its plans hold. */
#include <signal.h>
#include <stdio.h>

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

/* A GPU's free memory also moves with other processes, so nvidia-smi is asked about the worker. */
static int64_t memory_used(kiln *k) {
    Value self = map_get(test_call(k, "stats", "{}"), "self");
    if (!test_on_gpu())
        return (int64_t)(kiln_device_info(k)->memory - map_u64(self, "memory_free"));
    const char *query = "nvidia-smi --query-compute-apps=pid,used_memory --format=csv,noheader";
    FILE *lines = popen(query, "re"); // NOLINT(cert-env33-c): the command is a constant
    int64_t used = 0;
    for (char line[256], *rest; lines && fgets(line, sizeof line, lines);)
        if (strtoull(line, &rest, 10) == map_u64(self, "worker"))
            used = strtoll(rest + 1, NULL, 10) * (int64_t)MIB;
    if (lines)
        pclose(lines);
    if (!used)
        test_skip("nvidia-smi does not list the worker's memory");
    return used;
}

/* Gives the memory in use afterwards. */
static int64_t lengths_run(Search *search, uint32_t count) {
    for (uint32_t end = search->options.n + count; search->options.n < end; search->options.n++)
        check_int(search_records(search, KILN_OUTPUT_MAX, 0, 0)->count, ==, 1);
    int64_t used = memory_used(search->k);
    print_message("below n = %u: %.0f MiB in use\n", search->options.n, (double)used / MIB);
    return used;
}

/*
 * Each length needs a plan of its own. Plans differ in size, so memory is compared when the same
 * 256 are warm, before and after all the others.
 */
TEST(test_many_lengths_level_off) {
    enum { FIRST = 100, STRETCH = 400 };
    uint32_t lengths = test_is_full() || !test_on_gpu() ? 5 * STRETCH : 2 * STRETCH;
    test_time_limit(900);
    Daemon *daemon = test_daemon();
    kiln *k = test_connect();
    Search search = search_new(k, FIRST, 1, 1, FIRST, KILN_PATH_CUFFT);
    int64_t before = lengths_run(&search, STRETCH);
    while (search.options.n < FIRST + lengths)
        check_int(lengths_run(&search, STRETCH), <, before + (int64_t)(64 * MIB));
    check_int(daemon_my_stat(daemon, "counters.plan_builds"), ==, lengths);
    /* A plan is charged a quarter of a MiB and more. */
    wait_until(daemon_my_stat(daemon, "usage.device_memory.used") < 128 * MIB);
    search.options.n = FIRST;
    lengths_run(&search, STRETCH);
    wait_until(memory_used(k) <= before + (int64_t)(8 * MIB));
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
static void batches_shrink_check(uint32_t n, uint32_t rows, kiln_path path) {
    Search search = search_new(test_connect(), n, rows, rows, 100, path);
    const kiln_peaks *peaks = search_records(&search, KILN_OUTPUT_MAX, 0, 0);
    check_int(peaks->count, ==, rows * rows);
    for (size_t pair = 0; pair < peaks->count; pair += 3 * rows - 3) {
        Wide *z = search_product(&search, pair);
        reference_fft(z, n, 1, 1);
        kiln_peak peak = peaks->records[pair];
        check_close(&(Wide){CMPLX(peak.re, peak.im)}, &z[peak.index], 1, 1e-5, search.what);
    }
}

TEST(test_batches_shrink_to_fit) {
    test_daemon(.flags = WORDS("--quota-device-memory", "24MiB"));
    batches_shrink_check(3000, 32, KILN_PATH_CUFFT);
    batches_shrink_check(30375, 12, KILN_PATH_FUSED);
    batches_shrink_check(20011, 12, KILN_PATH_FUSED);
}

TEST(test_warm_lengths_build_nothing) {
    Daemon *daemon =
        test_daemon(.flags = WORDS("--spares", "0", "--warm-fft", "1000", "--warm-fft", "1009"));
    kiln *k = test_connect();
    Search smooth = search_new(k, 1000, test_on_gpu() ? 5000 : 1, 1, 100, KILN_PATH_AUTO);
    Search prime = search_new(k, 1009, 1, 1, 100, KILN_PATH_AUTO);
    Search many = search_new(k, 1009, test_on_gpu() ? 5000 : 1, 1, 505, KILN_PATH_AUTO);
    uint64_t built = daemon_builds(daemon);
    uint64_t fused = daemon_my_stat(daemon, "counters.fused_correlates");
    search_records(&many, KILN_OUTPUT_MAX, 0, 0);
    search_records(&smooth, KILN_OUTPUT_MAX, 0, 0);
    search_records(&prime, KILN_OUTPUT_MAX, 0, 0);
    check_int(daemon_builds(daemon), ==, built);
    check_int(daemon_my_stat(daemon, "counters.fused_correlates"), ==,
              fused + (test_on_gpu() ? 2 : 0));
    prime.options.n = 1013;
    search_records(&prime, KILN_OUTPUT_MAX, 0, 0);
    check_int(daemon_builds(daemon), >, built);
}

/* The spare that takes over has just warmed its length, or is still at it. */
TEST(test_buffers_resume_in_a_warmed_spare) {
    Daemon *daemon = test_daemon(.flags = WORDS("--spares", "2", "--warm-fft", "1009"));
    kiln *k = test_connect();
    Search search = search_new(k, 1009, 2, 1, 100, KILN_PATH_AUTO);
    for (uint64_t crashes = 1; crashes <= 3; crashes++) {
        kiln_ok(k, kiln_sync(k));
        kill((pid_t)map_u64(map_get(test_call(k, "stats", "{}"), "self"), "worker"), SIGKILL);
        wait_until(daemon_my_stat(daemon, "faults.crash") == crashes);
        search_check(&search);
    }
    check(!daemon_log_has(daemon, "cannot warm"), "a spare gave up warming");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_cufft_lengths),
        cmocka_unit_test(test_after_out_of_memory),
        cmocka_unit_test(test_batches_shrink_to_fit),
        cmocka_unit_test(test_warm_lengths_build_nothing),
        cmocka_unit_test(test_buffers_resume_in_a_warmed_spare),
        cmocka_unit_test(test_many_lengths_level_off),
    };
    return test_main(tests, NULL, NULL);
}
