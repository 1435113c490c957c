/* The rules of docs/protocol.md that hold for every method. */
#include "proto/requests.h"
#include "tests/integration/fixture.h"

TEST(hello_describes_the_device_and_the_limits) {
    Raw *raw = test_raw_silent(*state);
    Value hello = raw_ok(raw, "hello", "{version: 1, name: tester, device: 0}");
    Value device = map_get(hello, "device");
    Value limits = map_get(hello, "limits");
    check_int(map_u64(hello, "version"), ==, 1);
    check(str_is(map_str(device, "kind"), test_on_gpu() ? "cuda" : "cpu") &&
              map_str(device, "name").size && map_str(device, "target").size &&
              map_u64(device, "memory") && map_u64(device, "multiprocessors"),
          "%s", value_show(device));
    check_int(map_u64(limits, "message_size"), ==, 65 * MIB);
    check_int(map_u64(limits, "data_size"), ==, 64 * MIB);
    check_int(map_u64(limits, "depth"), ==, 16);
    check_int(map_u64(limits, "parameter_size"), ==, 32764);
    check_int(map_u64(limits, "default_timeout_ms"), ==, 20000);
    check_int(strlen(raw->token), >=, 32);
    assert_string_not_equal(raw->token, test_raw(*state)->token);
}

PRINTF_LIKE(4, 5)
static void first_message_refused(const Daemon *daemon, ErrorCode code, const char *text,
                                  const char *message, ...) {
    Raw *raw = test_raw_silent(daemon);
    va_list arguments;
    va_start(arguments, message);
    pack_vformat(&raw->pack, message, arguments);
    va_end(arguments);
    raw_finish(raw);
    check_error(raw_receive(raw), &raw->error, code, text);
    assert_true(raw_wait_closed(raw));
}

TEST(the_first_message_must_be_a_good_hello) {
    first_message_refused(*state, ERR_PROTOCOL, "hello", "[0, 1, sync, [{}]]");
    first_message_refused(*state, ERR_PROTOCOL, "hello", "[2, hello, [{version: 1}]]");
    first_message_refused(*state, ERR_PROTOCOL, "", "{hello: 1}");
    first_message_refused(*state, ERR_PROTOCOL, "version", "[0, 1, hello, [{version: 2}]]");
    first_message_refused(*state, ERR_BAD_ARGUMENT, "isolate",
                          "[0, 1, hello, [{version: 1, isolate: true}]]");
    first_message_refused(*state, ERR_NO_DEVICE, "99", "[0, 1, hello, [{version: 1, device: 99}]]");
}

TEST(requests_may_follow_hello_in_the_same_write) {
    Raw *raw = test_raw_silent(*state);
    pack_format(&raw->pack, "[0, 1, hello, [{version: 1}]] [0, 0xffffffff, alloc, [{size: 8}]]"
                            "[0, 0, sync, []]");
    assert_true(raw_finish(raw));
    assert_non_null(map_get(raw_receive_ok(raw), "token"));
    assert_non_null(map_get(raw_receive_ok(raw), "buffer"));
    check_int(raw->reply.id, ==, UINT32_MAX);
    raw_receive_ok(raw);
}

TEST(messages_may_come_byte_by_byte) {
    Raw *raw = test_raw_silent(*state);
    pack_format(&raw->pack, "[0, 1, hello, [{version: 1}]] [0, 2, alloc, [{size: 70000}]]");
    for (size_t at = 0; at < raw->pack.size; at++) {
        assert_true(raw_send_bytes(raw, (Str){raw->pack.data + at, 1}));
        sleep_ms(2);
    }
    raw_receive_ok(raw);
    check_int(raw_read_u64(raw, map_u64(raw_receive_ok(raw), "buffer")), ==, 0);
}

TEST(mistakes_are_named_and_cost_nothing) {
    Raw *raw = test_raw(*state);
    uint64_t buffer = raw_alloc(raw, 8);
    raw_refused(raw, ERR_PROTOCOL, "once", "hello", "{version: 1}");
    raw_refused(raw, ERR_UNKNOWN_METHOD, "allocate", "allocate", "{}");
    raw_refused(raw, ERR_BAD_ARGUMENT, "'sise'", "alloc", "{sise: 8}");
    raw_refused(raw, ERR_BAD_ARGUMENT, "'size' is missing", "alloc", "{size: nil}");
    raw_refused(raw, ERR_BAD_ARGUMENT, "twice", "alloc", "{size: 8, size: 8}");
    raw_refused(raw, ERR_BAD_ARGUMENT, "an integer", "alloc", "{size: big}");
    raw_refused(raw, ERR_BAD_ARGUMENT, "texture", "alloc", "{size: 8, kind: texture}");
    raw_refused(raw, ERR_BAD_ARGUMENT, "'ofset'", "copy",
                "{to: {buffer: %lu, ofset: 4}, from: {buffer: %lu}, size: 4}", buffer, buffer);
    raw_ok(raw, "alloc", "{size: 8, kind: nil}");
    raw_refused(raw, ERR_PROTOCOL, "parameters", "alloc", "8");
    check_int(raw_read_u64(raw, buffer), ==, 0);
}

