/* Launches: their checks, their shapes, and the graphs that the worker makes of repeated ones. */
#include <math.h>

#include "tests/integration/fixture.h"

TEST(a_kernel_agrees_with_the_host) {
    Client *c = client_open();
    kiln *k = c->k;
    uint32_t n = 50000 + (uint32_t)random_below(1000);
    float *x = test_memory(n * sizeof *x);
    float *y = test_memory(n * sizeof *y);
    for (uint32_t i = 0; i < n; i++)
        x[i] = (float)random_normal(), y[i] = (float)random_normal();
    float a = (float)random_uniform();
    kiln_buffer in = test_upload(k, x, n * sizeof *x);
    kiln_buffer out = test_upload(k, y, n * sizeof *y);
    kiln_ok(k,
            kiln_launch(k, c->axpy, kiln_dim1(20), kiln_dim1(128),
                        ARGS(KILN_F32(a), KILN_BUFFER(in), KILN_BUFFER(out), KILN_U32(n)), NULL));
    const float *got = test_download(k, out, n * sizeof *y);
    for (uint32_t i = 0; i < n; i++)
        check(fabs(got[i] - ((double)a * x[i] + y[i])) < 2e-6, "element %u is %g", i, got[i]);
}

TEST(a_wrong_argument_is_named_with_what_was_expected) {
    Client *c = client_open(.checked = true);
    kiln *k = c->k;
    const kiln_code bad = KILN_BAD_ARGUMENT;
    kiln_arg cell = KILN_BUFFER(c->cell);
    kiln_arg one = KILN_U32(1);
    kiln_fails(k, launch_one(c, store, cell), bad, "store", "2", "1");
    kiln_fails(k, launch_one(c, store, cell, one, one), bad, "store", "2", "3");
    kiln_fails(k, launch_one(c, store, cell, KILN_U64(1)), bad, "store", "argument", "4", "u64");
    kiln_fails(k, launch_one(c, store, one, one), bad, "store", "argument", "8", "u32");
    kiln_fails(k, launch_one(c, store, cell, cell), bad, "store", "argument", "4", "buffer");
    kiln_fails(k, launch_one(c, store, cell, KILN_F32(1)), bad, "store", "integer", "f32");
    kiln_fails(k, launch_one(c, axpy, KILN_I32(2), cell, cell, one), bad, "axpy", "float", "i32");
    kiln_fails(k, launch_one(c, store, cell, KILN_BYTES("abc", 3)), bad, "store", "4", "3");
    kiln_fails(k, launch_one(c, store, KILN_PACKED("abc", 3)), bad, "store", "12", "3");
    kiln_fails(k, launch_one(c, store, cell, KILN_U32((uint64_t)1 << 32)), bad, "store",
               "4294967296");
    kiln_fails(k, launch_one(c, store, cell, KILN_I32((int64_t)INT32_MIN - 1)), bad, "store",
               "-2147483649");
    kiln_fails(k, launch_one(c, store, KILN_BUFFER_AT(c->cell, 65), one), bad, "store", "65", "64");
    kiln_fails(k, launch_one(c, store, KILN_BUFFER_AT(c->cell, UINT64_MAX), one), bad, "store");
    kiln_fails(k, launch_one(c, store, KILN_BUFFER(client_open()->cell), one), KILN_BAD_HANDLE,
               "store", "argument");
    kiln_ok(k, launch_one(c, axpy, KILN_F32(1), KILN_BUFFER_AT(c->cell, 64), cell, KILN_U32(0)));
    check_int(read_u64(k, c->cell), ==, 0);
}

