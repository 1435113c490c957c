/* What a client keeps, loses and is told when its worker ends. */
#include <math.h>

#include "tests/integration/estate.h"

static bool suspects_include(const kiln *k, const char *kernel) {
    for (const char *const *name = kiln_suspects(k); name && *name; name++)
        if (strcmp(*name, kernel) == 0)
            return true;
    return false;
}

TEST(the_culprit_is_told_once_and_keeps_everything) {
    Estate estate = estate_make();
    kiln *k = estate.client->k;
    pid_t worker = worker_of(k);
    uint64_t faults = daemon_my_stat(*state, "faults.device_fault");
    client_fault(estate.client);
    check_int(kiln_lost(k), ==, KILN_LOST_WORK);
    assert_true(suspects_include(k, "wild_write") && !kiln_suspects(k)[1]);
    estate_check(&estate);
    check_int(worker_of(k), !=, worker);
    wait_until(!process_is_running(worker));
    check_int(daemon_my_stat(*state, "faults.device_fault"), ==, faults + 1);
}

TEST(an_idle_neighbour_notices_nothing) {
    Estate estate = estate_make();
    client_fault(client_open());
    estate_check(&estate);
    client_fault(client_open());
    client_fault(client_open());
    estate_check(&estate);
    uint64_t crashes = daemon_my_stat(*state, "faults.crash");
    worker_kill(worker_of(estate.client->k));
    estate_check(&estate);
    check_int(daemon_my_stat(*state, "faults.crash"), ==, crashes + 1);
}

TEST(a_failed_assert_brings_its_text_to_the_author_only) {
    Client *idle = client_open();
    Client *c = client_open();
    kiln_ok(c->k, launch_one(c, failed_assert, KILN_I32(41)));
    kiln_fails(c->k, kiln_sync(c->k), KILN_DEVICE_FAULT, "failed_assert");
    check_text(kiln_output(c->k), "answer == 42");
    client_work(c);
    client_work(idle);
    assert_string_equal(kiln_output(idle->k), "");
    assert_false(daemon_log_has(*state, "answer == 42"));
}

TEST(a_fault_that_nobody_waits_for_is_found) {
    Client *c = client_open();
    pid_t worker = worker_of(c->k);
    kiln_ok(c->k, launch_one(c, wild_write, KILN_U64(WILD_ADDRESS)));
    wait_until(!process_is_running(worker));
    kiln_fails(c->k, kiln_ping(c->k), KILN_DEVICE_FAULT, "wild_write");
    client_work(c);
}

static void check_told_of_lost_work(Client *c) {
    kiln_code code = kiln_sync(c->k);
    check(code == KILN_DEVICE_FAULT || code == KILN_INTERRUPTED, "got %s: %s", kiln_code_name(code),
          kiln_error(c->k));
    check_int(kiln_lost(c->k), ==, KILN_LOST_WORK);
}

TEST(a_busy_neighbour_is_told_once_and_an_isolated_one_goes_on) {
    Client *apart = client_open(.isolated = true);
    Client *busy = client_open();
    Client *culprit = client_open();
    Hold apart_hold = hold_start(apart, NULL);
    hold_start(busy, NULL);
    client_fault(culprit);
    check_told_of_lost_work(busy);
    assert_true(suspects_include(busy->k, "wild_write"));
    client_work(busy);
    hold_release(apart_hold);
    client_work(apart);
}

TEST(an_isolated_clients_fault_stays_its_own) {
    Client *apart = client_open(.isolated = true);
    Client *busy = client_open();
    Hold hold = hold_start(busy, NULL);
    client_fault(apart);
    client_work(apart);
    check_int(worker_of(apart->k), !=, worker_of(busy->k));
    hold_release(hold);
    client_work(busy);
}

TEST(a_killed_worker_loses_only_the_work_in_flight) {
    Client *c = client_open();
    uint64_t model = 0;
    client_mix(c, &model, NULL);
    kiln_ok(c->k, kiln_sync(c->k));
    pid_t worker = worker_of(c->k);
    hold_start(c, NULL);
    client_mix(c, &(uint64_t){0}, NULL);
    kiln_ok(c->k, kiln_ping(c->k));
    worker_kill(worker);
    check_told_of_lost_work(c);
    check_int(read_u64(c->k, c->cell), ==, model);
}

TEST(calls_posted_to_a_dead_worker_run_exactly_once) {
    for (int no_ring = 0; no_ring < 2; no_ring++) {
        Client *c = client_open(.no_ring = no_ring);
        uint64_t model = 0;
        for (unsigned i = 0; i < 200; i++)
            client_mix(c, &model, NULL);
        kiln_ok(c->k, kiln_sync(c->k));
        worker_kill(worker_of(c->k));
        for (unsigned i = 0; i < 3000; i++)
            client_mix(c, &model, NULL);
        check_int(read_u64(c->k, c->cell), ==, model);
    }
}

