/*
 * Fails each allocation, and kills the worker at each step, of the requests that change what a
 * client holds. Nothing may be torn or leaked. Without KILN_TEST_FULL=1 a seeded sample of the
 * steps is taken.
 */
#include <fcntl.h>

#include "tests/integration/faults.h"
#include "tests/integration/fixture.h"

enum { SIZE = 4096 };

static Faults *faults;

static int setup(void **state) {
    char path[PATH_MAX];
    scratch_path(path, "faults");
    assert_true(file_put(path, (Str){(const char *)&(Faults){0}, sizeof(Faults)}));
    CLEANUP(fd_close) int fd = open(path, O_RDWR | O_CLOEXEC);
    faults = test_map(fd, sizeof *faults);
    setenv(FAULTS_VARIABLE, path, 1);
    *state = test_daemon(.program = "faulty/kilnd", .flags = WORDS("--spares", "2"));
    return 0;
}

static void arm(long step) {
    faults->countdown = step;
}

/* Whether the armed step was reached. */
static bool disarm(void) {
    return atomic_exchange(&faults->countdown, 0) <= 0;
}

static void check_excusable(kiln *k, kiln_code code) {
    bool excused = faults->kills ? code == KILN_INTERRUPTED
                                 : code == KILN_OUT_OF_MEMORY || code == KILN_INTERRUPTED;
    check(!code || excused, "%s: %s", kiln_code_name(code), kiln_error(k));
}

/* Takes the news of work that a late step has cost. */
static void client_recover(kiln *k) {
    check_excusable(k, kiln_sync(k));
    kiln_ok(k, kiln_sync(k));
}

/* Runs `attempt` with one step after another going wrong, until it has no such step. */
static void steps_try(Daemon *daemon, bool (*attempt)(Client *client, long step)) {
    test_time_limit(900);
    wait_until(value_count(daemon_stats(daemon), "clients") == 0);
    Client *c = client_open();
    for (int kills = 0; kills < 2; kills++) {
        faults->kills = kills;
        long tried = 0;
        for (long step = 1; attempt(c, step); tried++)
            step += 1 + (long)(test_is_full() ? 0 : random_below(1 + (uint64_t)step / 3));
        check_int(tried, >, 1);
    }
    /* Only the fixture's module and its cell, in one slab, are left. */
    wait_until(daemon_my_stat(daemon, "usage.handles.used") == 2);
    wait_until(daemon_my_stat(daemon, "usage.slabs.used") == 1);
    check_int(daemon_my_stat(daemon, "usage.pinned_memory.used"), ==, 0);
    check_int(daemon_my_stat(daemon, "usage.device_memory.used"), <, 4 * MIB);
    client_work(c);
}

/* An alloc that is cut off after its zeroing was queued reports lost work, but leaves no handle. */
static bool alloc_attempt(Client *c, long step) {
    static unsigned count;
    kiln_buffer buffer = 0;
    kiln_alloc_options options = {sizeof options, .exportable = ++count % 2};
    arm(step);
    kiln_code code = kiln_alloc_with(c->k, count % 2 ? SIZE : 34 * MIB, &options, &buffer);
    bool reached = disarm();
    check_excusable(c->k, code);
    client_recover(c->k);
    if (!code) {
        check_int(read_u64(c->k, buffer), ==, 0);
        pattern_put(c, KILN_BUFFER(buffer), SIZE, 1);
        kiln_ok(c->k, kiln_free(c->k, buffer));
    }
    client_recover(c->k);
    return reached || count % 2;
}

static bool publish_attempt(Client *c, long step) {
    kiln *k = c->k;
    kiln_buffer buffer = test_alloc(k, SIZE);
    pattern_put(c, KILN_BUFFER(buffer), SIZE, 1);
    arm(step);
    kiln_code code = kiln_publish(k, buffer, "whole");
    bool reached = disarm();
    check_excusable(k, code);
    client_recover(k);
    pattern_check(c, KILN_U64(address_of(k, buffer)), SIZE, 1);
    pattern_put(c, KILN_BUFFER(buffer), SIZE, 2);
    pattern_check(c, KILN_U64(address_of(k, buffer)), SIZE, 2);
    kiln_buffer named = 0;
    if (code) {
        kiln_fails(k, kiln_open(k, "whole", &named), KILN_BAD_ARGUMENT, "whole");
    } else {
        kiln_ok(k, kiln_open(k, "whole", &named));
        pattern_check(c, KILN_BUFFER(named), SIZE, 2);
        kiln_ok(k, kiln_free(k, named));
        kiln_ok(k, kiln_remove(k, "whole"));
    }
    kiln_ok(k, kiln_free(k, buffer));
    kiln_ok(k, kiln_sync(k));
    return reached;
}