TEST(a_malformed_launch_is_refused) {
    Raw *raw = test_raw(*state);
    uint64_t module = raw_module(raw);
#define LAUNCH_REFUSED(text, fields) \
    raw_refused(raw, ERR_BAD_ARGUMENT, text, "launch", "{module: %lu, " fields "}", module)
    LAUNCH_REFUSED("stoer", "kernel: stoer, grid: [1], block: [1], args: []");
    LAUNCH_REFUSED("999", "kernel: 999, grid: [1], block: [1], args: []");
    LAUNCH_REFUSED("grid", "kernel: nothing, grid: [], block: [1], args: []");
    LAUNCH_REFUSED("grid", "kernel: nothing, grid: [1, 1, 1, 1], block: [1], args: []");
    LAUNCH_REFUSED("grid", "kernel: nothing, grid: [1, 0], block: [1], args: []");
    LAUNCH_REFUSED("block", "kernel: nothing, grid: [1], block: [1.5], args: []");
    LAUNCH_REFUSED("argument", "kernel: wild_write, grid: [1], block: [1], args: [5]");
    LAUNCH_REFUSED("argument", "kernel: wild_write, grid: [1], block: [1], args: [{}]");
    LAUNCH_REFUSED("u128", "kernel: wild_write, grid: [1], block: [1], args: [{u128: 5}]");
    LAUNCH_REFUSED("-1", "kernel: wild_write, grid: [1], block: [1], args: [{u64: -1}]");
    LAUNCH_REFUSED("argument",
                   "kernel: wild_write, grid: [1], block: [1], args: [{u64: 1, i64: 1}]");
    raw_ok(raw, "launch", "{module: %lu, kernel: nothing, grid: [1], block: [1], args: []}",
           module);
    raw_ok(raw, "sync", "{}");
}

static kiln_code launch_empty(Client *c, const kiln_kernel *kernel, kiln_dim grid, kiln_dim block) {
    return kiln_launch(c->k, kernel, grid, block, NULL, 0, NULL);
}

TEST(shapes_are_held_to_the_devices_limits) {
    Client *c = client_open(.checked = true);
    kiln *k = c->k;
    const kiln_code bad = KILN_BAD_ARGUMENT;
    kiln_dim one = kiln_dim1(1);
    kiln_fails(k, launch_empty(c, c->nothing, one, kiln_dim1(1025)), bad, "nothing", "1025",
               "1024");
    kiln_fails(k, launch_empty(c, c->nothing, one, kiln_dim3(32, 32, 2)), bad, "2048", "1024");
    kiln_fails(k, launch_empty(c, c->nothing, one, kiln_dim3(1, 1, 65)), bad, "block", "65", "64");
    kiln_fails(k, launch_empty(c, c->nothing, kiln_dim3(1, 65536, 1), one), bad, "grid", "65535");
    if (test_on_gpu())
        kiln_fails(k, launch_empty(c, c->narrow, one, kiln_dim1(65)), bad, "narrow", "65", "64");
    kiln_ok(k, launch_empty(c, c->nothing, one, kiln_dim1(1024)));

    kiln_ok(k, kiln_launch(k, c->geometry, kiln_dim3(2, 3, 4), kiln_dim3(7, 5, 3),
                           ARGS(KILN_BUFFER(c->cell)), NULL));
    static const uint32_t expected[] = {24 * 105, 2, 3, 4, 7, 5, 3};
    check_bytes(test_download(k, c->cell, sizeof expected), expected, sizeof expected);
}

TEST(dynamic_shared_memory_goes_past_48_kib) {
    Client *c = client_open(.checked = true);
    kiln *k = c->k;
    uint32_t most = (uint32_t)limit_of(*state, "shared");
    uint32_t n = most / 4;
    check_int(most, >, 48 * KIB);
    const uint32_t *data = test_random_memory(most);
    kiln_buffer buffer = test_upload(k, data, most);
    kiln_arg args[] = {KILN_BUFFER(buffer), KILN_U32(n)};
    kiln_fails(k,
               kiln_launch(k, c->reverse, kiln_dim1(1), kiln_dim1(64), args, 2,
                           LAUNCH(.shared = most + 1)),
               KILN_BAD_ARGUMENT, "reverse", "shared");
    kiln_ok(k, kiln_launch(k, c->reverse, kiln_dim1(1), kiln_dim1(64), args, 2,
                           LAUNCH(.shared = most)));
    const uint32_t *got = test_download(k, buffer, most);
    for (uint32_t i = 0; i < n; i++)
        check_int(got[i], ==, data[n - 1 - i]);
}

TEST(a_cooperative_grid_synchronises) {
    skip_without_gpu();
    kiln *k = test_connect(.checked = true);
    const kiln_kernel *kernel = test_kernel(k, test_compile(k, groups_source), "whole_grid");
    uint32_t blocks = kiln_device_info(k)->multiprocessors;
    kiln_buffer seen = test_alloc(k, blocks * 4);
    kiln_arg args[] = {KILN_BUFFER(test_alloc(k, 4)), KILN_BUFFER(seen)};
    const kiln_launch_options *options = LAUNCH(.cooperative = true);
    kiln_fails(k, kiln_launch(k, kernel, kiln_dim1(100000), kiln_dim1(64), args, 2, options),
               KILN_BAD_ARGUMENT, "whole_grid", "cooperative");
    kiln_ok(k, kiln_launch(k, kernel, kiln_dim1(blocks), kiln_dim1(64), args, 2, options));
    const uint32_t *got = test_download(k, seen, blocks * 4);
    for (uint32_t i = 0; i < blocks; i++)
        check_int(got[i], ==, blocks);
}