TEST(a_buffer_whose_zeroing_a_fault_prevented_is_zero_all_the_same) {
    Client *c = client_open();
    kiln *k = c->k;
    kiln_buffer dirty = test_alloc(k, 4096);
    uint64_t address = address_of(k, dirty);
    pattern_put(c, KILN_BUFFER(dirty), 4096, 1);
    kiln_ok(k, kiln_free(k, dirty));
    kiln_buffer written = test_alloc(k, 8192 * KIB);
    kiln_ok(k, launch_one(c, store, KILN_BUFFER(written), KILN_U32(5)));
    hold_start(c, NULL);
    kiln_buffer fresh = test_alloc(k, 4096);
    check_int(address_of(k, fresh), ==, address);
    client_fault(client_open());
    check_told_of_lost_work(c);
    check_bytes(test_download(k, fresh, 4096), test_memory(4096), 4096);
    check_int(read_u32(k, written), ==, 5);
}

TEST(lost_globals_are_reported_and_start_afresh) {
    kiln *k = test_connect();
    kiln_module module = test_compile(k, globals_source);
    uint32_t counter = 99;
    kiln_ok(k, kiln_write_global(k, module, "counter", 0, &counter, 4));
    kiln_ok(k, kiln_sync(k));
    client_fault(client_open());
    kiln_fails(k, kiln_sync(k), KILN_INTERRUPTED, "globals");
    check_int(kiln_lost(k), ==, KILN_LOST_GLOBALS);
    kiln_ok(k, kiln_read_global(k, module, "counter", 0, &counter, 4));
    check_int(counter, ==, 7);
}

TEST(pool_memory_is_kept_and_lost_managed_memory_can_only_be_freed) {
    Client *c = client_open();
    kiln *k = c->k;
    kiln_buffer kept = alloc_or_skip(k, 64, KILN_MEMORY_POOL);
    kiln_buffer lost = alloc_or_skip(k, 64, KILN_MEMORY_MANAGED);
    pattern_put(c, KILN_BUFFER(kept), 64, 3);
    client_fault(client_open());
    kiln_fails(k, kiln_sync(k), KILN_INTERRUPTED, "managed");
    check_int(kiln_lost(k), ==, KILN_LOST_MANAGED);
    client_fault(client_open());
    kiln_fails(k, kiln_read(k, lost, 0, &(char){0}, 1), KILN_BAD_HANDLE, "lost");
    kiln_ok(k, kiln_free(k, lost));
    check_int(read_u64(k, alloc_or_skip(k, 64, KILN_MEMORY_POOL)), ==, 0);
    pattern_check(c, KILN_U64(address_of(k, kept)), 64, 3);
}

TEST(plans_come_back) {
    enum { N = 60, LAG = 17 };
    kiln *k = test_connect();
    float rows[2][N][2];
    for (int i = 0; i < N; i++) {
        rows[0][i][0] = 1, rows[0][i][1] = 0;
        rows[1][i][0] = (float)cos(2 * M_PI * i * LAG / N);
        rows[1][i][1] = (float)-sin(2 * M_PI * i * LAG / N);
    }
    kiln_buffer buffer = test_upload(k, rows, sizeof rows);
    for (unsigned round = 0; round < 2; round++) {
        if (round)
            client_fault(client_open());
        Value result =
            test_call(k, "correlate",
                      "{n: %d, output: max, templates: {buffer: %lu, count: 1, length: %d},"
                      " segments: {buffer: %lu, offset: %zu, count: 1, length: %d}}",
                      N, buffer, N, buffer, sizeof rows[0], N);
        check_int(map_str(result, "peaks").size, ==, 20);
        check_bytes(map_str(result, "peaks").data, ((const uint32_t[]){0, 0, LAG}), 12);
    }
}

TEST(a_client_suspected_twice_is_moved_away) {
    Client *neighbour = client_open();
    Client *culprit = client_open();
    client_fault(culprit);
    check_int(worker_of(culprit->k), ==, worker_of(neighbour->k));
    client_fault(culprit);
    pid_t apart = worker_of(culprit->k);
    Value worker = value_find_u64(daemon_stats(*state), "workers", "pid", (uint64_t)apart);
    check(str_is(map_str(worker, "role"), "quarantine"), "%s", value_show(worker));
    Hold hold = hold_start(neighbour, NULL);
    client_fault(culprit);
    client_work(culprit);
    hold_release(hold);
    client_work(neighbour);
}

