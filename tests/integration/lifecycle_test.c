/* The daemon's start and end, its socket, its children and its devices. */
#include <signal.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include "tests/integration/fixture.h"

enum { CHILDREN_MAX = 16 };

static void check_all_ended(const pid_t *pids, unsigned count) {
    for (unsigned i = 0; i < count; i++)
        wait_until(!process_is_running(pids[i]));
}

static bool hello_passes(const Daemon *daemon) {
    Raw raw;
    bool passed = raw_open(&raw, daemon->socket);
    raw_close(&raw);
    return passed;
}

TEST(sigterm_lets_work_in_flight_finish) {
    Daemon *daemon = test_daemon();
    Raw *idle = test_raw(daemon);
    Raw *busy = test_raw(daemon);
    Hold hold = raw_hold_launch(busy, raw_module(busy), 20000);
    raw_request(busy, "sync", "{}");
    wait_until(hold.flags->started);
    pid_t children[CHILDREN_MAX];
    unsigned count = process_children(daemon->pid, children, CHILDREN_MAX);

    kill(daemon->pid, SIGTERM);
    wait_until(!hello_passes(daemon));
    sleep_ms(100);
    hold_release(hold);
    raw_receive_ok(busy);
    check_int(daemon_wait_exit(daemon, 20000), ==, 0);
    assert_true(raw_wait_closed(idle));
    check_int(access(daemon->socket, F_OK), ==, -1);
    check_all_ended(children, count);
}

TEST(sigterm_does_not_wait_for_ever) {
    Daemon *daemon = test_daemon(.flags = WORDS("--drain-timeout", "200ms"));
    Client *c = client_open();
    pid_t worker = worker_of(c->k);
    hold_start(c, NULL);
    test_daemon_stop(daemon);
    check_all_ended(&worker, 1);
    check_int(kiln_sync(c->k), !=, KILN_OK);
}

TEST(children_die_with_the_daemon_and_its_stale_socket_is_replaced) {
    Daemon *first = test_daemon();
    hold_start(client_open(), NULL);
    pid_t children[CHILDREN_MAX];
    unsigned count = process_children(first->pid, children, CHILDREN_MAX);
    check_int(count, >=, 1);
    kill(first->pid, SIGKILL);
    check_int(daemon_wait_exit(first, 10000), ==, 128 + SIGKILL);
    check_all_ended(children, count);
    check_int(access(first->socket, F_OK), ==, 0);
    test_raw(test_daemon(.socket = first->socket));
}

static void check_start_refused(Daemon *daemon, const char *text) {
    int status = daemon_wait_exit(daemon, 60000);
    check(status == 1 || status == 2, "the exit status is %d", status);
    check(daemon_log_has(daemon, text), "the log lacks \"%s\"", text);
}

TEST(a_live_socket_or_another_file_is_left_alone) {
    Daemon *live = test_daemon();
    struct stat status;
    check_start_refused(test_daemon_unready(.socket = live->socket), live->socket);
    check_int(daemon_stat(live, "pid"), ==, live->pid);
    check_int(stat(live->socket, &status), ==, 0);
    check_int(status.st_mode & 0777, ==, 0600);

    char path[PATH_MAX];
    scratch_path(path, "precious");
    assert_true(file_put(path, str_from("text")));
    check_start_refused(test_daemon_unready(.socket = path), path);
    assert_true(stat(path, &status) == 0 && status.st_size == 4);

    scratch_path(path, memset(test_memory(121), 'x', 120));
    check_start_refused(test_daemon_unready(.socket = path), "long");
}

TEST(the_cpu_device_is_never_chosen_silently) {
    Daemon *daemon =
        test_daemon_unready(.device = "", .environment = WORDS("CUDA_VISIBLE_DEVICES="));
    check_start_refused(daemon, "--device cpu");
    check_int(access(daemon->socket, F_OK), ==, -1);
}

static bool proc_file_has(pid_t pid, const char *name, const char *text) {
    char path[64];
    snprintf(path, sizeof path, "/proc/%d/%s", pid, name);
    CLEANUP(pointer_free) char *contents = file_slurp(path, NULL);
    if (!contents || !*contents)
        test_skip("only root may look into a worker");
    return strstr(contents, text);
}

TEST(a_worker_is_confined_and_libraries_are_kept_apart) {
    Daemon *daemon = test_daemon();
    pid_t worker = worker_of(client_open()->k);
    assert_true(proc_file_has(worker, "status", "NoNewPrivs:\t1"));
    assert_true(proc_file_has(worker, "status", "Seccomp:\t2"));
    for (const char *const *name = WORDS("libcuda", "libcufft", "libnvrtc"); *name; name++)
        check(!proc_file_has(daemon->pid, "maps", *name) &&
                  (test_on_gpu() || !proc_file_has(worker, "maps", *name)),
              "%s is loaded", *name);
    check_int(proc_file_has(worker, "maps", "libfftw"), ==, !test_on_gpu());
}

