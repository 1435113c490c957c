/* Deadlines, and the gate that keeps one long kernel from stalling its neighbours. */
#include "tests/integration/fixture.h"

static void launch_endless(Client *c, uint32_t timeout_ms) {
    Hold hold = hold_make(c->k);
    kiln_ok(c->k, launch_with(c, hold, LAUNCH(.timeout_ms = timeout_ms), KILN_BUFFER(hold.buffer)));
}

TEST(an_endless_kernel_ends_at_its_deadline) {
    Client *c = client_open();
    Client *idle = client_open();
    uint64_t model = 0;
    uint64_t timeouts = daemon_my_stat(*state, "faults.timeout");
    client_mix(c, &model, NULL);
    uint64_t start = now_ns();
    launch_endless(c, 200);
    kiln_fails(c->k, kiln_sync(c->k), KILN_TIMEOUT, "hold", "200");
    check_int(now_ns() - start, >=, 200 * NS_PER_MS);
    check_int(kiln_lost(c->k), ==, KILN_LOST_WORK);
    check_int(read_u64(c->k, c->cell), ==, model);
    client_work(idle);
    check_int(daemon_my_stat(*state, "faults.timeout"), ==, timeouts + 1);
}

TEST(a_short_deadline_fires_beside_a_long_kernel) {
    Client *patient = client_open();
    Client *hasty = client_open();
    Hold hold = hold_start(patient, NULL);
    launch_endless(hasty, 100);
    kiln_fails(hasty->k, kiln_sync(hasty->k), KILN_TIMEOUT, "hold", "100");
    hold_release(hold);
    kiln_ok(patient->k, kiln_sync(patient->k));
    client_work(patient);
    client_work(hasty);
}

TEST(the_operator_sets_the_default_and_the_maximum) {
    test_daemon(.flags = WORDS("--default-timeout", "1s", "--max-timeout", "10s"));
    Client *c = client_open(.checked = true);
    kiln *k = c->k;
    kiln_fails(k, launch_with(c, hold, LAUNCH(.timeout_ms = 10001), KILN_BUFFER(c->cell)),
               KILN_LIMIT, "10000");
    kiln_fails(k, kiln_sync_stream(k, 0, 10001), KILN_LIMIT, "10000");

    /* Releases that the worker makes while this client sleeps must not look like stuck work. */
    Client *sleeper = client_open();
    kiln_ok(sleeper->k, kiln_create_stream(sleeper->k, 0, &(kiln_stream){0}));
    kiln_buffer scratch = alloc_or_skip(sleeper->k, 64, KILN_MEMORY_POOL);
    Hold brief = hold_start(sleeper, LAUNCH(.timeout_ms = 10000));
    kiln_ok(sleeper->k, kiln_free(sleeper->k, scratch));
    kiln_ok(sleeper->k, kiln_ping(sleeper->k));
    hold_release(brief);

    /* A launch's own deadline also covers the streams that wait for it. */
    kiln_stream waiting;
    kiln_event event;
    kiln_ok(k, kiln_create_stream(k, 0, &waiting));
    kiln_ok(k, kiln_create_event(k, &event));
    Hold longer = hold_start(c, LAUNCH(.timeout_ms = 10000));
    kiln_ok(k, kiln_record(k, event, 0));
    kiln_ok(k, kiln_wait(k, event, waiting));
    kiln_ok(k, launch_with(c, store, LAUNCH(.stream = waiting), KILN_BUFFER(c->cell), KILN_U32(1)));
    sleep_ms(1300);
    hold_release(longer);
    kiln_ok(k, kiln_sync(k));

    launch_endless(c, 0);
    kiln_fails(k, kiln_sync(k), KILN_TIMEOUT, "hold");
    check_int(kiln_lost(k), ==, KILN_LOST_WORK);
}

TEST(a_stream_that_advances_may_stay_busy) {
    enum { HOLDS = 8 };
    test_daemon(.flags = WORDS("--default-timeout", "1500ms"));
    Client *c = client_open(.checked = true);
    Hold holds[HOLDS];
    for (unsigned i = 0; i < HOLDS; i++)
        holds[i] = hold_make(c->k);
    for (unsigned i = 0; i <= HOLDS; i++) {
        if (i < HOLDS)
            kiln_ok(c->k, launch_one(c, hold, KILN_BUFFER(holds[i].buffer)));
        if (i > 0) {
            sleep_ms(250);
            hold_release(holds[i - 1]);
        }
    }
    kiln_ok(c->k, kiln_sync(c->k));
}

TEST(a_request_that_expires_while_queued_fails_alone) {
    Client *c = client_open(.checked = true);
    kiln *k = c->k;
    pid_t worker = worker_of(k);
    uint64_t model = 0;
    Hold hold = hold_start(c, NULL);
    client_mix(c, &model, NULL);
    kiln_fails(k, kiln_sync_stream(k, 0, 30), KILN_TIMEOUT, "30");
    kiln_fails(k, kiln_read_on(k, c->cell, 0, &(char){0}, 1, 0, 30), KILN_TIMEOUT, "30");
    kiln_fails(k, launch_with(c, mix, LAUNCH(.timeout_ms = 30), KILN_BUFFER(c->cell), KILN_U32(1)),
               KILN_TIMEOUT, "30");
    check_int(kiln_lost(k), ==, 0);
    hold_release(hold);
    check_int(read_u64(k, c->cell), ==, model);
    check_int(worker_of(k), ==, worker);
}

