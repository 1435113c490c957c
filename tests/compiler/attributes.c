/* The rules of get_attribute and set_attribute, which hold on any device. */
#include <elf.h>
#include <fcntl.h>
#include <sys/stat.h>

#include "tests/compiler/harness.h"

#define GET(raw, ...) map_get(raw_ok(raw, "get_attribute", __VA_ARGS__), "value")

static const char source[] = "extern \"C\" __global__ void k(int *p) { *p = 1; }";

static int setup(void **state) {
    *state = test_daemon();
    return 0;
}

static uint64_t module_make(Raw *raw) {
    return map_u64(raw_ok(raw, "compile", "{source: %s}", source), "module");
}

TEST(every_enumerator_of_cuda_h_has_a_name) {
    Raw *raw = test_raw(*state);
    static const char *const objects[][3] = {
        {"device", "CUdevice_attribute_enum", "CU_DEVICE_ATTRIBUTE_"},
        {"function", "CUfunction_attribute_enum", "CU_FUNC_ATTRIBUTE_"},
        {"pointer", "CUpointer_attribute_enum", "CU_POINTER_ATTRIBUTE_"},
        {"pool", "CUmemPool_attribute_enum", "CU_MEMPOOL_ATTR_"},
        {"range", "CUmem_range_attribute_enum", "CU_MEM_RANGE_ATTRIBUTE_"},
        {"graph_memory", "CUgraphMem_attribute_enum", "CU_GRAPH_MEM_ATTR_"},
        {"coredump", "CUcoredumpSettings_enum", "CU_COREDUMP_"},
    };
    const char *page = file_text("docs/attributes.md");
    for (size_t i = 0; i < COUNT_OF(objects); i++) {
        for (const Enumerator *e = enumerators_read(objects[i][1], objects[i][2]); e->name; e++) {
            bool ok =
                raw_call(raw, "get_attribute", "{object: %s, name: %s}", objects[i][0], e->suffix);
            check(ok || !strstr(raw->error.message, "has no attribute"), "%s", raw->error.message);
            check(i == 0 || strstr(page, text_format("`%s`", e->suffix)), "%s is not in the manual",
                  e->name);
        }
    }
}

TEST(device_and_function_agree_with_other_answers) {
    Raw *raw = test_raw_silent(*state);
    Value hello = raw_ok(raw, "hello", "{version: 1}");
    uint64_t multiprocessors = map_u64(map_get(hello, "device"), "multiprocessors");
    check_int(GET(raw, "{object: device, name: multiprocessor_count}")->via.u64, ==,
              multiprocessors);
    Value all = map_get(raw_ok(raw, "get_attribute", "{object: device}"), "values");
    check_int(map_u64(all, "warp_size"), ==, 32);
    check_int(all->via.map.size, >, 130);

    uint64_t module = module_make(raw);
    uint64_t most =
        map_u64(raw_ok(raw, "kernel", "{module: %lu, kernel: k}", module), "max_threads");
    check_int(
        GET(raw, "{object: function, module: %lu, kernel: k, name: max_threads_per_block}", module)
            ->via.u64,
        ==, most);
}

TEST(a_pointer_describes_its_buffer_and_not_its_slab) {
    Raw *raw = test_raw(*state);
    for (int exportable = 0; exportable < 2; exportable++) {
        raw_ok(raw, "alloc", "{size: 100}");
        uint64_t size = 100 + random_below(10000);
        Value made = raw_ok(raw, "alloc",
                            exportable ? "{size: %lu, exportable: true}" : "{size: %lu}", size);
        uint64_t buffer = map_u64(made, "buffer");
        uint64_t address = map_u64(made, "address");
        Value all = map_get(
            raw_ok(raw, "get_attribute", "{object: pointer, buffer: %lu, offset: 99}", buffer),
            "values");
        check_int(map_u64(all, "range_start_addr"), ==, address);
        check_int(map_u64(all, "range_size"), ==, size);
        check_int(map_u64(all, "mapping_base_addr"), ==, address);
        check_int(map_u64(all, "mapping_size"), ==, size);
        check_int(map_u64(all, "buffer_id"), ==, buffer);
        check_int(map_u64(all, "allowed_handle_types"), ==, exportable);
        assert_false(raw_call(raw, "get_attribute", "{object: pointer, buffer: %lu, offset: %lu}",
                              buffer, size));
        check_int(raw->error.code, ==, ERR_BAD_ARGUMENT);
    }
}

