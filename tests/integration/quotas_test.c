/* Each user's share of the machine, and what is given back when it runs short. */
#include "tests/integration/fixture.h"

#include <signal.h>

#define DEVICE_QUOTA (256 * MIB)

static int setup(void **state) {
    *state = test_daemon(.flags = WORDS("--quota-device-memory", "256MiB", "--quota-pinned-memory",
                                        "64MiB", "--quota-managed-memory", "16MiB"));
    return 0;
}

static int wait_for_departures(void **state) {
    wait_until(value_count(daemon_stats(*state), "clients") == 0);
    return 0;
}

/* Two clients in different workers each ask for 60% of a quota at the same moment. */
static void race(Daemon *daemon, const char *kind, uint64_t quota, const char *resource) {
    Raw *rivals[] = {test_raw(daemon), test_raw_isolated(daemon)};
    for (unsigned round = 0; round < (test_on_gpu() ? 10 : 2); round++) {
        uint64_t buffers[2];
        for (unsigned i = 0; i < 2; i++)
            raw_request(rivals[(i + round) % 2], "alloc", "{size: %lu, kind: %s}", quota * 6 / 10,
                        kind);
        for (unsigned i = 0; i < 2; i++)
            buffers[i] = map_u64(raw_receive(rivals[i]), "buffer");
        if (rivals[0]->error.code == ERR_UNSUPPORTED && !test_on_gpu())
            test_skip(rivals[0]->error.message);
        Raw *winner = rivals[!buffers[0]];
        Raw *loser = rivals[!!buffers[0]];
        check_ok(buffers[0] || buffers[1], &winner->error);
        check_error(buffers[0] && buffers[1], &loser->error, ERR_QUOTA, resource);

        /* What the winner frees is the loser's to have, though another worker holds it. */
        raw_ok(winner, "free", "{handle: %lu}", buffers[0] | buffers[1]);
        raw_ok(winner, "sync", "{}");
        Value result = raw_ok(loser, "alloc", "{size: %lu, kind: %s}", quota * 6 / 10, kind);
        raw_ok(loser, "free", "{handle: %lu}", map_u64(result, "buffer"));
        raw_ok(loser, "sync", "{}");
    }
}

TEST(device_memory_goes_to_one_of_two_rivals) {
    race(*state, "device", DEVICE_QUOTA, "device_memory");
}

TEST(pool_memory_goes_to_one_of_two_rivals) {
    race(*state, "pool", DEVICE_QUOTA, "device_memory");
}

TEST(pinned_memory_goes_to_one_of_two_rivals) {
    race(*state, "host", 64 * MIB, "pinned_memory");
}

TEST(managed_memory_goes_to_one_of_two_rivals) {
    race(*state, "managed", 16 * MIB, "managed_memory");
}

TEST(small_buffers_fill_most_of_the_quota_and_give_it_back) {
    kiln *k = test_connect();
    kiln_buffer buffers[DEVICE_QUOTA / MIB + 1];
    size_t count = 0;
    kiln_code code = KILN_OK;
    while (count < COUNT_OF(buffers) && !(code = kiln_alloc(k, MIB, &buffers[count])))
        count++;
    kiln_fails(k, code, KILN_QUOTA, "device_memory");
    check_int(count, >=, 200);
    check_int(daemon_my_stat(*state, "usage.device_memory.used"), <=, DEVICE_QUOTA);
    while (count)
        kiln_ok(k, kiln_free(k, buffers[--count]));
    test_alloc(k, 240 * MIB);
}

TEST(warm_plans_and_scratch_are_counted_and_given_up) {
    enum { N = 3 << 19 };
    kiln *k = test_connect();
    kiln_buffer row = test_upload(k, (const float[]){1, 0}, 8);
    for (unsigned round = 0; round < 2; round++) {
        test_call(k, "correlate",
                  "{n: %d, output: max, templates: {buffer: %lu, count: 1, length: 1},"
                  " segments: {buffer: %lu, count: 1, length: 1}}",
                  N, row, row);
        check_int(daemon_my_stat(*state, "usage.device_memory.used"), >=, 8 * N);
        kiln_ok(k, kiln_free(k, test_alloc(k, DEVICE_QUOTA - 8 * MIB)));
    }
}

TEST(a_kernels_stack_is_counted) {
    skip_without_gpu();
    static const char source[] = "extern \"C\" __global__ void deep(int *out, int n) {\n"
                                 "    volatile int stack[4096];\n"
                                 "    for (int i = 0; i < n; i++) stack[i] = i;\n"
                                 "    *out = stack[n / 2];\n"
                                 "}";
    kiln *k = test_connect(.checked = true);
    kiln_module module;
    kiln_code code = kiln_compile(k, source, NULL, &module);
    if (!code)
        code = kiln_launch(k, test_kernel(k, module, "deep"), kiln_dim1(1), kiln_dim1(1),
                           ARGS(KILN_BUFFER(test_alloc(k, 4)), KILN_I32(4096)), NULL);
    kiln_fails(k, code, KILN_QUOTA, "stack");

    test_daemon();
    k = test_connect();
    kiln_buffer out = test_alloc(k, 4);
    kiln_ok(k, kiln_launch(k, test_kernel(k, test_compile(k, source), "deep"), kiln_dim1(1),
                           kiln_dim1(1), ARGS(KILN_BUFFER(out), KILN_I32(4096)), NULL));
    check_int(read_u32(k, out), ==, 2048);
}

