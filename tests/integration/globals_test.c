/* A module's own state, which no two handles share, and what its kernels print. */
#include "tests/integration/fixture.h"

typedef struct {
    kiln *k;
    kiln_module module;
} Instance;

static Instance instance_open(kiln *k) {
    return (Instance){k, test_compile(k, globals_source)};
}

static void run(Instance in, const char *name, const kiln_arg *args, size_t count) {
    kiln_ok(in.k, kiln_launch(in.k, test_kernel(in.k, in.module, name), kiln_dim1(1), kiln_dim1(1),
                              args, count, NULL));
}

static uint32_t global_read(Instance in, const char *name, size_t size) {
    uint32_t value = 0;
    kiln_ok(in.k, kiln_read_global(in.k, in.module, name, 0, &value, size));
    return value;
}

static void global_write(Instance in, const char *name, uint64_t offset, uint32_t value) {
    kiln_ok(in.k, kiln_write_global(in.k, in.module, name, offset, &value, sizeof value));
}

static void check_count(Instance in, uint32_t counter, uint32_t threshold, uint32_t was_run) {
    kiln_buffer out = test_alloc(in.k, 12);
    run(in, "count", ARGS(KILN_BUFFER(out)));
    const uint32_t *got = test_download(in.k, out, 12);
    check_int(got[0], ==, counter);
    check_int(got[1], ==, threshold);
    check_int(got[2], ==, was_run);
}

TEST(a_static_flag_is_set_for_its_own_handle_only) {
    Instance first = instance_open(test_connect());
    Instance twin = instance_open(first.k);
    Instance second = instance_open(test_connect());
    check_int(global_read(first, "was_run", 1), ==, false);
    run(first, "mark", NULL, 0);
    check_int(global_read(first, "was_run", 1), ==, true);
    check_int(global_read(twin, "was_run", 1), ==, false);
    check_int(global_read(second, "was_run", 1), ==, false);
}

TEST(globals_and_constants_are_read_and_written_by_name) {
    Instance in = instance_open(test_connect());
    check_int(global_read(in, "counter", 4), ==, 7);
    check_count(in, 17, 5, false);
    global_write(in, "counter", 0, 1000);
    global_write(in, "weights", 12, 100);
    global_write(in, "search::threshold", 0, 9);
    check_count(in, 1106, 9, false);
    check_int(global_read(in, "counter", 4), ==, 1106);

    Value module = test_call(in.k, "describe", "{module: %lu}", in.module);
    check(value_count(module, "globals") == 4, "%s", value_show(map_get(module, "globals")));
    check_int(map_u64(value_find_text(module, "globals", "name", "weights"), "size"), ==, 16);
    Value rest =
        test_call(in.k, "read_global", "{module: %lu, name: weights, offset: 8}", in.module);
    assert_true(str_equal(map_str(rest, "data"), (Str){(const char *)(uint32_t[]){3, 100}, 8}));
}

TEST(a_wrong_name_or_range_is_refused) {
    Instance in = instance_open(test_connect(.checked = true));
    kiln *k = in.k;
    char data[8] = {0};
    const kiln_code bad = KILN_BAD_ARGUMENT;
    kiln_fails(k, kiln_read_global(k, in.module, "countr", 0, data, 4), bad, "countr", "counter");
    kiln_fails(k, kiln_read_global(k, in.module, "counter", 0, data, 8), bad, "counter", "4");
    kiln_fails(k, kiln_write_global(k, in.module, "weights", 12, data, 8), bad, "weights", "16");
    kiln_fails(k, kiln_write_global(k, in.module, "weights", UINT64_MAX, data, 2), bad, "weights");
    check_count(in, 17, 5, false);
}