TEST(mistakes_are_named) {
    Raw *raw = test_raw(*state);
    uint64_t buffer = map_u64(raw_ok(raw, "alloc", "{size: 64}"), "buffer");
#define BAD_GET(text, ...) raw_refused(raw, ERR_BAD_ARGUMENT, text, "get_attribute", __VA_ARGS__)
#define BAD_SET(text, ...) raw_refused(raw, ERR_BAD_ARGUMENT, text, "set_attribute", __VA_ARGS__)
    BAD_GET("'stream' is not one of", "{object: stream}");
    BAD_GET("no attribute 'warp'", "{object: device, name: warp}");
    BAD_GET("'buffer' does not apply", "{object: device, buffer: %lu}", buffer);
    BAD_GET("needs field 'module'", "{object: function}");
    BAD_GET("managed", "{object: range, buffer: %lu}", buffer);
    BAD_GET("'value'", "{object: device, value: 1}");
    BAD_SET("'value' is missing", "{object: device, name: warp_size}");
    BAD_SET("'name' is missing", "{object: device, value: 1}");
    BAD_SET("read-only", "{object: device, name: warp_size, value: 64}");
    BAD_SET("got a string", "{object: graph_memory, name: used_mem_high, value: none}");
    BAD_SET("a boolean", "{object: coredump, name: lightweight, value: 2}");
    raw_refused(raw, ERR_UNSUPPORTED, "driver handle", "get_attribute",
                "{object: pointer, buffer: %lu, name: context}", buffer);
    Raw *other = test_raw(*state);
    raw_refused(other, ERR_BAD_HANDLE, "", "get_attribute", "{object: pointer, buffer: %lu}",
                buffer);
}

TEST(a_setting_that_reaches_others_needs_isolation) {
    Raw *raw = test_raw(*state);
    uint64_t buffer = map_u64(raw_ok(raw, "alloc", "{size: 64}"), "buffer");
#define DENIED(...) raw_refused(raw, ERR_DENIED, "isolated", "set_attribute", __VA_ARGS__)
#define LIMIT_OF(more) \
    "{object: function, module: %lu, kernel: k, name: max_dynamic_shared_size_bytes" more "}"
    DENIED(LIMIT_OF(", value: 1000"), module_make(raw));
    DENIED("{object: pointer, buffer: %lu, name: sync_memops, value: true}", buffer);
    DENIED("{object: graph_memory, name: used_mem_high, value: 0}");
    DENIED("{object: coredump, name: enable_on_exception, value: true}");

    Raw *alone = test_raw_isolated(*state);
    uint64_t module = module_make(alone);
    uint64_t out = map_u64(raw_ok(alone, "alloc", "{size: 4}"), "buffer");
    /* A launch opts in to the shared memory it needs, also after a lower setting. */
    for (int round = 0; round < 2; round++) {
        raw_ok(alone, "set_attribute", LIMIT_OF(", value: 50000"), module);
        check_int(GET(alone, LIMIT_OF(""), module)->via.u64, ==, 50000);
        raw_ok(
            alone, "launch",
            "{module: %lu, kernel: k, grid: [1], block: [1], shared: 60000, args: [{buffer: %lu}]}",
            module, out);
        raw_ok(alone, "sync", "{}");
    }
}

TEST(a_client_never_chooses_where_a_core_dump_goes) {
    Raw *raw = test_raw_isolated(*state);
    static const char *const names[] = {"file", "pipe", "enable_user_trigger", "trigger_host"};
    char path[PATH_MAX];
    scratch_path(path, "chosen");
    for (size_t i = 0; i < COUNT_OF(names); i++)
        raw_refused(raw, ERR_DENIED, names[i], "set_attribute",
                    "{object: coredump, name: %s, value: %s}", names[i], path);
    raw_refused(raw, ERR_DENIED, "connect with `coredump`", "set_attribute",
                "{object: coredump, name: enable_on_exception, value: true}");
    raw = test_raw_silent(*state);
    raw_refused(raw, ERR_DENIED, "coredump_dir", "hello", "{version: 1, coredump: true}");
}

