/* Listing and cancelling jobs, and what a deadline or a cancel means for libkiln's caller. */
#include <pthread.h>
#include <signal.h>

#include "tests/integration/fixture.h"

/* The compiler would need hours to expand this. */
static const char endless_source[] =
    "template <int n> constexpr int f() {\n"
    "    int s = 0; for (int i = 0; i < 9000; i++) s += i % 7;\n"
    "    return s; }\n"
    "template <int n, long m> struct T {\n"
    "    static const int v = f<int(m)>() % 2 +\n"
    "        T<n - 1, 2 * m>::v % 2 + T<n - 1, 2 * m + 1>::v % 2; };\n"
    "template <long m> struct T<0, m> { static const int v = 1; };\n"
    "__global__ void slow(int *x) { *x = T<28, 1>::v; }\n";

static uint64_t client_id(kiln *k) {
    return map_u64(map_get(test_call(k, "stats", "{}"), "self"), "id");
}

static Value job_of(Daemon *daemon, uint64_t client) {
    return value_find_u64(daemon_stats(daemon), "jobs", "client", client);
}

static double gpu_seconds(Daemon *daemon, uint64_t client) {
    return map_f64(value_find_u64(daemon_stats(daemon), "clients", "id", client), "gpu_s");
}

TEST(a_running_kernel_is_listed_with_its_time_and_memory) {
    Client *c = client_open(.name = "lister");
    uint64_t id = client_id(c->k);
    test_alloc(c->k, 40 * MIB);
    kiln_ok(c->k, kiln_sync(c->k));
    assert_null(job_of(*state, id));
    uint64_t start = now_ns();
    Hold hold = hold_start(c, NULL);
    uint64_t started = now_ns();
    double before = gpu_seconds(*state, id);
    Value job = job_of(*state, id);
    uint64_t job_id = map_u64(job, "id");
    check_text(value_show(job), "lister", "hold", "running");
    check_int(map_u64(job, "pid"), ==, getpid());

    wait_until(gpu_seconds(*state, id) > before + 0.2);
    Value client = value_find_u64(daemon_stats(*state), "clients", "id", id);
    check_int(map_u64(client, "device_memory"), >=, 40 * MIB);
    check_int(map_u64(client, "pinned_memory"), >, 0);
    check_int((map_f64(client, "gpu_s") - before) * 1e9, <, now_ns() - start + NS_PER_S / 2);
    uint64_t at_least = now_ns() - started;
    job = value_find_u64(test_call(c->k, "jobs", "{}"), "jobs", "client", id);
    check_int(map_u64(job, "id"), ==, job_id);
    check_int(map_f64(job, "seconds") * 1e9, <=, now_ns() - start);
    check_int(map_f64(job, "seconds") * 1e9, >=, at_least);

    hold_release(hold);
    kiln_ok(c->k, kiln_sync(c->k));
    wait_until(!job_of(*state, id));
    /* A finished job's number stops nothing that came later. */
    hold = hold_start(c, NULL);
    kiln_fails(c->k, kiln_cancel_job(c->k, job_id), KILN_BAD_ARGUMENT, "finished");
    hold_release(hold);
    kiln_ok(c->k, kiln_sync(c->k));
}

TEST(a_cancel_stops_one_clients_kernel_and_no_other) {
    Client *c = client_open();
    Client *neighbour = client_open();
    uint64_t id = client_id(c->k);
    uint64_t model = 0;
    client_mix(c, &model, NULL);
    kiln_ok(c->k, kiln_sync(c->k));
    Hold sound = hold_start(neighbour, NULL);
    hold_start(c, NULL);

    Raw *asker = test_raw_silent(*state);
    uint64_t job = map_u64(job_of(*state, id), "id");
    check_int(map_u64(raw_ok(asker, "cancel", "{job: %lu}", job), "job"), ==, job);
    /* It hears while the neighbour's kernel still keeps the worker alive. */
    kiln_fails(c->k, kiln_sync(c->k), KILN_CANCELLED, "cancel");
    check_int(kiln_lost(c->k), ==, KILN_LOST_WORK);
    hold_release(sound);
    kiln_ok(neighbour->k, kiln_sync(neighbour->k));
    check_int(read_u64(c->k, c->cell), ==, model);
    client_work(neighbour);
}

