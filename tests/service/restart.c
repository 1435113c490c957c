/* SIGUSR2: the supervisor executes itself anew, and its clients notice only a pause. */
#include <signal.h>

#include "tests/integration/fixture.h"

static unsigned log_count(const Daemon *daemon, const char *text) {
    CLEANUP(pointer_free) char *log = file_slurp(daemon->log, NULL);
    unsigned count = 0;
    for (const char *at = log; at && (at = strstr(at, text)); at++)
        count++;
    return count;
}

/* Returns how many starts there have been, for restart_await. */
static unsigned restart_begin(const Daemon *daemon) {
    unsigned starts = log_count(daemon, "ready on");
    unsigned restarts = log_count(daemon, "restarting once");
    check_int(kill(daemon->pid, SIGUSR2), ==, 0);
    wait_until(log_count(daemon, "restarting once") > restarts);
    return starts;
}

static void restart_await(const Daemon *daemon, unsigned starts) {
    wait_until(log_count(daemon, "ready on") > starts);
}

static void restart(const Daemon *daemon) {
    restart_await(daemon, restart_begin(daemon));
}

static uint32_t counter_next(Client *c, kiln_module module) {
    kiln_ok(c->k, kiln_launch(c->k, test_kernel(c->k, module, "count"), kiln_dim1(1), kiln_dim1(1),
                              ARGS(KILN_BUFFER(c->cell)), NULL));
    return read_u32(c->k, c->cell);
}

TEST(idle_clients_keep_their_connection_and_all_they_had) {
    Client *clients[] = {client_open(), client_open(.no_ring = true),
                         client_open(.isolated = true)};
    Raw *raw = test_raw(*state);
    uint64_t cell = raw_alloc(raw, 8);
    raw_ok(raw, "write", "{buffer: %lu, data: %p}", cell, BIN("\x2a", 1));
    kiln_buffer buffers[COUNT_OF(clients)];
    kiln_module modules[COUNT_OF(clients)];
    uint32_t counts[COUNT_OF(clients)];
    for (unsigned i = 0; i < COUNT_OF(clients); i++) {
        buffers[i] = test_alloc(clients[i]->k, 33 * MIB);
        pattern_put(clients[i], KILN_BUFFER(buffers[i]), 33 * MIB, i);
        modules[i] = test_compile(clients[i]->k, globals_source);
        counts[i] = counter_next(clients[i], modules[i]);
    }
    uint64_t used = daemon_my_stat(*state, "usage.slabs.used");
    pid_t worker = raw_worker(raw);
    /* The second may come before the clients have been given to a worker again. */
    restart(*state);
    restart(*state);
    check_int(raw_read_u64(raw, cell), ==, 42);
    check_int(raw_worker(raw), !=, worker);
    for (unsigned i = 0; i < COUNT_OF(clients); i++) {
        pattern_check(clients[i], KILN_U64(address_of(clients[i]->k, buffers[i])), 33 * MIB, i);
        check_int(counter_next(clients[i], modules[i]), >, counts[i]);
    }
    check_int(worker_of(clients[0]->k), ==, worker_of(clients[1]->k));
    check_int(worker_of(clients[0]->k), !=, worker_of(clients[2]->k));
    check_int(daemon_my_stat(*state, "usage.slabs.used"), ==, used);
    check_int(daemon_my_stat(*state, "usage.connections.used"), ==, 4);

    for (unsigned i = 0; i < COUNT_OF(clients); i++)
        test_disconnect(clients[i]->k);
    raw_close(raw);
    wait_until(daemon_my_stat(*state, "usage.slabs.used") == 0);
}

TEST(work_in_flight_finishes_and_a_newcomer_waits) {
    Client *c = client_open();
    uint64_t model = 0;
    Hold hold = hold_start(c, NULL);
    for (int i = 0; i < 5; i++)
        client_mix(c, &model, NULL);
    unsigned starts = restart_begin(*state);
    Raw *newcomer = test_raw_silent(*state);
    raw_request(newcomer, "hello", "{version: 1}");
    for (int i = 0; i < 5; i++)
        client_stir(c, &model, NULL);
    hold_release(hold);
    check_int(read_u64(c->k, c->cell), ==, model);
    raw_receive_ok(newcomer);
    restart_await(*state, starts);
}

