/* The protocol's limits, the ring, and clients that break the rules of either. */
#include <poll.h>
#include <sched.h>

#include "tests/integration/fixture.h"

static void check_refused_and_closed(Raw *raw, ErrorCode code, const char *text) {
    check_error(raw_receive(raw), &raw->error, code, text);
    check_int(raw->reply.id, ==, 0);
    assert_true(raw_wait_closed(raw));
}

TEST(a_frame_past_a_limit_is_refused_from_its_header) {
    static const struct {
        Str bytes;
        ErrorCode code;
        const char *text;
    } cases[] = {
        {{"\xdd\x10\x00\x00\x00", 5}, ERR_LIMIT, "elements"},
        {{"\xc6\x04\x10\x00\x01", 5}, ERR_LIMIT, "larger"},
        {{"\x91\x91\x91\x91\x91\x91\x91\x91\x91\x91\x91\x91\x91\x91\x91\x91\x91", 17},
         ERR_LIMIT,
         "deeper"},
        {{"\xc1", 1}, ERR_PROTOCOL, "msgpack"},
    };
    Raw *neighbour = test_raw(*state);
    pid_t worker = raw_worker(neighbour);
    for (size_t i = 0; i < 2 * COUNT_OF(cases); i++) {
        Raw *raw = i % 2 ? test_raw(*state) : test_raw_silent(*state);
        assert_true(raw_send_bytes(raw, cases[i / 2].bytes));
        check_refused_and_closed(raw, cases[i / 2].code, cases[i / 2].text);
    }
    check_int(raw_worker(neighbour), ==, worker);
}

TEST(hello_is_small_and_prompt) {
    Raw *raw = test_raw_silent(*state);
    raw_request(raw, "hello", "{version: 1, name: %s}",
                (char *)memset(test_memory(4097), 'x', 4096));
    check_refused_and_closed(raw, ERR_LIMIT, "4096");

    Daemon *daemon = test_daemon(.flags = WORDS("--hello-timeout", "500ms"));
    Raw *silent = test_raw_silent(daemon);
    Raw *slow = test_raw_silent(daemon);
    Raw *prompt = test_raw(daemon);
    assert_true(raw_send_bytes(slow, (Str){"\x94\x00", 2}));
    check_refused_and_closed(silent, ERR_TIMEOUT, "hello");
    check_refused_and_closed(slow, ERR_TIMEOUT, "hello");
    sleep_ms(100);
    raw_ok(prompt, "ping", "{}");
}

TEST(one_message_carries_64_mib_of_data) {
    const size_t most = 64 * MIB;
    Raw *raw = test_raw(*state);
    uint64_t buffer = raw_alloc(raw, most + 1);
    const char *data = test_random_memory(most + 1);
    raw_ok(raw, "write", "{buffer: %lu, offset: 1, data: %p}", buffer, BIN(data, most));
    raw_refused(raw, ERR_LIMIT, "67108864", "write", "{buffer: %lu, data: %p}", buffer,
                BIN(data, most + 1));
    raw_refused(raw, ERR_LIMIT, "67108864", "read", "{buffer: %lu, size: %zu}", buffer, most + 1);
    Str back =
        map_str(raw_ok(raw, "read", "{buffer: %lu, offset: 1, size: %zu}", buffer, most), "data");
    check_int(back.size, ==, most);
    check_bytes(back.data, data, most);
}

TEST(unclaimed_descriptors_are_bounded_and_closed) {
    Raw *neighbour = test_raw(*state);
    pid_t worker = raw_worker(neighbour);
    int fd = test_memfd(4096, 0);
    unsigned before = process_fd_count(worker);
    Raw *raw = test_raw(*state);
    raw_refused(raw, ERR_BAD_ARGUMENT, "descriptor", "alloc", "{size: 8, kind: host, fds: 1}");
    for (unsigned i = 0; i < 8; i++) {
        raw->next_fd = fd;
        raw_ok(raw, "ping", "{}");
    }
    raw->next_fd = fd;
    raw_request(raw, "ping", "{}");
    check_refused_and_closed(raw, ERR_LIMIT, "descriptors");
    wait_until(process_fd_count(worker) <= before);
}