TEST(a_failed_notification_is_returned_by_the_next_request) {
    Raw *raw = test_raw(*state);
    uint64_t buffer = raw_alloc(raw, 8);
    raw_notify(raw, "write", "{buffer: %lu, data: %p}", buffer, BIN("\x01", 1));
    raw_notify(raw, "fill", "{buffer: %lu, offset: 9, size: 1}", buffer);
    raw_notify(raw, "write", "{buffer: %lu, offset: 1, data: %p}", buffer, BIN("\x02", 1));
    raw_notify(raw, "nonsense", "{}");
    raw_refused(raw, ERR_BAD_ARGUMENT, "fill", "write", "{buffer: %lu, offset: 2, data: %p}",
                buffer, BIN("\x03", 1));
    assert_true(str_is(map_str(raw->reply.error, "method"), "fill"));
    check_int(raw_read_u64(raw, buffer), ==, 1);
}

TEST(pipelined_requests_take_effect_in_order) {
    enum { ROUNDS = 100 };
    Raw *raw = test_raw(*state);
    uint64_t buffer = raw_alloc(raw, 8);
    const uint64_t *values = test_random_memory(ROUNDS * sizeof *values);
    uint32_t first = raw->id + 1;
    for (unsigned i = 0; i < ROUNDS; i++) {
        raw_notify(raw, "write", "{buffer: %lu, data: %p}", buffer, BIN(&values[i], 8));
        raw_request(raw, "read", "{buffer: %lu, size: 8}", buffer);
    }
    for (unsigned i = 0; i < ROUNDS; i++) {
        Str data = map_str(raw_receive_ok(raw), "data");
        check_int(raw->reply.id, ==, first + i);
        assert_true(str_equal(data, (Str){(const char *)&values[i], 8}));
    }
}

TEST(only_a_live_handle_of_ones_own_counts) {
    Raw *raw = test_raw(*state);
    Raw *other = test_raw(*state);
    uint64_t own = raw_alloc(raw, 8);
    uint64_t foreign = raw_alloc(other, 8);
    uint64_t freed = raw_alloc(raw, 8);
    raw_ok(raw, "free", "{handle: %lu}", freed);
    for (unsigned i = 0; i < 100; i++) {
        uint64_t fresh = raw_alloc(raw, 8);
        check(fresh != freed && fresh < (uint64_t)1 << 53, "handle %lu", fresh);
        if (i % 2)
            raw_ok(raw, "free", "{handle: %lu}", fresh);
    }
    const int64_t handles[] = {0, -1, (int64_t)freed, (int64_t)foreign, INT64_MAX};
    for (size_t i = 0; i < COUNT_OF(handles); i++) {
        raw_refused(raw, ERR_BAD_HANDLE, "", "read", "{buffer: %ld, size: 8}", handles[i]);
        raw_refused(raw, ERR_BAD_HANDLE, "", "free", "{handle: %ld}", handles[i]);
        raw_refused(raw, ERR_BAD_HANDLE, "", "describe", "{module: %ld}", handles[i]);
    }
    raw_refused(raw, ERR_BAD_HANDLE, "module", "describe", "{module: %lu}", own);
    raw_refused(raw, ERR_BAD_HANDLE, "stream", "sync", "{stream: %lu}", own);
    check_int(raw_read_u64(other, foreign), ==, 0);
}

typedef struct {
    uint64_t handles[5];
} Pool;

static void number_pack(Pack *pack) {
    static const uint64_t numbers[] = {
        0, 1, 3, 8, 255, 4096, INT32_MAX, UINT32_MAX, INT64_MAX, UINT64_MAX - 7, UINT64_MAX};
    pack_u64(pack, NULL, numbers[random_below(random_below(2) ? 6 : COUNT_OF(numbers))]);
}

/* A value of the right type, so that it gets past the decoder to the handler. */
static void plausible_pack(Pack *pack, FieldType type, const Pool *pool, unsigned depth) {
    static const char *const words[] = {"",     "nothing", "host",  "device", "ptx",    "max",
                                        "fill", "launch",  "range", "peaks",  "pointer"};
    static const char *const keys[] = {"buffer", "offset", "count", "length", "step", "args", "i8"};
    if (type == FIELD_ANY)
        type = (FieldType)random_below(depth > 2 ? FIELD_ARRAY : FIELD_ANY);
    if (type == FIELD_HANDLE) {
        pack_u64(pack, NULL, pool->handles[random_below(COUNT_OF(pool->handles))]);
    } else if (type == FIELD_BOOL) {
        pack_bool(pack, NULL, random_below(2));
    } else if (type == FIELD_STR || type == FIELD_BIN) {
        pack_text(pack, NULL, words[random_below(COUNT_OF(words))]);
    } else if (type == FIELD_ARRAY || type == FIELD_MAP) {
        (type == FIELD_MAP ? pack_map : pack_array)(pack, NULL);
        for (uint64_t i = 0, count = random_below(5); i < count; i++) {
            size_t key = random_below(4) ? i : random_below(COUNT_OF(keys));
            if (type == FIELD_MAP)
                pack_key(pack, str_from(keys[key]));
            FieldType inner = type == FIELD_ARRAY || key > 3 ? FIELD_ANY : FIELD_U64;
            plausible_pack(pack, type == FIELD_MAP && !key ? FIELD_HANDLE : inner, pool, depth + 1);
        }
        pack_end(pack);
    } else {
        number_pack(pack);
    }
}