TEST(a_session_that_awaits_its_resume_keeps_its_verdict) {
    Client *c = client_open();
    uint64_t model = 0;
    client_mix(c, &model, NULL);
    kiln_ok(c->k, kiln_sync(c->k));
    pid_t worker = worker_of(c->k);
    hold_start(c, NULL);
    worker_kill(worker);
    wait_until(daemon_my_stat(*state, "faults.crash") == 1);
    restart(*state);
    kiln_fails(c->k, kiln_sync(c->k), KILN_INTERRUPTED, "killed");
    check_int(kiln_lost(c->k), ==, KILN_LOST_WORK);
    check_int(read_u64(c->k, c->cell), ==, model);
}

TEST(a_kernel_that_outlasts_the_drain_costs_only_its_own_work) {
    Daemon *daemon = test_daemon(.flags = WORDS("--drain-timeout", "2s"));
    Client *c = client_open();
    Client *idle = client_open();
    hold_start(c, NULL);
    restart(daemon);
    kiln_fails(c->k, kiln_sync(c->k), KILN_INTERRUPTED, "restarted");
    client_work(c);
    client_work(idle);
}

TEST(new_settings_apply_and_unsound_ones_prevent_the_restart) {
    char path[PATH_MAX];
    scratch_path(path, "kilnd.conf");
    assert_true(file_put(path, str_from("")));
    Daemon *daemon = test_daemon(.flags = WORDS("--config", path));
    Client *c = client_open();
    kiln_buffer buffer = test_alloc(c->k, 40 * MIB);
    pattern_put(c, KILN_BUFFER(buffer), 40 * MIB, 7);
    kiln_ok(c->k, kiln_publish(c->k, buffer, "bank \u00e9"));
    test_disconnect(c->k);

    assert_true(file_put(path, str_from("[quota]\nworkers = many\n")));
    check_int(kill(daemon->pid, SIGUSR2), ==, 0);
    wait_until(daemon_log_has(daemon, "not restarting"));
    assert_true(daemon_log_has(daemon, ":2: workers"));
    assert_true(file_put(path, str_from("[quota]\nhandles = 777\n")));
    restart(daemon);
    check_int(daemon_my_stat(daemon, "usage.handles.limit"), ==, 777);
    check_int(daemon_my_stat(daemon, "usage.device_memory.used"), ==, 40 * MIB);
    c = client_open();
    kiln_ok(c->k, kiln_open(c->k, "bank \u00e9", &buffer));
    pattern_check(c, KILN_BUFFER(buffer), 40 * MIB, 7);
}

TEST(a_user_whom_the_new_settings_do_not_admit_is_dropped) {
    skip_without_root();
    skip_without_gpu(); /* the CPU device admits no other user to begin with */
    char path[PATH_MAX];
    scratch_path(path, "kilnd.conf");
    assert_true(file_put(path, str_from("")));
    Daemon *daemon = shared_daemon(WORDS("--config", path));
    kiln *other = connect_as(OTHER_UID);
    kiln *own = test_connect();
    assert_true(file_put(path, str_from("[daemon]\ninstrumented = true\n")));
    restart(daemon);
    kiln_ok(own, kiln_ping(own));
    assert_true(daemon_log_has(daemon, "serves only uid 0"));
    kiln_fails(other, kiln_ping(other), KILN_DISCONNECTED, "dropped");
}

TEST(a_stop_during_a_restart_stops) {
    Daemon *daemon = test_daemon();
    Client *c = client_open();
    Hold hold = hold_start(c, NULL);
    restart_begin(daemon);
    check_int(kill(daemon->pid, SIGTERM), ==, 0);
    wait_until(daemon_log_has(daemon, "stopping"));
    hold_release(hold);
    check_int(daemon_wait_exit(daemon, 20000), ==, 0);
    check_int(access(daemon->socket, F_OK), ==, -1);
    kiln_fails(c->k, kiln_sync(c->k), KILN_DISCONNECTED, "stopped");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(idle_clients_keep_their_connection_and_all_they_had),
        cmocka_unit_test(work_in_flight_finishes_and_a_newcomer_waits),
        cmocka_unit_test(a_session_that_awaits_its_resume_keeps_its_verdict),
        cmocka_unit_test(a_kernel_that_outlasts_the_drain_costs_only_its_own_work),
        cmocka_unit_test(new_settings_apply_and_unsound_ones_prevent_the_restart),
        cmocka_unit_test(a_user_whom_the_new_settings_do_not_admit_is_dropped),
        cmocka_unit_test(a_stop_during_a_restart_stops),
    };
    return test_main(tests, setup_daemon, NULL);
}