TEST(a_late_client_hears_once_and_may_stop_waiting_for_its_resume) {
    Client *c = client_open();
    Client *neighbour = client_open();
    Hold sound = hold_start(neighbour, NULL);
    hold_start(c, LAUNCH(.timeout_ms = 200));
    kiln_fails(c->k, kiln_sync(c->k), KILN_TIMEOUT, "hold", "200");
    kiln_set_interrupt(c->k, interrupt_always, NULL);
    kiln_fails(c->k, kiln_ping(c->k), KILN_CANCELLED, "waiting");
    kiln_set_interrupt(c->k, NULL, NULL);
    hold_release(sound);
    kiln_ok(neighbour->k, kiln_sync(neighbour->k));
    client_work(c);
}

static kiln *_Atomic to_cancel;

static void signal_cancel(int number) {
    (void)number;
    kiln_cancel(to_cancel); // NOLINT(bugprone-signal-handler,cert-sig30-c): it is made for this
}

TEST(a_signal_handler_may_cancel) {
    Client *c = client_open();
    kiln_cancel(c->k);
    client_work(c);
    hold_start(c, NULL);
    to_cancel = c->k;
    struct sigaction old;
    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = signal_cancel}, &old);
    timer_t timer;
    struct sigevent event = {.sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGUSR1};
    check_int(timer_create(CLOCK_MONOTONIC, &event, &timer), ==, 0);
    timer_settime(timer, 0, &(struct itimerspec){.it_value.tv_nsec = 100 * NS_PER_MS}, NULL);
    kiln_code code = kiln_sync(c->k);
    timer_delete(timer);
    sigaction(SIGUSR1, &old, NULL);
    kiln_fails(c->k, code, KILN_CANCELLED, "cancel");
    client_work(c);
}

TEST(an_interrupted_wait_and_a_cancel_leave_the_next_call_clean) {
    Client *c = client_open();
    hold_start(c, NULL);
    kiln_set_interrupt(c->k, interrupt_always, NULL);
    kiln_fails(c->k, kiln_sync(c->k), KILN_CANCELLED, "waiting");
    kiln_set_interrupt(c->k, NULL, NULL);
    kiln_cancel(c->k);
    client_work(c);
}

static void *compile_endlessly(void *k) {
    kiln_module module;
    return (void *)(intptr_t)kiln_compile(k, endless_source, NULL, &module);
}

TEST(another_thread_may_cancel_a_compile_and_the_worker_stays) {
    Client *c = client_open();
    pid_t worker = worker_of(c->k);
    pthread_t thread;
    check_int(pthread_create(&thread, NULL, compile_endlessly, c->k), ==, 0);
    bool listed = eventually(20000, daemon_my_stat(*state, "usage.compiles.used") == 1) &&
                  strstr(value_show(map_get(daemon_stats(*state), "jobs")), "compile");
    kiln_cancel(c->k);
    void *code = NULL;
    pthread_join(thread, &code);
    assert_true(listed);
    kiln_fails(c->k, (kiln_code)(intptr_t)code, KILN_CANCELLED, "cancel");
    check_int(kiln_lost(c->k), ==, 0);
    wait_until(daemon_my_stat(*state, "usage.compiles.used") == 0);
    check_int(worker_of(c->k), ==, worker);
}