TEST(a_full_device_is_not_a_quota) {
    test_daemon(.flags = WORDS("--quota-device-memory", "8192GiB"));
    kiln *k = test_connect();
    kiln_buffer buffer;
    uint64_t size = kiln_device_info(k)->memory - MIB;
    test_alloc(k, 16 * MIB);
    kiln_fails(k, kiln_alloc(k, size, &buffer), KILN_OUT_OF_MEMORY, "memory");
    check_int(read_u64(k, test_alloc(k, MIB)), ==, 0);
}

static bool hello_passes(Daemon *daemon, bool isolated, Error *error) {
    Raw *raw = test_raw_silent(daemon);
    bool passed =
        raw_call(raw, "hello", isolated ? "{version: 1, isolated: true}" : "{version: 1}");
    *error = raw->error;
    return passed;
}

TEST(a_user_has_three_workers) {
    Error error = {0};
    kiln *first = test_connect(.isolated = true);
    test_connect(.isolated = true);
    test_connect();
    check_error(hello_passes(*state, true, &error), &error, ERR_QUOTA, "workers");
    check_ok(hello_passes(*state, false, &error), &error);
    test_disconnect(first);
    wait_until(hello_passes(*state, true, &error));
}

TEST(connections_and_handles_are_counted_across_clients) {
    Daemon *daemon =
        test_daemon(.flags = WORDS("--quota-connections", "3", "--quota-handles", "1000"));
    Error error = {0};
    Raw *first = test_raw(daemon);
    Raw *second = test_raw(daemon);
    test_raw(daemon);
    check_error(hello_passes(daemon, false, &error), &error, ERR_QUOTA, "connections");

    for (unsigned i = 0; i < 600; i++)
        raw_ok(first, "event", "{}");
    unsigned made = 0;
    while (made <= 400 && raw_call(second, "event", "{}"))
        made++;
    check_error(made > 400, &second->error, ERR_QUOTA, "handles");
    check_int(made, >=, 200);
    raw_close(first);
    wait_until(hello_passes(daemon, false, &error));
    wait_until(raw_call(second, "event", "{}"));
}

TEST(compiles_past_the_quota_wait_their_turn) {
    enum { CLIENTS = 4 };
    Daemon *daemon = test_daemon(.flags = WORDS("--quota-compiles", "1"), .fresh_cache = true);
    Raw *clients[CLIENTS];
    for (unsigned i = 0; i < CLIENTS; i++) {
        char option[32];
        snprintf(option, sizeof option, "-DTURN=%u", i);
        clients[i] = test_raw(daemon);
        raw_request(clients[i], "compile", "{source: %s, options: [%s], load: false}",
                    "__global__ void turn() {}", option);
    }
    for (unsigned i = 0; i < CLIENTS; i++) {
        while (!raw_poll(clients[i], 5))
            check_int(daemon_my_stat(daemon, "usage.compiles.used"), <=, 1);
        check_ok(!clients[i]->reply.error, &clients[i]->error);
    }
}

TEST(an_idle_worker_retires_and_names_stay) {
    Daemon *daemon = test_daemon(.flags = WORDS("--idle-timeout", "200ms"));
    kiln *k = test_connect();
    pid_t worker = worker_of(k);
    kiln_ok(k, kiln_publish(k, test_upload(k, "kept", 5), "kept"));
    test_alloc(k, 64 * MIB);
    sleep_ms(400);
    check_int(worker_of(k), ==, worker);
    test_disconnect(k);
    wait_until(!process_is_running(worker));
    wait_until(daemon_my_stat(daemon, "usage.workers.used") == 0);
    check_int(daemon_my_stat(daemon, "usage.device_memory.used"), <=, 2 * MIB);
    check_int(daemon_my_stat(daemon, "usage.pinned_memory.used"), ==, 0);
    check_int(daemon_my_stat(daemon, "faults.crash"), ==, 0);

    kiln_buffer buffer;
    k = test_connect();
    kiln_ok(k, kiln_open(k, "kept", &buffer));
    assert_string_equal(test_download(k, buffer, 5), "kept");
}

TEST(memory_freed_behind_queued_work_is_waited_for) {
    for (int several_streams = 0; several_streams < 2; several_streams++) {
        Raw *raw = test_raw(*state);
        if (several_streams)
            raw_ok(raw, "stream", "{}");
        uint64_t buffer = raw_alloc(raw, DEVICE_QUOTA * 6 / 10);
        Hold hold = raw_hold_launch(raw, raw_module(raw), 20000);
        raw_ok(raw, "free", "{handle: %lu}", buffer);
        raw_request(raw, "alloc", "{size: %lu}", DEVICE_QUOTA * 6 / 10);
        sleep_ms(50);
        hold_release(hold);
        raw_receive_ok(raw);
        raw_close(raw);
        wait_for_departures(state);
    }
}