TEST(a_client_that_exits_mid_kernel_leaves_nothing) {
    Daemon *daemon = test_daemon(.flags = WORDS("--quota-device-memory", "128MiB"));
    Client *neighbour = client_open();
    Client *c = client_open();
    pid_t worker = worker_of(c->k);
    test_alloc(c->k, 80 * MIB);
    Hold hold = hold_start(c, NULL);
    test_disconnect(c->k);
    wait_until(!process_is_running(worker));
    assert_false(hold.flags->finished);
    wait_until(value_count(daemon_stats(daemon), "clients") == 1);
    check_int(daemon_my_stat(daemon, "faults.timeout"), ==, 0);
    test_alloc(neighbour->k, 80 * MIB);
    client_work(neighbour);
}

/* A whole short job that needs nothing that is not warm. */
static void visit(Daemon *daemon) {
    uint64_t clients = daemon_stat(daemon, "devices.0.clients");
    Client *c = client_open();
    kiln *k = c->k;
    kiln_module module = test_compile(k, globals_source);
    kiln_ok(k, kiln_launch(k, test_kernel(k, module, "count"), kiln_dim1(1), kiln_dim1(1),
                           ARGS(KILN_BUFFER(c->cell)), NULL));
    check_int(read_u32(k, c->cell), ==, 17);
    kiln_buffer device = test_alloc(k, 4 * MIB + random_below(8 * MIB));
    kiln_buffer host = alloc_or_skip(k, 4096, KILN_MEMORY_HOST);
    kiln_ok(k, kiln_copy(k, host, 0, device, 0, 4096, 0));
    kiln_ok(k, kiln_free(k, device));
    kiln_ok(k, kiln_free(k, host));
    client_work(c);
    test_disconnect(k);
    wait_until(daemon_stat(daemon, "devices.0.clients") == clients);
}

TEST(neighbours_come_and_go_while_a_kernel_runs) {
    Daemon *daemon = test_daemon(.flags = WORDS("--default-timeout", "20s"));
    Client *holder = client_open();
    Client *neighbour = client_open();
    visit(daemon);
    Hold hold = hold_start(holder, NULL);
    uint64_t holds = daemon_my_stat(daemon, "counters.gate_holds");
    uint64_t slowest = 0;
    for (unsigned round = 0; round < 20; round++) {
        visit(daemon);
        uint64_t start = now_ns();
        client_work(neighbour);
        slowest = max_u64(slowest, now_ns() - start);
    }
    check_int(daemon_my_stat(daemon, "counters.gate_holds"), ==, holds);
    hold_release(hold);
    kiln_ok(holder->k, kiln_sync(holder->k));
    print_message("the neighbour's slowest launch and read took %.2f ms\n", (double)slowest / 1e6);
}

/* A daemon whose cache holds kernels/globals.cu, and whose only worker has not loaded it. */
static Daemon *daemon_with_cold_module(void) {
    Daemon *daemon =
        test_daemon(.flags = WORDS("--default-timeout", "20s", "--quota-workers", "1"));
    kiln *k = test_connect(.isolated = true);
    test_compile(k, globals_source);
    test_disconnect(k);
    return daemon;
}

TEST(a_load_is_served_while_kernels_overlap_without_a_pause) {
    Daemon *daemon = daemon_with_cold_module();
    Client *clients[] = {client_open(), client_open()};
    Hold holds[] = {hold_start(clients[0], NULL), hold_make(clients[1]->k)};
    uint64_t gate_holds = daemon_my_stat(daemon, "counters.gate_holds");
    Raw *loader = test_raw(daemon);
    raw_request(loader, "compile", "{source: %s}", globals_source);
    unsigned running = 0;
    for (; !raw_poll(loader, 5); running = !running) {
        Hold next = holds[!running];
        *next.flags = (HoldFlags){0};
        kiln_ok(clients[!running]->k,
                launch_one(clients[!running], hold, KILN_BUFFER(next.buffer)));
        /* The next kernel starts before this one is let go, unless the gate holds it back. */
        (void)eventually(500, next.flags->started);
        hold_release(holds[running]);
        wait_until(next.flags->started);
    }
    check_ok(!loader->reply.error, &loader->error);
    hold_release(holds[running]);
    check_int(daemon_my_stat(daemon, "counters.gate_holds"), >, gate_holds);
}

TEST(a_load_that_expires_at_the_gate_opens_it_again) {
    daemon_with_cold_module();
    Client *neighbour = client_open();
    Hold hold = hold_start(client_open(), NULL);
    kiln *k = test_connect();
    kiln_compile_options options = {sizeof options, .timeout_ms = 400};
    kiln_module module;
    kiln_fails(k, kiln_compile(k, globals_source, &options, &module), KILN_TIMEOUT, "400");
    client_work(neighbour);
    hold_release(hold);
    test_compile(k, globals_source);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_endless_kernel_ends_at_its_deadline),
        cmocka_unit_test(a_short_deadline_fires_beside_a_long_kernel),
        cmocka_unit_test(the_operator_sets_the_default_and_the_maximum),
        cmocka_unit_test(a_stream_that_advances_may_stay_busy),
        cmocka_unit_test(a_request_that_expires_while_queued_fails_alone),
        cmocka_unit_test(a_client_that_exits_mid_kernel_leaves_nothing),
        cmocka_unit_test(neighbours_come_and_go_while_a_kernel_runs),
        cmocka_unit_test(a_load_is_served_while_kernels_overlap_without_a_pause),
        cmocka_unit_test(a_load_that_expires_at_the_gate_opens_it_again),
    };
    return test_main(tests, setup_daemon, NULL);
}
