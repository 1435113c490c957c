/* What the daemon keeps between requests must never show in an answer. */
#include <pthread.h>
#include <signal.h>

#include "tests/signal/suites.h"

/* The same buffers on the warm daemon and on one that has seen nothing else. */
static void fresh_compare(const Search *warm) {
    Daemon *daemon = test_daemon();
    kiln *k = test_connect();
    kiln_correlate_options options = warm->options;
    Search fresh = search_new(k, options.n, options.templates.count, 1, options.templates.length,
                              options.path);
    fresh.templates = warm->templates;
    fresh.segments = warm->segments;
    fresh.options.kmin = options.kmin;
    search_upload(&fresh);
    const kiln_peaks *expected = search_records(&fresh, KILN_OUTPUT_MAX, 0, 0);
    check_records(search_records(warm, KILN_OUTPUT_MAX, 0, 0), expected->records, expected->count,
                  fresh.what);
    test_disconnect(k);
    test_daemon_stop(daemon);
}

SIGNAL_TEST(test_no_stale_state) {
    kiln *k = test_connect();
    for (kiln_path path = KILN_PATH_FUSED; path <= KILN_PATH_CUFFT; path++) {
        Search search = search_new(k, 2048, 3, 1, 1025, path);
        search_check(&search);
        search.options.n = 65536;
        fresh_compare(&search);
        search.options.kmin = KILN_INDEX(500);
        fresh_compare(&search);
    }
}

typedef struct {
    Search search;
    const kiln_peaks *solo;
    unsigned rounds, matched;
} Rival;

static void *rival_run(void *argument) {
    Rival *rival = argument;
    for (unsigned round = 0; round < rival->rounds; round++) {
        kiln_peaks *peaks = NULL;
        rival->matched += !kiln_correlate(rival->search.k, &rival->search.options, &peaks) &&
                          peaks->count == rival->solo->count &&
                          !memcmp((const char *)peaks->records, (const char *)rival->solo->records,
                                  peaks->count * sizeof(kiln_peak));
        free(peaks);
    }
    return NULL;
}

SIGNAL_TEST(test_two_clients) {
    kiln *clients[] = {test_connect(), test_connect()};
    for (const Route *route = routes(); route->n; route++) {
        Rival rivals[2];
        pthread_t threads[2];
        for (size_t i = 0; i < 2; i++) {
            rivals[i] = (Rival){search_new(clients[i], route->n, test_on_gpu() ? 16 : 2, 1,
                                           route->n / 2, route->path),
                                .rounds = test_on_gpu() ? 200 : 5};
            rivals[i].solo = search_records(&rivals[i].search, KILN_OUTPUT_MAX, 0, 0);
        }
        for (size_t i = 0; i < 2; i++)
            check_int(pthread_create(&threads[i], NULL, rival_run, &rivals[i]), ==, 0);
        for (size_t i = 0; i < 2; i++)
            pthread_join(threads[i], NULL);
        check_int(rivals[0].matched + rivals[1].matched, ==, 2 * rivals[0].rounds);
    }
}

SIGNAL_TEST(test_warm_requests_build_nothing) {
    kiln *k = test_connect();
    for (const Route *route = routes(); route->n; route++) {
        const char *counter = route->path == KILN_PATH_FUSED ? "counters.fused_correlates"
                                                             : "counters.library_correlates";
        Search search = search_new(k, route->n, 4, 1, 100, route->path);
        search_records(&search, KILN_OUTPUT_MAX, 0, 0);
        uint64_t built = daemon_builds(*state);
        uint64_t served = daemon_my_stat(*state, counter);
        search.options.templates.count = 3;
        search.options.kmin = KILN_INDEX(7);
        search_records(&search, KILN_OUTPUT_PEAKS, 15, 8);
        check_int(daemon_builds(*state), ==, built);
        check_int(daemon_my_stat(*state, counter), ==, served + 1);
    }
}

/* These 10^12 pairs would take hours. */
SIGNAL_TEST(test_search_ends_with_its_client) {
    wait_until(daemon_stat(*state, "devices.0.clients") == 0);
    Raw *raw = test_raw(*state);
    uint64_t buffer = map_u64(raw_ok(raw, "alloc", "{size: 64}"), "buffer");
    uint64_t served = daemon_my_stat(*state, "counters.library_correlates");
    assert_true(raw_request(raw, "correlate",
                            "{n: 1000, output: max, max_peaks: 1, path: cufft,"
                            " templates: {buffer: %lu, count: 1000000, length: 8, stride: 0},"
                            " segments: {buffer: %lu, count: 1000000, length: 8, stride: 0}}",
                            buffer, buffer));
    wait_until(daemon_my_stat(*state, "counters.library_correlates") > served);
    raw_close(raw);
    wait_until(daemon_stat(*state, "devices.0.clients") == 0);
}

/* The library sends so long a list through a buffer of its own, which nobody else will read. */
SIGNAL_TEST(test_search_through_the_library_ends_with_its_client) {
    enum { COUNT = 512 };
    wait_until(daemon_stat(*state, "devices.0.clients") == 0);
    uint64_t served = daemon_my_stat(*state, "counters.library_correlates");
    pid_t child = process_fork();
    if (!child) {
        kiln *k = test_connect();
        kiln_rows rows = {test_alloc(k, COUNT * sizeof(Complex)), COUNT, 1};
        kiln_correlate_options options = {sizeof options, 1 << (test_on_gpu() ? 26 : 20), rows,
                                          rows, .path = KILN_PATH_CUFFT};
        kiln_peaks *peaks = NULL;
        _exit(kiln_correlate(k, &options, &peaks));
    }
    wait_until(daemon_my_stat(*state, "counters.library_correlates") > served);
    check_int(kill(child, SIGKILL), ==, 0);
    check_int(process_wait(child, 60000), ==, 128 + SIGKILL);
    wait_until(daemon_stat(*state, "devices.0.clients") == 0);
}