TEST(streams_and_handles_have_a_stated_limit) {
    uint64_t streams = limit_of(*state, "streams");
    uint64_t handles = limit_of(*state, "handles");
    Raw *raw = test_raw(*state);
    uint64_t made = 0;
    uint64_t last = 0;
    for (Value result; made <= streams && (result = raw_call(raw, "stream", "{}")); made++)
        last = map_u64(result, "stream");
    check_error(false, &raw->error, ERR_LIMIT, "streams");
    check_int(made, >=, streams - 1);

    for (; made < handles; made++)
        raw_notify(raw, "event", "{}");
    raw_ok(raw, "ping", "{}");
    raw_refused(raw, ERR_LIMIT, "handles", "alloc", "{size: 8}");
    raw_ok(raw, "free", "{handle: %lu}", last);
    raw_ok(raw, "stream", "{}");
}

/* Sends what the socket takes; false once it has taken nothing for `patience_ms`. */
static bool send_some(Raw *raw, Str *rest, int patience_ms) {
    if (!rest->size || poll(&(struct pollfd){raw->link.socket, POLLOUT, 0}, 1, patience_ms) < 1)
        return false;
    ssize_t sent = fdpass_send(raw->link.socket, *rest, -1);
    if (sent > 0)
        *rest = (Str){rest->data + sent, rest->size - (size_t)sent};
    return sent > 0;
}

TEST(a_client_that_does_not_read_is_not_read_from) {
    enum { REQUESTS = 100000 };
    Raw *raw = test_raw(*state);
    Raw *neighbour = test_raw(*state);
    uint64_t buffer = raw_alloc(raw, 256 * KIB);
    pid_t worker = raw_worker(raw);
    pack_reset(&raw->pack);
    for (unsigned id = 0; id < REQUESTS; id++)
        if (id % 100)
            pack_format(&raw->pack, "[0, %u, ping, [{}]]", id);
        else
            pack_format(&raw->pack, "[0, %u, read, [{buffer: %lu, size: 262144}]]", id, buffer);

    uint64_t memory = process_memory(worker);
    Str rest = pack_bytes(&raw->pack);
    while (send_some(raw, &rest, 300))
        continue;
    check_int(rest.size, >, 0);
    check_int(process_memory(worker), <, memory + 64 * MIB);
    check_int(raw_read_u64(neighbour, raw_alloc(neighbour, 8)), ==, 0);

    for (unsigned id = 0; id < REQUESTS; id++) {
        if (id % 16 == 0)
            send_some(raw, &rest, 0);
        raw_receive_ok(raw);
        check_int(raw->reply.id, ==, id);
    }
}

TEST(a_client_that_vanishes_leaves_no_session) {
    Raw *halfway = test_raw(*state);
    Raw *blocked = test_raw(*state);
    uint64_t buffer = raw_alloc(blocked, 8 * MIB);
    raw_request(blocked, "read", "{buffer: %lu, size: %lu}", buffer, 8 * MIB);
    assert_true(raw_send_bytes(halfway, (Str){"\x94\x00\x01\xa5wri", 7}));
    raw_close(halfway);
    raw_close(blocked);
    wait_until(daemon_stat(*state, "devices.0.clients") == 0);
}

static Raw *ring_client(const Daemon *daemon) {
    Raw *raw = test_raw(daemon);
    check_ok(raw_attach_ring(raw), &raw->error);
    return raw;
}