/* A worker's end is no failure to a client that was only compiling. */
static bool compile_attempt(Client *c, long step) {
    static const char source[] = "extern \"C\" __global__ void five(int *out) { *out = 5; }";
    kiln *k = c->k;
    kiln_module module = 0;
    worker_kill(worker_of(k)); /* so that the module has to be loaded */
    kiln_ok(k, kiln_sync(k));
    arm(step);
    kiln_code code = kiln_compile(k, source, NULL, &module);
    bool reached = disarm();
    if (faults->kills)
        kiln_ok(k, code);
    check_excusable(k, code);
    if (!code) {
        kiln_ok(k, kiln_launch(k, test_kernel(k, module, "five"), kiln_dim1(1), kiln_dim1(1),
                               ARGS(KILN_BUFFER(c->cell)), NULL));
        check_int(read_u32(k, c->cell), ==, 5);
        kiln_ok(k, kiln_free(k, module));
    }
    kiln_ok(k, kiln_sync(k));
    return reached;
}

/* A neighbour's deadline makes the client move. What it is not told that it lost, it still has. */
static bool move_attempt(Client *c, long step) {
    kiln *k = c->k;
    uint32_t seed = (uint32_t)random_u64();
    kiln_module module = test_compile(k, globals_source);
    kiln_buffer buffers[] = {test_alloc(k, SIZE), alloc_or_skip(k, SIZE, KILN_MEMORY_POOL),
                             alloc_or_skip(k, SIZE, KILN_MEMORY_HOST),
                             alloc_or_skip(k, SIZE, KILN_MEMORY_MANAGED)};
    kiln_ok(k, kiln_write_global(k, module, "counter", 0, &seed, sizeof seed));
    for (size_t i = 0; i < COUNT_OF(buffers); i++)
        pattern_put(c, KILN_BUFFER(buffers[i]), SIZE, seed);
    Client *late = client_open();
    pid_t worker = worker_of(late->k);
    check_int(worker_of(k), ==, worker);
    Hold hold = hold_make(late->k);
    /* So short a deadline can pass before the launch, while the last attempt's memory is freed. */
    wait_until(!launch_with(late, hold, LAUNCH(.timeout_ms = 20), KILN_BUFFER(hold.buffer)) &&
               !kiln_ping(late->k));
    arm(step);
    wait_until(!process_is_running(worker));
    bool reached = disarm();
    test_disconnect(late->k);

    kiln_code code = kiln_sync(k);
    unsigned lost = code ? kiln_lost(k) : 0;
    check(!code || (reached && code == KILN_INTERRUPTED), "%s", kiln_error(k));
    for (size_t i = 0; i < COUNT_OF(buffers); i++) {
        if (i + 1 < COUNT_OF(buffers) || !(lost & KILN_LOST_MANAGED))
            pattern_check(c, KILN_U64(address_of(k, buffers[i])), SIZE, seed);
        kiln_ok(k, kiln_free(k, buffers[i]));
    }
    uint32_t counter = 0;
    kiln_ok(k, kiln_read_global(k, module, "counter", 0, &counter, sizeof counter));
    check_int(counter, ==, lost & KILN_LOST_GLOBALS ? 7 : seed);
    kiln_ok(k, kiln_free(k, module));
    kiln_ok(k, kiln_sync(k));
    return reached;
}

TEST(alloc_is_whole_or_absent) {
    steps_try(*state, alloc_attempt);
}

TEST(publish_is_whole_or_absent) {
    steps_try(*state, publish_attempt);
}

TEST(compile_is_whole_or_absent) {
    steps_try(*state, compile_attempt);
}

TEST(a_move_loses_nothing_untold) {
    steps_try(*state, move_attempt);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(alloc_is_whole_or_absent),
        cmocka_unit_test(publish_is_whole_or_absent),
        cmocka_unit_test(compile_is_whole_or_absent),
        cmocka_unit_test(a_move_loses_nothing_untold),
    };
    return test_main(tests, setup, NULL);
}