TEST(a_cluster_shares_its_memory) {
    skip_without_gpu();
    kiln *k = test_connect(.checked = true);
    if (strtol(kiln_device_info(k)->target + strlen("sm_"), NULL, 10) < 90)
        test_skip("clusters need sm_90");
    const kiln_kernel *kernel = test_kernel(k, test_compile(k, groups_source), "next_in_cluster");
    kiln_buffer seen = test_alloc(k, 8 * 4);
    kiln_arg out = KILN_BUFFER(seen);
    kiln_fails(k,
               kiln_launch(k, kernel, kiln_dim1(8), kiln_dim1(1), &out, 1, LAUNCH(.cluster = {3})),
               KILN_BAD_ARGUMENT, "cluster");
    kiln_ok(k, kiln_launch(k, kernel, kiln_dim1(8), kiln_dim1(1), &out, 1, LAUNCH(.cluster = {4})));
    static const uint32_t expected[] = {1, 2, 3, 0, 5, 6, 7, 4};
    check_bytes(test_download(k, seen, sizeof expected), expected, sizeof expected);
}

TEST(the_cpu_device_says_what_it_cannot_launch) {
    if (test_on_gpu())
        test_skip("this is about the CPU device");
    Client *c = client_open(.checked = true);
    kiln_fails(c->k, launch_with(c, geometry, LAUNCH(.cooperative = true), KILN_BUFFER(c->cell)),
               KILN_UNSUPPORTED, "cooperative");
    kiln_fails(c->k, launch_with(c, geometry, LAUNCH(.cluster = {1}), KILN_BUFFER(c->cell)),
               KILN_UNSUPPORTED, "cluster");
}

TEST(kernels_are_listed_with_their_needs) {
    Client *c = client_open();
    const kiln_param expected[] = {{4, 0, KILN_PARAM_FLOAT},
                                   {8, 8, KILN_PARAM_INTEGER},
                                   {8, 16, KILN_PARAM_INTEGER},
                                   {4, 24, KILN_PARAM_INTEGER}};
    check_int(c->axpy->param_count, ==, 4);
    check_bytes(c->axpy->params, expected, sizeof expected);
    Value module = test_call(c->k, "describe", "{module: %lu}", c->module);
    Value axpy = value_find_text(module, "kernels", "name", "axpy");
    check_int(value_count(module, "kernels"), ==, 13);
    check_int(value_count(module, "globals"), ==, 0);
    check_int(value_count(axpy, "params"), ==, 4);
    if (test_on_gpu())
        check_int(map_u64(axpy, "registers"), >, 0);
    uint32_t block = 0;
    uint32_t grid = 0;
    kiln_ok(c->k, kiln_suggest_block(c->k, c->narrow, 1024, &block, &grid));
    check(block && block <= c->narrow->max_threads && grid, "%u blocks of %u", grid, block);
}

/* Queues a repeated sequence, which other work interrupts now and then, and checks the outcome. */
static void run_sequences(Client *c, unsigned rounds, const kiln_launch_options *options) {
    uint64_t model = read_u64(c->k, c->cell);
    for (unsigned round = 0; round < rounds; round++) {
        client_mix(c, &model, options);
        client_stir(c, &model, options);
        client_mix(c, &model, options);
        if (random_below(500) == 0)
            client_stir(c, &model, options);
        if (random_below(1000) == 0) {
            kiln_ok(c->k, kiln_fill(c->k, c->cell, 0, 1, NULL, 0, 0));
            model &= ~(uint64_t)0xff;
        }
    }
    check_int(read_u64(c->k, c->cell), ==, model);
}

static uint64_t graph_launches(Daemon *daemon) {
    return daemon_my_stat(daemon, "counters.graph_launches");
}

TEST(pipelined_launches_keep_their_order_and_results) {
    run_sequences(client_open(), 5000, NULL);
    run_sequences(client_open(.no_ring = true), 2000, NULL);
}

