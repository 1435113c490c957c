/* Clients that move to another worker, rather than wait behind a neighbour's kernel. */
#include <math.h>

#include "tests/integration/estate.h"

static int setup(void **state) {
    *state = test_daemon(.flags = WORDS("--spares", "2", "--default-timeout", "20s",
                                        "--quota-pinned-memory", "192MiB"));
    return 0;
}

/* Every test begins with the user in one worker at most. */
static int await_calm(void **state) {
    wait_until(value_count(daemon_stats(*state), "clients") == 0);
    return 0;
}

/* A source that no worker has loaded. */
static const char *cold_source(void) {
    char *source = test_memory(128);
    snprintf(source, 128, "extern \"C\" __global__ void cold(unsigned *out) { *out = %uu; }",
             (uint32_t)random_u64());
    return source;
}

/* Has the client load a module beside a running kernel, which makes it move. */
static void force_move(kiln *k) {
    pid_t worker = worker_of(k);
    test_compile(k, cold_source());
    check_int(worker_of(k), !=, worker);
}

TEST(a_load_beside_a_long_kernel_moves_its_client_with_all_it_has) {
    Client *holder = client_open();
    Client *warm = client_open();
    Estate estate = estate_make();
    Belongings belongings = belongings_make(estate.client);
    Hold hold = hold_start(holder, NULL);
    force_move(estate.client->k);
    belongings_check(&belongings);
    estate_check(&estate);
    client_work(warm);
    check_int(worker_of(warm->k), ==, worker_of(holder->k));
    hold_release(hold);
    kiln_ok(holder->k, kiln_sync(holder->k));

    /* Afterwards all share one worker again. */
    wait_until(worker_of(estate.client->k) == worker_of(holder->k) &&
               worker_of(warm->k) == worker_of(holder->k));
    belongings_check(&belongings);
    client_work(holder);
}

TEST(what_has_moved_outlives_a_fault_as_before) {
    Client *holder = client_open();
    Estate estate = estate_make();
    Hold hold = hold_start(holder, NULL);
    force_move(estate.client->k);
    client_fault(estate.client);
    estate_check(&estate);
    hold_release(hold);
    client_work(holder);
}

TEST(a_plain_socket_client_notices_nothing) {
    Client *holder = client_open();
    Raw *raw = test_raw(*state);
    uint64_t module = raw_module(raw);
    uint64_t cell = raw_alloc(raw, 8);
    pid_t worker = raw_worker(raw);
    Hold hold = hold_start(holder, NULL);

    /* The messages after the one that moves are pipelined, and the last is only half sent. */
    uint64_t model = 0;
    CLEANUP(pack_free) Pack pack = {0};
    pack_format(&pack, "[0, 90, compile, [{source: %s}]]", cold_source());
    for (unsigned i = 0; i < 500; i++) {
        uint32_t value = (uint32_t)random_u64();
        pack_format(&pack,
                    "[2, launch, [{module: %lu, kernel: mix, grid: [1], block: [1],"
                    " args: [{buffer: %lu}, {u32: %u}]}]]",
                    module, cell, value);
        model = model_mix(model, value);
    }
    assert_true(raw_send_bytes(raw, (Str){pack.data, pack.size - 9}));
    Value compiled = raw_receive_ok(raw);
    assert_true(raw->reply.id == 90 && !map_bool(compiled, "cached"));
    assert_true(raw_send_bytes(raw, (Str){pack.data + pack.size - 9, 9}));
    check_int(raw_read_u64(raw, cell), ==, model);
    check_int(raw_worker(raw), !=, worker);
    hold_release(hold);
}

TEST(a_plan_beside_a_long_kernel_moves_its_client) {
    enum { N = 77 };
    Client *holder = client_open();
    kiln *k = test_connect();
    float row[N][2] = {{0}, {1}};
    kiln_buffer buffer = test_upload(k, row, sizeof row);
    kiln_ok(k, kiln_sync(k));
    Hold hold = hold_start(holder, NULL);
    test_call(k, "fft", "{shape: [%d], input: {buffer: %lu}, out: {buffer: %lu}}", N, buffer,
              buffer);
    const float(*bins)[2] = test_download(k, buffer, sizeof row);
    for (int i = 0; i < N; i++)
        check(hypot(bins[i][0] - cos(2 * M_PI * i / N), bins[i][1] + sin(2 * M_PI * i / N)) < 1e-5,
              "bin %d is wrong", i);
    check_int(worker_of(k), !=, worker_of(holder->k));
    hold_release(hold);
}

TEST(a_client_whose_kernels_keep_addresses_of_globals_stays) {
    Client *holder = client_open();
    Client *c = client_open();
    kiln *k = c->k;
    kiln_module module = test_compile(k, anchored_source);
    kiln_dim one = kiln_dim1(1);
    kiln_ok(k, kiln_launch(k, test_kernel(k, module, "aim"), one, one, NULL, 0, NULL));
    kiln_ok(k, kiln_sync(k));
    const char *source = cold_source();
    test_compile(test_connect(.isolated = true), source);
    pid_t worker = worker_of(k);
    Hold hold = hold_start(holder, NULL);
    kiln_compile_options options = {sizeof options, .timeout_ms = 300};
    kiln_fails(k, kiln_compile(k, source, &options, &(kiln_module){0}), KILN_TIMEOUT, "300");
    hold_release(hold);
    check_int(worker_of(k), ==, worker);
    kiln_ok(k, kiln_launch(k, test_kernel(k, module, "follow"), one, one,
                           ARGS(KILN_BUFFER(c->cell)), NULL));
    check_int(read_u32(k, c->cell), ==, 12);
}

/* Together they pin more than the quota, so their memory must really be released. */
TEST(short_clients_that_pin_memory_never_wait_for_a_long_kernel) {
    Client *holder = client_open();
    Hold hold = hold_start(holder, LAUNCH(.timeout_ms = 60000));
    for (unsigned i = 0; i < 270; i++) {
        kiln *k = test_connect();
        kiln_buffer buffer;
        void *mapped;
        kiln_ok(k, kiln_alloc_host(k, MIB, &buffer, &mapped));
        test_disconnect(k);
    }
    hold_release(hold);
    kiln_ok(holder->k, kiln_sync(holder->k));
}

#define ALONE(test) cmocka_unit_test_setup(test, await_calm)

int main(void) {
    const struct CMUnitTest tests[] = {
        ALONE(a_load_beside_a_long_kernel_moves_its_client_with_all_it_has),
        ALONE(what_has_moved_outlives_a_fault_as_before),
        ALONE(a_plain_socket_client_notices_nothing),
        ALONE(a_plan_beside_a_long_kernel_moves_its_client),
        ALONE(a_client_whose_kernels_keep_addresses_of_globals_stays),
        ALONE(short_clients_that_pin_memory_never_wait_for_a_long_kernel),
    };
    return test_main(tests, setup, NULL);
}