TEST(a_reused_module_starts_afresh) {
    Daemon *daemon = test_daemon();
    for (unsigned round = 0; round < 6; round++) {
        Instance in = instance_open(test_connect());
        check_count(in, 17, 5, false);
        global_write(in, "weights", 0, 50);
        global_write(in, "search::threshold", 0, 51);
        run(in, "mark", NULL, 0);
        if (round % 2)
            kiln_ok(in.k, kiln_free(in.k, in.module));
        test_disconnect(in.k);
        wait_until(daemon_stat(daemon, "devices.0.clients") == 0);
    }
    check_int(daemon_my_stat(daemon, "counters.module_loads"), ==, 1);
    check_int(daemon_my_stat(daemon, "counters.module_hits"), ==, 5);
}

TEST(a_freed_module_is_not_reset_under_its_queued_work) {
    Client *c = client_open();
    Instance in = instance_open(c->k);
    Instance spare = instance_open(c->k);
    global_write(in, "counter", 0, 500);
    kiln_ok(c->k, kiln_free(c->k, spare.module));
    kiln_ok(c->k, kiln_sync(c->k));
    Hold hold = hold_start(c, NULL);
    run(in, "count", ARGS(KILN_BUFFER(c->cell)));
    kiln_ok(c->k, kiln_free(c->k, in.module));
    kiln_ok(c->k, kiln_ping(c->k));
    check_count(instance_open(test_connect()), 17, 5, false);
    hold_release(hold);
    check_int(read_u32(c->k, c->cell), ==, 510);
}

TEST(output_reaches_its_author_and_no_bystander) {
    Instance author = instance_open(test_connect());
    Instance idle = instance_open(test_connect());
    Instance apart = instance_open(test_connect(.isolated = true));
    run(apart, "say", ARGS(KILN_U32(333)));
    run(author, "say", ARGS(KILN_U32(111)));
    run(author, "say", ARGS(KILN_U32(222)));
    kiln_ok(author.k, kiln_sync(author.k));
    assert_string_equal(kiln_output(author.k), "kernel says 111\nkernel says 222\n");
    kiln_ok(apart.k, kiln_sync(apart.k));
    assert_string_equal(kiln_output(apart.k), "kernel says 333\n");
    kiln_ok(idle.k, kiln_sync(idle.k));
    assert_string_equal(kiln_output(idle.k), "");

    run(idle, "say", ARGS(KILN_U32(444)));
    read_u32(idle.k, test_alloc(idle.k, 4));
    assert_string_equal(kiln_output(idle.k), "kernel says 444\n");
    kiln_ok(author.k, kiln_sync(author.k));
    assert_string_equal(kiln_output(author.k), "");
    assert_false(daemon_log_has(*state, "kernel says"));
}

TEST(output_is_bounded_and_a_cut_is_announced) {
    Instance in = instance_open(test_connect());
    const kiln_kernel *say = test_kernel(in.k, in.module, "say");
    for (unsigned i = 0; i < 25; i++)
        kiln_ok(in.k, kiln_launch(in.k, say, kiln_dim1(16), kiln_dim1(256),
                                  ARGS(KILN_U32(1000000000)), NULL));
    kiln_ok(in.k, kiln_sync(in.k));
    const char *output = kiln_output(in.k);
    check_int(strlen(output), >, 32 * KIB);
    check_int(strlen(output), <=, MIB + KIB);
    check_text(output, "[kiln: output ", " cut");
    run(in, "say", ARGS(KILN_U32(1)));
    kiln_ok(in.k, kiln_sync(in.k));
    assert_string_equal(kiln_output(in.k), "kernel says 1\n");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_static_flag_is_set_for_its_own_handle_only),
        cmocka_unit_test(globals_and_constants_are_read_and_written_by_name),
        cmocka_unit_test(a_wrong_name_or_range_is_refused),
        cmocka_unit_test(a_reused_module_starts_afresh),
        cmocka_unit_test(a_freed_module_is_not_reset_under_its_queued_work),
        cmocka_unit_test(output_reaches_its_author_and_no_bystander),
        cmocka_unit_test(output_is_bounded_and_a_cut_is_announced),
    };
    return test_main(tests, setup_daemon, NULL);
}
