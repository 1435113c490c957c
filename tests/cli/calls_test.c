/* What libkiln adds to the protocol, against the real daemon. */
#include "tests/support/client.h"

static const char source[] =
    "extern \"C\" __global__ void hold(volatile int *flag) { while (!*flag) __nanosleep(100000); "
    "}\n"
    "extern \"C\" __global__ void add(int *sum, int term) { *sum += term; }\n";

static int setup(void **state) {
    *state = test_daemon(.flags = WORDS("--quota-pinned-memory", "8MiB"));
    return 0;
}

static void ping_often(kiln *k) {
    for (int i = 0; i < 50; i++)
        kiln_ok(k, kiln_ping(k));
}

TEST(only_a_busy_client_that_wants_one_gets_a_ring) {
    uint64_t rings = daemon_my_stat(*state, "counters.rings");
    kiln *brief = test_connect();
    kiln_ok(brief, kiln_ping(brief));
    ping_often(test_connect(.no_ring = true));
    setenv("KILN_RING", "0", 1);
    kiln *plain = test_connect();
    unsetenv("KILN_RING");
    ping_often(plain);
    check_int(daemon_my_stat(*state, "counters.rings"), ==, rings);
    ping_often(brief);
    check_int(daemon_my_stat(*state, "counters.rings"), ==, rings + 1);
}

static void round_trip(kiln *k, size_t size) {
    const char *data = test_random_memory(size);
    kiln_buffer buffer = test_alloc(k, size + 5);
    kiln_ok(k, kiln_write(k, buffer, 3, data, size));
    char *back = test_download(k, buffer, size + 5);
    check_bytes(back + 3, data, size);
    check(!back[2] && !back[size + 3], "a byte beside the range has changed");
    kiln_ok(k, kiln_free(k, buffer));
}

TEST(large_transfers_work_with_a_small_pinned_quota_or_none_left) {
    kiln *k = test_connect();
    round_trip(k, 3 * MIB + 17);
    check_int(daemon_my_stat(*state, "usage.pinned_memory.used"), >, 0);
    kiln_buffer buffer;
    void *memory;
    while (kiln_alloc_host(k, MIB / 2, &buffer, &memory) == KILN_OK)
        continue;
    check_text(kiln_error(k), "pinned");
    round_trip(k, 20 * MIB + 1); /* its larger slots are refused */
    round_trip(test_connect(), 3 * MIB + 17);
}

TEST(a_large_write_that_does_not_fit_changes_nothing) {
    kiln *k = test_connect();
    const size_t size = 4 * MIB;
    const char *data = test_random_memory(size);
    kiln_buffer buffers[] = {test_alloc(k, size),
                             map_u64(test_call(k, "alloc", "{size: %zu}", size), "buffer")};
    for (size_t i = 0; i < COUNT_OF(buffers); i++) {
        check_int(kiln_write(k, buffers[i], 1, data, size), ==, KILN_BAD_ARGUMENT);
        check_int(kiln_write(k, buffers[i], UINT64_MAX, data, size), ==, KILN_BAD_ARGUMENT);
        check_int(kiln_write_on(k, buffers[i], 0, data, size, buffers[i], 0), ==, KILN_BAD_HANDLE);
        check_bytes(test_download(k, buffers[i], size), test_memory(size), size);
    }
}

TEST(option_structs_may_be_older_or_newer) {
    kiln *k = test_connect();
    kiln_buffer buffer;
    kiln_alloc_options older = {offsetof(kiln_alloc_options, kind), KILN_MEMORY_HOST};
    kiln_ok(k, kiln_alloc_with(k, 8, &older, &buffer));
    check_int(kiln_buffer_info(k, buffer)->kind, ==, KILN_MEMORY_DEVICE);
    struct {
        kiln_alloc_options known;
        uint64_t unknown;
    } newer;
    memset(&newer, 0, sizeof newer);
    newer.known.size = sizeof newer;
    kiln_ok(k, kiln_alloc_with(k, 8, &newer.known, &buffer));
    newer.unknown = 1;
    kiln_fails(k, kiln_alloc_with(k, 8, &newer.known, &buffer), KILN_UNSUPPORTED, "newer");
    kiln_fails(k, kiln_alloc_with(k, 8, &(kiln_alloc_options){0}, &buffer), KILN_BAD_ARGUMENT,
               "size");
}