/* Frees 60% of the quota, which the worker that this returns keeps for its next client. */
static pid_t worker_keep_memory(Raw *keeper) {
    raw_ok(keeper, "free", "{handle: %lu}", raw_alloc(keeper, DEVICE_QUOTA * 6 / 10));
    raw_ok(keeper, "sync", "{}");
    return raw_worker(keeper);
}

/* The stopped worker is a second late, as one is that tears down a large context. */
static void alloc_beside_stopped_worker(Raw *asker, pid_t worker) {
    raw_request(asker, "alloc", "{size: %lu}", DEVICE_QUOTA * 6 / 10);
    sleep_ms(1000);
    kill(worker, SIGCONT);
    raw_receive_ok(asker);
}

TEST(memory_that_a_slow_worker_keeps_is_waited_for) {
    Raw *asker = test_raw(*state);
    pid_t worker = worker_keep_memory(test_raw_isolated(*state));
    check_int(kill(worker, SIGSTOP), ==, 0);
    alloc_beside_stopped_worker(asker, worker);
}

TEST(memory_that_a_departing_worker_keeps_is_waited_for) {
    Daemon *daemon =
        test_daemon(.flags = WORDS("--quota-device-memory", "256MiB", "--idle-timeout", "500ms"));
    Raw *asker = test_raw_isolated(daemon);
    Raw *keeper = test_raw(daemon);
    pid_t worker = worker_keep_memory(keeper);
    raw_close(keeper);
    wait_until(value_count(daemon_stats(daemon), "clients") == 1);
    kill(worker, SIGSTOP);
    sleep_ms(700);
    alloc_beside_stopped_worker(asker, worker);
}

TEST(a_worker_that_never_answers_only_delays_the_refusal) {
    Raw *asker = test_raw(*state);
    Raw *holder = test_raw_isolated(*state);
    raw_alloc(holder, DEVICE_QUOTA * 6 / 10);
    pid_t worker = raw_worker(holder);
    check_int(kill(worker, SIGSTOP), ==, 0);
    bool granted = raw_call(asker, "alloc", "{size: %lu}", DEVICE_QUOTA * 6 / 10);
    check_int(kill(worker, SIGCONT), ==, 0);
    check_error(granted, &asker->error, ERR_QUOTA, "device_memory");
}

TEST(slabs_are_counted_and_reused) {
    test_daemon(.flags = WORDS("--quota-slabs", "4"));
    kiln *k = test_connect();
    kiln_buffer buffer = 0;
    for (unsigned i = 0; i < 4; i++)
        buffer = alloc_or_skip(k, 64, KILN_MEMORY_HOST);
    kiln_fails(k, kiln_alloc(k, 64, &(kiln_buffer){0}), KILN_QUOTA, "slabs");
    kiln_ok(k, kiln_free(k, buffer));
    for (unsigned i = 0; i < 1000; i++)
        test_alloc(k, 64);
}

TEST(unused_modules_are_held_to_the_operators_bound) {
    Daemon *daemon = test_daemon(.flags = WORDS("--warm-memory", "1"));
    kiln *k = test_connect();
    for (unsigned round = 1; round <= 2; round++) {
        kiln_module module = test_compile(k, "__global__ void k() {}");
        check_int(daemon_my_stat(daemon, "usage.device_memory.used"), >, 0);
        check_int(daemon_my_stat(daemon, "counters.module_loads"), ==, round);
        kiln_ok(k, kiln_free(k, module));
        wait_until(daemon_my_stat(daemon, "usage.device_memory.used") == 0);
    }
}

#define ALONE(test) cmocka_unit_test_setup(test, wait_for_departures)

int main(void) {
    const struct CMUnitTest tests[] = {
        ALONE(device_memory_goes_to_one_of_two_rivals),
        ALONE(pool_memory_goes_to_one_of_two_rivals),
        ALONE(pinned_memory_goes_to_one_of_two_rivals),
        ALONE(managed_memory_goes_to_one_of_two_rivals),
        ALONE(small_buffers_fill_most_of_the_quota_and_give_it_back),
        ALONE(warm_plans_and_scratch_are_counted_and_given_up),
        ALONE(a_kernels_stack_is_counted),
        ALONE(a_user_has_three_workers),
        cmocka_unit_test(a_full_device_is_not_a_quota),
        cmocka_unit_test(connections_and_handles_are_counted_across_clients),
        cmocka_unit_test(compiles_past_the_quota_wait_their_turn),
        cmocka_unit_test(an_idle_worker_retires_and_names_stay),
        ALONE(memory_freed_behind_queued_work_is_waited_for),
        ALONE(memory_that_a_slow_worker_keeps_is_waited_for),
        cmocka_unit_test(memory_that_a_departing_worker_keeps_is_waited_for),
        ALONE(a_worker_that_never_answers_only_delays_the_refusal),
        cmocka_unit_test(slabs_are_counted_and_reused),
        cmocka_unit_test(unused_modules_are_held_to_the_operators_bound),
    };
    return test_main(tests, setup, NULL);
}
