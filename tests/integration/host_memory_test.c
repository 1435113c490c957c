/* The quota on what a worker holds for its clients in its own memory. */
#include "tests/integration/fixture.h"

static int setup(void **state) {
    *state = test_daemon(.flags = WORDS("--quota-host-memory", "40MiB"));
    return 0;
}

static uint64_t host_used(Daemon *daemon) {
    return daemon_my_stat(daemon, "usage.host_memory.used");
}

static Str write_message(Raw *raw, uint64_t buffer, size_t size) {
    Pack *pack = raw_begin(raw, "write");
    pack_u64(pack, "buffer", buffer);
    pack_bin(pack, "data", test_random_memory(size), size);
    pack_finish(pack);
    return pack_bytes(pack);
}

TEST(a_half_sent_message_is_charged_and_one_without_room_fails_alone) {
    Raw *slow = test_raw(*state);
    Raw *other = test_raw(*state);
    Str first = write_message(slow, raw_alloc(slow, 30 * MIB), 30 * MIB);
    assert_true(raw_send_bytes(slow, (Str){first.data, first.size - 1}));
    wait_until(host_used(*state) >= 30 * MIB);

    uint64_t buffer = raw_alloc(other, 30 * MIB);
    assert_true(raw_send_bytes(other, write_message(other, buffer, 30 * MIB)));
    check_error(raw_receive(other), &other->error, ERR_QUOTA, "write", "host_memory");
    check_int(other->reply.id, ==, other->id);
    check_int(raw_read_u64(other, buffer), ==, 0);

    assert_true(raw_send_bytes(slow, (Str){first.data + first.size - 1, 1}));
    raw_receive_ok(slow);
    wait_until(host_used(*state) == 0);
    assert_true(raw_send_bytes(other, write_message(other, buffer, 30 * MIB)));
    raw_receive_ok(other);
}

TEST(an_unread_reply_is_charged) {
    Raw *lazy = test_raw(*state);
    Raw *other = test_raw(*state);
    wait_until(host_used(*state) == 0);
    assert_true(
        raw_request(lazy, "read", "{buffer: %lu, size: %lu}", raw_alloc(lazy, 30 * MIB), 30 * MIB));
    wait_until(host_used(*state) >= 30 * MIB);
    uint64_t buffer = raw_alloc(other, 30 * MIB);
    raw_refused(other, ERR_QUOTA, "host_memory", "read", "{buffer: %lu, size: %lu}", buffer,
                30 * MIB);
    check_int(map_str(raw_receive_ok(lazy), "data").size, ==, 30 * MIB);
    wait_until(host_used(*state) == 0);
    raw_ok(other, "read", "{buffer: %lu, size: %lu}", buffer, 30 * MIB);
}

TEST(module_images_are_charged_until_they_are_freed) {
    static const char source[] = "__device__ char table[1 << 18] = {1};"
                                 "__global__ void get(char *out) { *out = table[*out]; }";
    kiln *k = test_connect();
    kiln_compile_options options = {sizeof options, .no_load = true};
    kiln_module modules[200];
    size_t count = 0;
    kiln_code code = KILN_OK;
    while (count < COUNT_OF(modules) &&
           !(code = kiln_compile(k, source, &options, &modules[count])))
        count++;
    kiln_fails(k, code, KILN_QUOTA, "host_memory");
    check_int(host_used(*state), >, 30 * MIB);
    /* What a session has, it keeps across a worker's end, and it is charged again. */
    worker_kill(worker_of(k));
    kiln_ok(k, kiln_sync(k));
    check_int(host_used(*state), >, 30 * MIB);
    while (count)
        kiln_ok(k, kiln_free(k, modules[--count]));
    wait_until(host_used(*state) == 0);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_half_sent_message_is_charged_and_one_without_room_fails_alone),
        cmocka_unit_test(an_unread_reply_is_charged),
        cmocka_unit_test(module_images_are_charged_until_they_are_freed),
    };
    return test_main(tests, setup, NULL);
}