TEST(a_callers_mistake_does_not_cost_the_connection) {
    kiln *k = test_connect();
    char deep[24] = "\x81\xa1x";
    memset(deep + 3, '\x91', 14);
    kiln_fails(k, kiln_call(k, "ping", deep, 18, NULL, NULL), KILN_LIMIT, "16");
    kiln_fails(k, kiln_call(k, "ping", "\x81", 1, NULL, NULL), KILN_BAD_ARGUMENT, "msgpack");
    kiln_fails(k, kiln_call(k, "ping", "\x01", 1, NULL, NULL), KILN_BAD_ARGUMENT, "map");
    kiln_fails(k, kiln_call(k, "ring", NULL, 0, NULL, NULL), KILN_BAD_ARGUMENT, "ring");
    kiln_module module;
    kiln_fails(k, kiln_compile(k, NULL, NULL, &module), KILN_BAD_ARGUMENT, "source");
    check_int(kiln_load(k, test_memory(66 * MIB), 66 * MIB, NULL, &module), ==, KILN_LIMIT);
    kiln_fails(k, kiln_end_graph(k, NULL), KILN_BAD_ARGUMENT, "no graph");
    kiln_ok(k, kiln_begin_graph(k));
    kiln_fails(k, kiln_sync(k), KILN_BAD_ARGUMENT, "sync", "graph");
    kiln_ok(k, kiln_end_graph(k, NULL));
    kiln_ok(k, kiln_sync(k));
}

static void posts_cancel(kiln *k) {
    kiln_module module = test_compile(k, source);
    const kiln_kernel *add = test_kernel(k, module, "add");
    kiln_buffer sum = test_alloc(k, sizeof(int));
    kiln_buffer flag;
    void *release;
    kiln_ok(k, kiln_alloc_host(k, sizeof(int), &flag, &release));
    const kiln_dim one = kiln_dim1(1);
    kiln_ok(k, kiln_launch(k, add, one, one, ARGS(KILN_BUFFER(sum), KILN_I32(0)), NULL));
    ping_often(k);
    kiln_ok(
        k, kiln_launch(k, test_kernel(k, module, "hold"), one, one, ARGS(KILN_BUFFER(flag)), NULL));
    kiln_set_interrupt(k, interrupt_always, NULL);
    int posted = 0;
    kiln_code code;
    while (!(code = kiln_launch(k, add, one, one, ARGS(KILN_BUFFER(sum), KILN_I32(1)), NULL)))
        posted++;
    check_int(code, ==, KILN_CANCELLED);
    kiln_set_interrupt(k, NULL, NULL);
    *(volatile int *)release = 1;
    check_int(*(int *)test_download(k, sum, sizeof(int)), ==, posted);
}

TEST(a_post_that_is_held_up_can_be_cancelled) {
    posts_cancel(test_connect());
    posts_cancel(test_connect(.no_ring = true));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(only_a_busy_client_that_wants_one_gets_a_ring),
        cmocka_unit_test(a_post_that_is_held_up_can_be_cancelled),
        cmocka_unit_test(a_large_write_that_does_not_fit_changes_nothing),
        cmocka_unit_test(option_structs_may_be_older_or_newer),
        cmocka_unit_test(a_callers_mistake_does_not_cost_the_connection),
        cmocka_unit_test(large_transfers_work_with_a_small_pinned_quota_or_none_left),
    };
    return test_main(tests, setup, NULL);
}