static Value resume(Raw *raw, const Raw *old) {
    return map_get(raw_ok(raw, "hello", "{version: 1, resume: %s}", old->token), "resumed");
}

TEST(a_raw_client_resumes_after_a_fault) {
    Raw *old = test_raw(*state);
    uint64_t module = raw_module(old);
    uint64_t cell = raw_alloc(old, 8);
    raw_notify(old, "write", "{buffer: %lu, data: %p}", cell, BIN("\x05", 1));
    raw_ok(old, "sync", "{}");
    Hold hold = raw_hold_launch(old, module, 20000);
    uint32_t last_id = old->id;
    /* Hello does not count; the write and the launch below do, and so will the sync. */
    uint64_t begun = last_id + 2;
    pack_reset(&old->pack);
    pack_format(&old->pack,
                "[2, launch, [{module: %lu, kernel: wild_write, grid: [1], block: [1],"
                " args: [{u64: %lu}]}]] [0, 70, sync, [{}]] [0, 71, fill, [{buffer: %lu}]]",
                module, WILD_ADDRESS, cell);
    assert_true(raw_finish(old));
    sleep_ms(200); /* for the worker to reach the sync */
    hold_release(hold);
    check_error(raw_receive(old), &old->error, ERR_DEVICE_FAULT, "wild_write");
    assert_true(old->reply.id == 70 && map_bool(old->reply.error, "resume"));
    while (raw_poll(old, 20000))
        assert_true(map_bool(old->reply.error, "resume"));
    assert_true(old->link.closed);

    Raw *raw = test_raw_silent(*state);
    Value resumed = resume(raw, old);
    check(map_u64(resumed, "received") == begun && map_u64(resumed, "last_id") == last_id &&
              str_is(map_str(map_get(resumed, "error"), "code"), "device_fault") &&
              value_lists(resumed, "error.lost", "work") &&
              value_lists(resumed, "error.kernels", "wild_write"),
          "%s", value_show(resumed));
    check_int(raw_read_u64(raw, cell), ==, 5);
}

TEST(a_session_waits_for_its_resume_but_not_for_ever) {
    Daemon *daemon = test_daemon(.flags = WORDS("--resume-timeout", "300ms"));
    Raw *patient = test_raw(daemon);
    Raw *gone = test_raw(daemon);
    uint64_t cell = raw_alloc(patient, 8);
    raw_ok(patient, "sync", "{}");
    worker_kill(raw_worker(gone));
    assert_true(raw_wait_closed(patient));
    raw_close(gone);
    wait_until(value_count(daemon_stats(daemon), "clients") == 1);

    Raw *raw = test_raw_silent(daemon);
    raw_refused(raw, ERR_DENIED, "", "hello", "{version: 1, resume: %s}", gone->token);
    raw = test_raw_silent(daemon);
    Value resumed = resume(raw, patient);
    check(!map_get(resumed, "error") && map_u64(resumed, "received") == 2 &&
              map_u64(resumed, "last_id") == patient->id,
          "%s", value_show(resumed));
    raw_close(patient);
    check_int(raw_read_u64(raw, cell), ==, 0);

    raw_close(raw);
    wait_until(value_count(daemon_stats(daemon), "clients") == 0);
    Raw *late = test_raw_silent(daemon);
    raw_refused(late, ERR_DENIED, "", "hello", "{version: 1, resume: %s}", raw->token);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_culprit_is_told_once_and_keeps_everything),
        cmocka_unit_test(an_idle_neighbour_notices_nothing),
        cmocka_unit_test(a_failed_assert_brings_its_text_to_the_author_only),
        cmocka_unit_test(a_fault_that_nobody_waits_for_is_found),
        cmocka_unit_test(a_busy_neighbour_is_told_once_and_an_isolated_one_goes_on),
        cmocka_unit_test(an_isolated_clients_fault_stays_its_own),
        cmocka_unit_test(a_killed_worker_loses_only_the_work_in_flight),
        cmocka_unit_test(calls_posted_to_a_dead_worker_run_exactly_once),
        cmocka_unit_test(a_buffer_whose_zeroing_a_fault_prevented_is_zero_all_the_same),
        cmocka_unit_test(lost_globals_are_reported_and_start_afresh),
        cmocka_unit_test(pool_memory_is_kept_and_lost_managed_memory_can_only_be_freed),
        cmocka_unit_test(plans_come_back),
        cmocka_unit_test(a_client_suspected_twice_is_moved_away),
        cmocka_unit_test(a_raw_client_resumes_after_a_fault),
        cmocka_unit_test(a_session_waits_for_its_resume_but_not_for_ever),
    };
    return test_main(tests, setup_daemon, NULL);
}
