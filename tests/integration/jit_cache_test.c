/* The folders in which the driver keeps what it compiles for each worker. */
#include <glob.h>
#include <signal.h>
#include <sys/stat.h>

#include "tests/integration/fixture.h"

#define NO_SPARES .flags = WORDS("--spares", "0")

typedef char Path[2 * PATH_MAX];

/* How many paths under the cache's `jit` match. The first goes to `first`, unless that is NULL. */
static size_t matches(const Daemon *daemon, const char *pattern, Path first) {
    Path full;
    snprintf(full, sizeof full, "%s/jit/%s", daemon->cache, pattern);
    glob_t found = {0};
    glob(full, 0, NULL, &found);
    size_t count = found.gl_pathc;
    if (first && count)
        snprintf(first, sizeof(Path), "%s", found.gl_pathv[0]);
    globfree(&found);
    return count;
}

/* Returns the path of `name` in the folder, until the next call. */
static const char *within(const char *folder, const char *name) {
    static char path[3 * PATH_MAX];
    snprintf(path, sizeof path, "%s/%s", folder, name);
    return path;
}

TEST(a_folder_ends_with_its_worker_and_its_links_are_not_followed) {
    Daemon *daemon = test_daemon(.fresh_cache = true, NO_SPARES);
    pid_t worker = worker_of(test_connect());
    Path folder;
    wait_until(matches(daemon, "*", folder) == 1);
    char outside[PATH_MAX];
    scratch_path(outside, "outside");
    check_int(mkdir(outside, 0700), ==, 0);
    assert_true(file_put(within(outside, "file"), str_from("text")));
    check_int(mkdir(within(folder, "inner"), 0700), ==, 0);
    assert_true(file_put(within(folder, "inner/file"), str_from("text")));
    check_int(symlink(outside, within(folder, "inner/link")), ==, 0);

    test_raw_isolated(daemon);
    check_int(matches(daemon, "*", NULL), ==, 2);
    worker_kill(worker);
    wait_until(access(folder, F_OK) < 0);
    check_int(matches(daemon, "*", NULL), >=, 1);
    check_int(access(within(outside, "file"), F_OK), ==, 0);
    test_daemon_stop(daemon);
    check_int(matches(daemon, "*", NULL), ==, 0);
}

TEST(another_daemon_sweeps_up_only_after_one_that_was_killed) {
    Daemon *first = test_daemon(.fresh_cache = true, NO_SPARES);
    test_raw(first);
    Path folder;
    wait_until(matches(first, "*", folder) == 1);
    test_daemon_stop(test_daemon(.cache = first->cache));
    check_int(access(folder, F_OK), ==, 0);
    kill(first->pid, SIGKILL);
    check_int(daemon_wait_exit(first, 10000), ==, 128 + SIGKILL);
    test_daemon(.cache = first->cache);
    check_int(access(folder, F_OK), <, 0);
}

/* cuFFT has this length's kernel only as PTX. The driver files each under two levels of folders. */
TEST(plans_share_a_kernel_within_a_worker_only) {
    skip_without_gpu();
    Daemon *daemon = test_daemon(.fresh_cache = true, NO_SPARES);
    Raw *raws[] = {test_raw(daemon), test_raw_isolated(daemon)};
    size_t kernels = matches(daemon, "*/*/*/*", NULL);
    for (size_t i = 0; i < COUNT_OF(raws); i++) {
        uint64_t buffer = map_u64(raw_ok(raws[i], "alloc", "{size: 65536}"), "buffer");
        for (unsigned batch = 2; batch <= 3; batch++) {
            raw_ok(raws[i], "fft",
                   "{shape: [1499], batch: %u, input: {buffer: %lu}, out: {buffer: %lu}}", batch,
                   buffer, buffer);
            size_t now = matches(daemon, "*/*/*/*", NULL);
            check_int(now > kernels, ==, batch == 2);
            kernels = now;
        }
    }
    check_int(daemon_my_stat(daemon, "counters.plan_builds"), >=, 4);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_folder_ends_with_its_worker_and_its_links_are_not_followed),
        cmocka_unit_test(another_daemon_sweeps_up_only_after_one_that_was_killed),
        cmocka_unit_test(plans_share_a_kernel_within_a_worker_only),
    };
    return test_main(tests, NULL, NULL);
}