TEST(a_compile_ends_with_its_client_and_the_queue_costs_no_deadline) {
    Daemon *daemon = test_daemon(.flags = WORDS("--quota-compiles", "1"), .fresh_cache = true);
    Raw *first = test_raw(daemon);
    Raw *second = test_raw(daemon);
    uint64_t start = now_ns();
    raw_ok(second, "compile", "{source: %s, load: false}", "__global__ void a() {}");
    /* Enough for a second such compile, however slow the machine is. */
    unsigned timeout = 1000 + 4 * (unsigned)((now_ns() - start) / NS_PER_MS);
    raw_request(first, "compile", "{source: %s, load: false}", endless_source);
    wait_until(daemon_my_stat(daemon, "usage.compiles.used") == 1);
    raw_request(second, "compile", "{source: %s, load: false, timeout_ms: %u}",
                "__global__ void b() {}", timeout);
    assert_false(raw_poll(second, (int)timeout + 100));
    raw_close(first);
    raw_receive_ok(second);
}

TEST(work_for_a_named_buffer_finishes_detached_unless_it_is_cancelled) {
    for (int cancelled = 0; cancelled < 2; cancelled++) {
        Client *c = client_open();
        uint64_t id = client_id(c->k);
        Hold hold = hold_make(c->k);
        kiln_ok(c->k, kiln_publish(c->k, hold.buffer, "flags"));
        kiln_ok(c->k, launch_one(c, hold, KILN_BUFFER(hold.buffer)));
        wait_until(hold.flags->started);
        test_disconnect(c->k);
        wait_until(str_is(map_str(job_of(*state, id), "state"), "detached"));
        kiln *k = test_connect();
        uint64_t job = 0;
        if (cancelled)
            kiln_ok(k, kiln_cancel_client(k, id, &job));
        else
            hold_release(hold);
        wait_until(!value_find_u64(daemon_stats(*state), "clients", "id", id));
        check_int(hold.flags->finished, ==, !cancelled);
        kiln_ok(k, kiln_remove(k, "flags"));
    }
}

TEST(only_root_sees_and_cancels_another_users_jobs) {
    skip_without_root();
    Daemon *daemon = shared_daemon(NULL);
    Client *c = client_from(connect_as(OTHER_UID));
    uint64_t id = client_id(c->k);
    hold_start(c, NULL);
    uint64_t job = map_u64(job_of(daemon, id), "id");
    check_int(value_count(raw_ok(raw_silent_as(daemon, THIRD_UID), "jobs", "{}"), "jobs"), ==, 0);
    Raw *stranger = raw_silent_as(daemon, THIRD_UID);
    raw_ok(stranger, "hello", "{version: 1}");
    raw_refused(stranger, ERR_BAD_ARGUMENT, "no job", "cancel", "{job: %lu}", job);
    raw_refused(stranger, ERR_BAD_ARGUMENT, "no client", "cancel", "{client: %lu}", id);
    raw_refused(stranger, ERR_BAD_ARGUMENT, "exactly one", "cancel", "{}");
    raw_ok(test_raw_silent(daemon), "cancel", "{job: %lu}", job);
    kiln_fails(c->k, kiln_sync(c->k), KILN_CANCELLED, "cancel");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_running_kernel_is_listed_with_its_time_and_memory),
        cmocka_unit_test(a_cancel_stops_one_clients_kernel_and_no_other),
        cmocka_unit_test(a_late_client_hears_once_and_may_stop_waiting_for_its_resume),
        cmocka_unit_test(a_signal_handler_may_cancel),
        cmocka_unit_test(an_interrupted_wait_and_a_cancel_leave_the_next_call_clean),
        cmocka_unit_test(another_thread_may_cancel_a_compile_and_the_worker_stays),
        cmocka_unit_test(a_compile_ends_with_its_client_and_the_queue_costs_no_deadline),
        cmocka_unit_test(work_for_a_named_buffer_finishes_detached_unless_it_is_cancelled),
        cmocka_unit_test(only_root_sees_and_cancels_another_users_jobs),
    };
    return test_main(tests, setup_daemon, NULL);
}