/* Sends the launches in one write, so the worker is sure to find a backlog. */
static void burst_send(Raw *raw, uint64_t module, uint64_t cell, uint64_t *model) {
    pack_reset(&raw->pack);
    for (unsigned i = 0; i < 2000; i++) {
        uint32_t value = (uint32_t)random_u64();
        pack_format(&raw->pack,
                    "[2, launch, [{module: %lu, kernel: mix, grid: [1], block: [1],"
                    " args: [{buffer: %lu}, {u32: %u}]}]]",
                    module, cell, value);
        *model = model_mix(*model, value);
    }
    assert_true(raw_finish(raw));
}

TEST(a_backlog_of_launches_is_replayed_as_graphs) {
    Raw *raw = test_raw(*state);
    uint64_t module = raw_module(raw);
    uint64_t cell = raw_alloc(raw, 8);
    uint64_t model = 0;
    uint64_t before = graph_launches(*state);
    for (unsigned burst = 0; burst < 3; burst++) {
        burst_send(raw, module, cell, &model);
        check_int(raw_read_u64(raw, cell), ==, model);
    }
    check_int(graph_launches(*state), >, before);
}

TEST(a_launch_with_a_deadline_is_not_batched) {
    Client *c = client_open();
    uint64_t before = graph_launches(*state);
    run_sequences(c, 500, LAUNCH(.timeout_ms = 10000));
    check_int(graph_launches(*state), ==, before);
}

TEST(the_last_launch_is_never_held_back) {
    Client *c = client_open();
    kiln_buffer buffer;
    void *mapped;
    kiln_ok(c->k, kiln_alloc_host(c->k, 4, &buffer, &mapped));
    for (uint32_t count = 1, value = 0; count < 3000; count = 3 * count + 1) {
        for (uint32_t i = 0; i < count; i++) {
            kiln_arg next = KILN_U32(++value);
            kiln_ok(c->k, launch_one(c, store, KILN_BUFFER(buffer), next));
        }
        wait_until(*(volatile uint32_t *)mapped == value);
    }
}

TEST(batched_launches_keep_their_own_shapes) {
    Client *c = client_open();
    uint32_t threads = 0;
    for (uint32_t i = 0; i < 3000; i++) {
        kiln_dim grid = kiln_dim1(i < 1500 ? 2 : 1 + (uint32_t)random_below(3));
        kiln_dim block = kiln_dim1(1 + i / 700);
        kiln_ok(c->k,
                kiln_launch(c->k, c->geometry, grid, block, ARGS(KILN_BUFFER(c->cell)), NULL));
        threads += grid.x * block.x;
    }
    check_int(read_u32(c->k, c->cell), ==, threads);
}

TEST(a_fault_in_a_batch_names_its_kernels) {
    Client *c = client_open();
    kiln *k = c->k;
    uint64_t harmless = address_of(k, c->cell);
    kiln_code code = KILN_OK;
    for (unsigned i = 0; i < 1000 && !code; i++) {
        code = launch_one(c, wild_write, KILN_U64(i == 900 ? WILD_ADDRESS : harmless));
        if (!code)
            code = launch_one(c, store, KILN_BUFFER(c->cell), KILN_U32(i));
    }
    kiln_fails(k, code ? code : kiln_sync(k), KILN_DEVICE_FAULT, "wild_write");
    check_int(read_u32(k, c->cell), <, 900);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_kernel_agrees_with_the_host),
        cmocka_unit_test(a_wrong_argument_is_named_with_what_was_expected),
        cmocka_unit_test(a_malformed_launch_is_refused),
        cmocka_unit_test(shapes_are_held_to_the_devices_limits),
        cmocka_unit_test(dynamic_shared_memory_goes_past_48_kib),
        cmocka_unit_test(a_cooperative_grid_synchronises),
        cmocka_unit_test(a_cluster_shares_its_memory),
        cmocka_unit_test(the_cpu_device_says_what_it_cannot_launch),
        cmocka_unit_test(kernels_are_listed_with_their_needs),
        cmocka_unit_test(pipelined_launches_keep_their_order_and_results),
        cmocka_unit_test(a_backlog_of_launches_is_replayed_as_graphs),
        cmocka_unit_test(a_launch_with_a_deadline_is_not_batched),
        cmocka_unit_test(the_last_launch_is_never_held_back),
        cmocka_unit_test(batched_launches_keep_their_own_shapes),
        cmocka_unit_test(a_fault_in_a_batch_names_its_kernels),
    };
    return test_main(tests, setup_daemon, NULL);
}
