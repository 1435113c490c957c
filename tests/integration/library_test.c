/* What kiln.h promises about the process that uses it. */
#include <pthread.h>
#include <signal.h>

#include "tests/integration/fixture.h"

TEST(the_ring_is_used_unless_declined) {
    uint64_t rings = daemon_my_stat(*state, "counters.rings");
    for (int no_ring = 1; no_ring >= 0; no_ring--) {
        Client *c = client_open(.no_ring = no_ring);
        for (unsigned i = 0; i < 200; i++)
            client_work(c);
        check_int(daemon_my_stat(*state, "counters.rings"), ==, rings + !no_ring);
    }
}

TEST(a_refused_post_is_returned_by_the_next_call_that_waits) {
    Client *c = client_open();
    kiln *k = c->k;
    uint64_t model = 0;
    client_mix(c, &model, NULL);
    kiln_ok(k, launch_one(c, mix, KILN_BUFFER(c->cell), KILN_F64(1)));
    client_mix(c, &(uint64_t){0}, NULL);
    kiln_fails(k, kiln_free(k, c->cell), KILN_BAD_ARGUMENT, "launch", "mix", "f64");
    check_int(read_u64(k, c->cell), ==, model);
}

TEST(a_child_neither_uses_nor_ends_its_parents_connection) {
    Client *c = client_open();
    for (int closes = 0; closes < 2; closes++) {
        pid_t child = process_fork();
        if (child == 0) {
            kiln_fails(c->k, launch_one(c, wild_write, KILN_U64(WILD_ADDRESS)), KILN_FORKED, "");
            kiln_fails(c->k, kiln_sync(c->k), KILN_FORKED, "");
            if (closes)
                kiln_close(c->k);
            client_work(client_open());
            _exit(0);
        }
        check_int(process_wait(child, 60000), ==, 0);
        client_work(c);
    }
}

TEST(a_child_does_not_keep_its_parents_session_alive) {
    kiln *k = test_connect(.name = "parent");
    volatile bool *done = test_map(-1, sizeof *done);
    pid_t child = process_fork();
    if (child == 0)
        _exit(!eventually(60000, *done));
    test_disconnect(k);
    bool freed =
        eventually(10000, !value_find_text(daemon_stats(*state), "clients", "name", "parent"));
    *done = true;
    check_int(process_wait(child, 10000), ==, 0);
    assert_true(freed);
}

static void outlive_the_daemon(Daemon *daemon, bool no_ring) {
    signal(SIGPIPE, SIG_DFL);
    kiln *k = test_connect(.no_ring = no_ring);
    kiln_buffer buffer = test_alloc(k, MIB);
    pid_t worker = worker_of(k);
    kill(daemon->pid, SIGKILL);
    wait_until(!process_is_running(worker));
    kiln_fails(k, kiln_write(k, buffer, 0, test_memory(MIB), MIB), KILN_DISCONNECTED, "");
    kiln_fails(k, kiln_sync(k), KILN_DISCONNECTED, "");
    kiln_close(k);
}

TEST(a_dead_daemon_is_an_error_with_no_signal_and_no_printing) {
    for (int no_ring = 0; no_ring < 2; no_ring++) {
        Daemon *daemon = test_daemon();
        int output = test_memfd(0, 0);
        pid_t child = process_fork();
        if (child == 0) {
            dup2(output, STDOUT_FILENO);
            dup2(output, STDERR_FILENO);
            outlive_the_daemon(daemon, no_ring);
            fflush(NULL);
            _exit(0);
        }
        int status = process_wait(child, 60000);
        char printed[2048] = "";
        check(pread(output, printed, sizeof printed - 1, 0) == 0 && status == 0,
              "the client ended with %d and printed: %s", status, printed);
        check_int(daemon_wait_exit(daemon, 10000), ==, 128 + SIGKILL);
    }
}

TEST(a_missing_daemon_is_named) {
    char path[PATH_MAX];
    scratch_path(path, "nobody-listens");
    kiln *k = NULL;
    kiln_code code = kiln_connect(&k, &(kiln_options){sizeof(kiln_options), .socket = path});
    kiln_fails(k, code, KILN_DISCONNECTED, path);
    kiln_fails(k, kiln_sync(k), KILN_DISCONNECTED, "");
    kiln_close(k);
}

static bool interrupt_at_third(void *calls) {
    return ++*(unsigned *)calls == 3;
}

TEST(a_cancelled_wait_leaves_the_connection_usable) {
    Client *c = client_open();
    unsigned calls = 0;
    Hold hold = hold_start(c, NULL);
    kiln_set_interrupt(c->k, interrupt_at_third, &calls);
    kiln_fails(c->k, kiln_read(c->k, c->cell, 0, &(char){0}, 1), KILN_CANCELLED, "");
    kiln_set_interrupt(c->k, NULL, NULL);
    hold_release(hold);
    client_work(c);
}

typedef struct {
    Client *client;
    uint64_t model;
    kiln_code code;
} Lane;

static void *lane_run(void *argument) {
    Lane *lane = argument;
    Client *c = lane->client;
    for (uint32_t i = 0; i < 2000 && !lane->code; i++) {
        uint32_t value = (uint32_t)(uintptr_t)lane + i;
        lane->code = launch_one(c, mix, KILN_BUFFER(c->cell), KILN_U32(value));
        lane->model = model_mix(lane->model, value);
        kiln_buffer buffer = 0;
        if (!lane->code && i % 200 < 5)
            lane->code = kiln_alloc(c->k, (uint64_t)1000 << i % 13, &buffer);
        if (!lane->code && buffer)
            lane->code = i % 2 ? kiln_free(c->k, buffer) : kiln_sync(c->k);
    }
    return NULL;
}

TEST(threads_with_a_connection_each_work_at_once) {
    enum { THREADS = 6 };
    Lane lanes[THREADS];
    pthread_t threads[THREADS];
    for (unsigned i = 0; i < THREADS; i++)
        lanes[i] = (Lane){client_open(.no_ring = i % 2)};
    for (unsigned i = 0; i < THREADS; i++)
        check_int(pthread_create(&threads[i], NULL, lane_run, &lanes[i]), ==, 0);
    for (unsigned i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
    for (unsigned i = 0; i < THREADS; i++) {
        Client *c = lanes[i].client;
        kiln_ok(c->k, lanes[i].code);
        check_int(read_u64(c->k, c->cell), ==, lanes[i].model);
    }
}

TEST(closing_returns_every_descriptor) {
    unsigned before = process_fd_count(getpid());
    kiln *k = test_connect();
    kiln_buffer buffer;
    void *mapped;
    kiln_ok(k, kiln_alloc_host(k, 4096, &buffer, &mapped));
    client_fault(client_from(k));
    test_download(k, test_alloc(k, 8 * MIB), 8 * MIB);
    test_disconnect(k);
    check_int(process_fd_count(getpid()), ==, before);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_ring_is_used_unless_declined),
        cmocka_unit_test(a_refused_post_is_returned_by_the_next_call_that_waits),
        cmocka_unit_test(a_child_neither_uses_nor_ends_its_parents_connection),
        cmocka_unit_test(a_child_does_not_keep_its_parents_session_alive),
        cmocka_unit_test(a_dead_daemon_is_an_error_with_no_signal_and_no_printing),
        cmocka_unit_test(a_missing_daemon_is_named),
        cmocka_unit_test(a_cancelled_wait_leaves_the_connection_usable),
        cmocka_unit_test(threads_with_a_connection_each_work_at_once),
        cmocka_unit_test(closing_returns_every_descriptor),
    };
    return test_main(tests, setup_daemon, NULL);
}