TEST(what_the_cpu_device_lacks_is_unsupported) {
    if (test_on_gpu())
        test_skip("this is about the CPU device");
    Raw *raw = test_raw(*state);
    raw_refused(raw, ERR_UNSUPPORTED, "core dumps", "get_attribute", "{object: coredump}");
    raw_refused(raw, ERR_UNSUPPORTED, "graph memory", "get_attribute",
                "{object: graph_memory, name: used_mem_high}");
}

static Raw *raw_dumping(const Daemon *daemon) {
    Raw *raw = test_raw_silent(daemon);
    raw_ok(raw, "hello", "{version: 1, coredump: true}");
    return raw;
}

/* Launches a kernel that faults, and gives the name of its dump. */
static const char *dump_provoke(Raw *raw, const char *fault, const char *folder) {
    raw_ok(raw, "set_attribute", "{object: coredump, name: lightweight, value: true}");
    Value all = map_get(raw_ok(raw, "get_attribute", "{object: coredump}"), "values");
    check(map_bool(all, "enable_on_exception"), "%s", value_show(all));
    const char *file = field_text(all, "file");
    check_text(file, folder);
    check(access(file, F_OK) < 0, "%s is another fault's", file);
    char text[256];
    snprintf(text, sizeof text, "extern \"C\" __global__ void k(volatile int *p) { %s; }", fault);
    raw_ok(raw, "launch", "{module: %lu, kernel: k, grid: [1], block: [1], args: [{u64: 8}]}",
           map_u64(raw_ok(raw, "compile", "{source: %s}", text), "module"));
    return file;
}

/* The table of sections comes last. */
static bool dump_is_whole(const char *file) {
    CLEANUP(fd_close) int fd = open(file, O_RDONLY | O_CLOEXEC);
    Elf64_Ehdr header;
    return fd >= 0 && read(fd, &header, sizeof header) == sizeof header &&
           header.e_type == ET_CORE && header.e_shnum &&
           lseek(fd, 0, SEEK_END) >= (off_t)(header.e_shoff + sizeof(Elf64_Shdr) * header.e_shnum);
}

TEST(each_core_dump_gets_a_file_in_the_operators_folder) {
    char folder[PATH_MAX];
    scratch_path(folder, "dumps");
    check_int(mkdir(folder, 0700), ==, 0);
    Daemon *daemon = test_daemon(.flags = WORDS("--coredump-dir", folder));
    Raw *raw = test_raw_silent(daemon);
    if (!test_on_gpu())
        raw_refused(raw, ERR_UNSUPPORTED, "CPU device", "hello", "{version: 1, coredump: true}");
    skip_without_gpu();
    raw = raw_dumping(daemon);
    raw_refused(raw, ERR_DENIED, "connect without", "set_attribute",
                "{object: coredump, name: enable_on_exception, value: false}");
    /* A stray store may be noticed only after its kernel has ended and its client has left. */
    const char *file = dump_provoke(raw, "*p = 1", folder);
    raw_call(raw, "sync", "{}");
    raw_close(raw);
    wait_until(dump_is_whole(file));
    static const char *const faults[] = {"p[1] = *p", "assert(!p)"};
    for (size_t i = 0; i < COUNT_OF(faults); i++) {
        raw = raw_dumping(daemon);
        file = dump_provoke(raw, faults[i], folder);
        check(!raw_call(raw, "sync", "{}"), "%s went unnoticed", faults[i]);
        check_text(raw->error.message, "CUDA_ERROR_");
        check(dump_is_whole(file), "%s was not written", file);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_enumerator_of_cuda_h_has_a_name),
        cmocka_unit_test(device_and_function_agree_with_other_answers),
        cmocka_unit_test(a_pointer_describes_its_buffer_and_not_its_slab),
        cmocka_unit_test(mistakes_are_named),
        cmocka_unit_test(a_setting_that_reaches_others_needs_isolation),
        cmocka_unit_test(a_client_never_chooses_where_a_core_dump_goes),
        cmocka_unit_test(what_the_cpu_device_lacks_is_unsupported),
        cmocka_unit_test(each_core_dump_gets_a_file_in_the_operators_folder),
    };
    return test_main(tests, setup, NULL);
}