TEST(a_dead_spare_is_replaced_and_a_used_worker_is_no_spare) {
    Daemon *daemon = test_daemon();
    pid_t spare = 0;
    wait_until(daemon_stat(daemon, "devices.0.spares") == 1);
    wait_until(process_children(daemon->pid, &spare, 1) == 1);
    worker_kill(spare);
    kiln *k = test_connect(.isolated = true);
    pid_t used = worker_of(k);
    test_disconnect(k);
    check_all_ended(&used, 1);
    wait_until(daemon_stat(daemon, "devices.0.spares") == 1);
}

enum { FD_LIMIT = 160 };

static void fds_limit(void) {
    setrlimit(RLIMIT_NOFILE, &(struct rlimit){FD_LIMIT, FD_LIMIT});
}

TEST(running_out_of_descriptors_is_survived) {
    Daemon *daemon = test_daemon(.before_exec = fds_limit);
    Client *c = client_open();
    Raw *flood[FD_LIMIT + 20];
    wait_until(daemon_stat(daemon, "devices.0.spares") == 1);
    for (size_t i = 0; i < COUNT_OF(flood); i++)
        flood[i] = test_raw_silent(daemon);
    sleep_ms(100);
    uint64_t busy_ms = process_cpu_ms(daemon->pid);
    sleep_ms(500);
    check_int(process_cpu_ms(daemon->pid) - busy_ms, <, 200); /* it does not spin on accept */
    client_work(c);
    for (size_t i = 0; i < COUNT_OF(flood); i++)
        raw_close(flood[i]);
    wait_until(hello_passes(daemon));

    /* Each host buffer takes one of the supervisor's descriptors. */
    kiln_buffer buffer;
    kiln_code code = KILN_OK;
    for (unsigned i = 0; i < FD_LIMIT && !code; i++)
        code = alloc_kind(c->k, 4096, KILN_MEMORY_HOST, &buffer);
    check(code == KILN_LIMIT || code == KILN_QUOTA, "got %s: %s", kiln_code_name(code),
          kiln_error(c->k));
    client_work(c);
    test_disconnect(c->k);
    wait_until(process_fd_count(daemon->pid) < FD_LIMIT / 2);
    client_work(client_open());
}

static uint32_t device_of(const kiln *k) {
    return kiln_device_info(k)->index;
}

TEST(a_client_picks_a_device_or_gets_the_least_loaded) {
    if (test_on_gpu())
        test_skip("this uses several CPU devices");
    Daemon *daemon = test_daemon(.device = "cpu:3", .flags = WORDS("--quota-workers", "8"));
    check_int(value_count(daemon_stats(daemon), "devices"), ==, 3);
    unsigned used = 0;
    for (unsigned i = 0; i < 3; i++)
        used |= 1U << device_of(test_connect(.isolated = true));
    check_int(used, ==, 7);

    Client *picked = client_open(.device = 2, .pick_device = true);
    check_int(device_of(picked->k), ==, 2);

    kiln_ok(picked->k, kiln_publish(picked->k, test_alloc(picked->k, 8), "bank"));
    Client *elsewhere = client_open(.device = 0, .pick_device = true);
    check_int(device_of(test_connect()), ==, 1);
    kiln_buffer buffer;
    kiln_fails(elsewhere->k, kiln_open(elsewhere->k, "bank", &buffer), KILN_BAD_ARGUMENT, "bank");

    Hold hold = hold_start(elsewhere, NULL);
    client_fault(picked);
    client_work(picked);
    kiln_ok(picked->k, kiln_open(picked->k, "bank", &buffer));
    hold_release(hold);
    client_work(elsewhere);
    check_int(device_of(test_connect()), ==, 2); /* a tie goes to where the names are */
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(sigterm_lets_work_in_flight_finish),
        cmocka_unit_test(sigterm_does_not_wait_for_ever),
        cmocka_unit_test(children_die_with_the_daemon_and_its_stale_socket_is_replaced),
        cmocka_unit_test(a_live_socket_or_another_file_is_left_alone),
        cmocka_unit_test(the_cpu_device_is_never_chosen_silently),
        cmocka_unit_test(a_worker_is_confined_and_libraries_are_kept_apart),
        cmocka_unit_test(a_dead_spare_is_replaced_and_a_used_worker_is_no_spare),
        cmocka_unit_test(running_out_of_descriptors_is_survived),
        cmocka_unit_test(a_client_picks_a_device_or_gets_the_least_loaded),
    };
    return test_main(tests, NULL, NULL);
}