TEST(the_ring_orders_small_and_large_messages) {
    enum { SIZE = 40000 };
    Raw *raw = ring_client(*state);
    uint64_t buffer = raw_alloc(raw, SIZE);
    char *model = test_memory(SIZE);
    for (unsigned round = 0; round < 1000; round++) {
        size_t size = 1 + random_below(round % 10 ? 200 : SIZE);
        size_t offset = random_below(SIZE - size + 1);
        random_fill(model + offset, size);
        raw_notify(raw, "write", "{buffer: %lu, offset: %zu, data: %p}", buffer, offset,
                   BIN(model + offset, size));
        if (round % 250 == 0)
            sleep_ms(20); /* long enough for the worker to stop polling */
    }
    Str data = map_str(raw_ok(raw, "read", "{buffer: %lu, size: %d}", buffer, SIZE), "data");
    check_int(data.size, ==, SIZE);
    check_bytes(data.data, model, SIZE);
    check_int(raw->link.memory->requests.consumed, >, RING_SIZE);
    assert_null(raw_call(raw, "ring", "{}"));
    raw_ok(raw, "ping", "{}");
}

TEST(a_client_cannot_shrink_the_ring_under_the_worker) {
    Raw *raw = test_raw(*state);
    raw_ok(raw, "ring", "{}");
    check_int(raw->link.fds.count, ==, 1);
    check_int(ftruncate(raw->link.fds.fds[0], 0), ==, -1);
}

TEST(a_scribbled_ring_ends_only_its_own_connection) {
    Raw *neighbour = ring_client(*state);
    pid_t worker = raw_worker(neighbour);
    for (unsigned round = 0; round < 20; round++) {
        Raw *raw = ring_client(*state);
        RingMemory *memory = raw->link.memory;
        raw_ok(raw, "ping", "{}");
        if (round % 2) {
            random_fill(memory, sizeof *memory);
        } else {
            uint32_t length = 1 + (uint32_t)random_below(RING_RECORD_MAX);
            random_fill(memory->requests.data, RING_SIZE);
            memcpy(memory->requests.data + raw->link.out.position, &length, sizeof length);
            memory->requests.written += RING_SIZE / 2;
        }
        fdpass_send(raw->link.socket, (Str){"\xc0", 1}, -1);
        /* With its reply queue scribbled too, the worker may wait for room until the client goes.
         */
        if (round % 2 == 0)
            check_int(poll(&(struct pollfd){raw->link.socket, POLLRDHUP, 0}, 1, 20000), ==, 1);
        raw_close(raw);
        check_int(raw_worker(neighbour), ==, worker);
    }
    wait_until(daemon_stat(*state, "devices.0.clients") == 1);
}

static int cores_kept;

static void cores_narrow(void) {
    cpu_set_t cores;
    sched_getaffinity(0, sizeof cores, &cores);
    for (int core = 0; CPU_COUNT(&cores) > cores_kept; core++)
        CPU_CLR(core, &cores);
    sched_setaffinity(0, sizeof cores, &cores);
}

static bool worker_is_seen_polling(Raw *raw) {
    bool seen = false;
    for (unsigned i = 0; i < 500 && !seen; i++) {
        raw_ok(raw, "ping", "{}");
        seen = atomic_load(&raw->link.memory->polling);
    }
    return seen;
}

TEST(polling_takes_at_most_half_the_cores) {
    skip_without_polling();
    cores_kept = 1;
    assert_false(worker_is_seen_polling(ring_client(test_daemon(.before_exec = cores_narrow))));
    cores_kept = 2;
    Raw *raw = ring_client(test_daemon(.before_exec = cores_narrow));
    wait_until(worker_is_seen_polling(raw));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_frame_past_a_limit_is_refused_from_its_header),
        cmocka_unit_test(hello_is_small_and_prompt),
        cmocka_unit_test(one_message_carries_64_mib_of_data),
        cmocka_unit_test(unclaimed_descriptors_are_bounded_and_closed),
        cmocka_unit_test(streams_and_handles_have_a_stated_limit),
        cmocka_unit_test(a_client_that_does_not_read_is_not_read_from),
        cmocka_unit_test(a_client_that_vanishes_leaves_no_session),
        cmocka_unit_test(the_ring_orders_small_and_large_messages),
        cmocka_unit_test(a_client_cannot_shrink_the_ring_under_the_worker),
        cmocka_unit_test(a_scribbled_ring_ends_only_its_own_connection),
        cmocka_unit_test(polling_takes_at_most_half_the_cores),
    };
    return test_main(tests, setup_daemon, NULL);
}