#define FIELD_ENTRY(name, type, need) {{#name, sizeof #name - 1}, FIELD_##type, FIELD_##need},
#define REQUEST_ENTRY(method, Type, LIST) (const FieldSpec[]){LIST(FIELD_ENTRY){{NULL, 0}}},
static const FieldSpec *const request_specs[] = {REQUESTS(REQUEST_ENTRY)};

TEST(no_mix_of_fields_upsets_a_worker) {
    Daemon *daemon = test_daemon(.flags = WORDS("--quota-device-memory", "256MiB",
                                                "--quota-pinned-memory", "64MiB"));
    Raw *raw = test_raw(daemon);
    pid_t worker = raw_worker(raw);
    Pool pool = {{raw_alloc(raw, 4096), raw_alloc(raw, 8), raw_module(raw),
                  map_u64(raw_ok(raw, "stream", "{}"), "stream"),
                  map_u64(raw_ok(raw, "event", "{}"), "event")}};
    for (unsigned round = 0; round < (test_is_full() ? 100000 : 10000); round++) {
        Method method = (Method)random_below(METHOD_COUNT);
        /* These would start a compiler, or take away what the others need. */
        if (method == METHOD_compile || method == METHOD_load || method == METHOD_link ||
            method == METHOD_ring || method == METHOD_free || method == METHOD_clear_cache)
            continue;
        Pack *pack = raw_begin(raw, method_name(method));
        for (const FieldSpec *spec = request_specs[method]; spec->name.size; spec++)
            if (spec->need == FIELD_REQUIRED || random_below(3) == 0) {
                pack_key(pack, spec->name);
                plausible_pack(pack, spec->type, &pool, 0);
            }
        raw_finish(raw);
        raw_receive(raw);
        fd_queue_clear(&raw->link.fds);
        if (raw->error.code == ERR_INTERNAL || map_bool(raw->reply.error, "resume")) {
            document_parse(&raw->document, pack_bytes(pack), &raw->error);
            test_fail("%s\ngave: %s", value_show(&raw->document.root), raw->error.message);
        }
    }
    check_int(raw_worker(raw), ==, worker);
}

TEST(statistics_count_requests_and_name_clients) {
    Raw *raw = test_raw_silent(*state);
    raw_ok(raw, "hello", "{version: 1, name: counted}");
    uint64_t count = daemon_my_stat(*state, "requests.list.count");
    uint64_t errors = daemon_my_stat(*state, "requests.list.errors");
    raw_ok(raw, "list", "{}");
    raw_ok(raw, "list", "{}");
    raw_refused(raw, ERR_BAD_ARGUMENT, "all", "list", "{all: true}");
    Value stats = raw_ok(raw, "stats", "{}");
    Value self = value_find_text(stats, "clients", "name", "counted");
    check_int(map_u64(stats, "pid"), ==, ((Daemon *)*state)->pid);
    check_int(map_u64(self, "pid"), ==, getpid());
    check_int(map_u64(self, "id"), ==, map_u64(map_get(stats, "self"), "id"));
    Value worker = value_find_u64(stats, "workers", "pid", map_u64(self, "worker"));
    assert_true(str_is(map_str(worker, "role"), "shared"));
    check_int(daemon_my_stat(*state, "requests.list.count"), ==, count + 3);
    check_int(daemon_my_stat(*state, "requests.list.errors"), ==, errors + 1);
}

TEST(a_clients_text_cannot_forge_a_log_line) {
    Daemon *daemon = test_daemon(.flags = WORDS("--verbose"));
    Client *client = client_open(.name = "honest\nforged line\x1b[2J");
    client_fault(client);
    test_daemon_stop(daemon);
    assert_true(daemon_log_has(daemon, "honest"));
    assert_false(daemon_log_has(daemon, "\nforged") || daemon_log_has(daemon, "\x1b"));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(hello_describes_the_device_and_the_limits),
        cmocka_unit_test(the_first_message_must_be_a_good_hello),
        cmocka_unit_test(requests_may_follow_hello_in_the_same_write),
        cmocka_unit_test(messages_may_come_byte_by_byte),
        cmocka_unit_test(mistakes_are_named_and_cost_nothing),
        cmocka_unit_test(a_failed_notification_is_returned_by_the_next_request),
        cmocka_unit_test(pipelined_requests_take_effect_in_order),
        cmocka_unit_test(only_a_live_handle_of_ones_own_counts),
        cmocka_unit_test(no_mix_of_fields_upsets_a_worker),
        cmocka_unit_test(statistics_count_requests_and_name_clients),
        cmocka_unit_test(a_clients_text_cannot_forge_a_log_line),
    };
    return test_main(tests, setup_daemon, NULL);
}
