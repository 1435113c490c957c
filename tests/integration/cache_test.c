/* The compile cache. Most compiles here ask for no loaded module, which makes them quick. */
#include <errno.h>
#include <ftw.h>
#include <linux/capability.h>
#include <sched.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/stat.h>

#include "tests/integration/fixture.h"

/* Source `number` has an artifact of more than 32 KiB, from which the number can be read back. */
static bool compile_numbered(Raw *raw, unsigned number) {
    char source[200];
    char symbol[32];
    snprintf(symbol, sizeof symbol, "number_%u_", number);
    snprintf(source, sizeof source, "__device__ char %s[32768] = {1};", symbol);
    Value result = raw_ok(raw, "compile", "{source: %s, load: false}", source);
    bool cached = map_bool(result, "cached");
    uint64_t module = map_u64(result, "module");
    Str cubin = map_str(raw_ok(raw, "fetch", "{module: %lu, format: cubin}", module), "data");
    check(memmem(cubin.data, cubin.size, symbol, strlen(symbol)), "the cubin lacks %s", symbol);
    raw_ok(raw, "free", "{handle: %lu}", module);
    return cached;
}

static struct {
    char paths[64][PATH_MAX];
    unsigned count;
    uint64_t bytes;
} found;

static int file_note(const char *path, const struct stat *status, int type, struct FTW *walk) {
    (void)walk;
    if (type == FTW_F && status->st_size > 0 && !strstr(path, "/jit/") &&
        found.count < COUNT_OF(found.paths)) {
        snprintf(found.paths[found.count++], PATH_MAX, "%s", path);
        found.bytes += (uint64_t)status->st_size;
    }
    return 0;
}

static unsigned files_find(const Daemon *daemon) {
    found.count = 0;
    found.bytes = 0;
    nftw(daemon->cache, file_note, 8, FTW_PHYS);
    return found.count;
}

TEST(a_compile_is_found_in_memory_and_after_a_restart_on_disk) {
    Daemon *first = test_daemon(.fresh_cache = true);
    assert_false(compile_numbered(test_raw(first), 1));
    assert_true(compile_numbered(test_raw(first), 1));
    check_int(daemon_my_stat(first, "cache.misses"), ==, 1);
    check_int(daemon_my_stat(first, "cache.memory_hits"), ==, 1);
    test_daemon_stop(first);

    Daemon *second = test_daemon(.cache = first->cache);
    Raw *raw = test_raw(second);
    assert_true(compile_numbered(raw, 1));
    check_int(daemon_my_stat(second, "cache.disk_hits"), ==, 1);
    check_int(map_u64(raw_ok(raw, "clear_cache", "{}"), "entries"), ==, 1);
    check_int(files_find(second), ==, 0);
    assert_false(compile_numbered(raw, 1));
}

TEST(every_input_is_part_of_the_key) {
    static const char source[] = "template <int N> __global__ void k() {}";
    static const char *const variants[][4] = {
        {"h", "", "-DA", "k<1>"},  {"g", "", "-DA", "k<1>"}, {"h", " ", "-DA", "k<1>"},
        {"h", "", "-DB", "k<1>"},  {"h", "", "-DA", "k<2>"}, {"hx", "", "-DA", "k<1>"},
        {"h", "x", "-DA", "k<1>"},
    };
    Raw *raw = test_raw(*state);
    for (size_t i = 0; i < 2 * COUNT_OF(variants); i++) {
        const char *const *v = variants[i % COUNT_OF(variants)];
        Value result =
            raw_ok(raw, "compile",
                   "{source: %s, headers: {%s: %s}, options: [%s], names: [%s], load: false}",
                   source, v[0], v[1], v[2], v[3]);
        check_int(map_bool(result, "cached"), ==, i >= COUNT_OF(variants));
    }
}

TEST(editing_only_a_headers_constant_changes_the_result) {
    static const char source[] = "#include \"tuning.h\"\n"
                                 "extern \"C\" __global__ void get(int *out) { *out = VALUE; }";
    static const char *const headers[] = {"#define VALUE 10", "#define VALUE 11"};
    kiln *k = test_connect();
    kiln_buffer out = test_alloc(k, 4);
    for (unsigned i = 0; i < 3; i++) {
        const kiln_header files[] = {{"tuning.h", headers[i % 2]}, {NULL}};
        kiln_module module;
        kiln_ok(
            k, kiln_compile(k, source,
                            &(kiln_compile_options){sizeof(kiln_compile_options), .headers = files},
                            &module));
        check_int(kiln_build_info(k)->cached, ==, i == 2);
        kiln_ok(k, kiln_launch(k, test_kernel(k, module, "get"), kiln_dim1(1), kiln_dim1(1),
                               ARGS(KILN_BUFFER(out)), NULL));
        check_int(read_u32(k, out), ==, 10 + i % 2);
    }
}

TEST(a_log_comes_with_every_answer) {
    Raw *raw = test_raw(*state);
    for (unsigned i = 0; i < 2; i++) {
        raw_refused(raw, ERR_COMPILE_FAILED, "", "compile", "{source: %s}",
                    "__global__ void k() {\n    misspelt();\n}");
        check_text(raw->error.log, "(2)", "misspelt");
        Value result = raw_ok(raw, "compile", "{source: %s, load: false}",
                              "__global__ void k() { int forgotten; }");
        Str log = map_str(result, "log");
        check(memmem(log.data, log.size, "forgotten", 9), "%s", value_show(result));
    }
}

TEST(identical_compiles_in_flight_are_merged) {
    enum { CLIENTS = 6 };
    Daemon *daemon = test_daemon(.fresh_cache = true);
    Raw *clients[CLIENTS];
    for (unsigned i = 0; i < CLIENTS; i++)
        clients[i] = test_raw(daemon);
    for (unsigned i = 0; i < CLIENTS; i++)
        raw_request(clients[i], "compile", "{source: %s, load: false}", parameters_source);
    raw_close(clients[0]); /* the others are served though the one who asked first has left */
    for (unsigned i = 1; i < CLIENTS; i++)
        raw_receive_ok(clients[i]);
    check_int(daemon_my_stat(daemon, "cache.misses"), ==, 1);
    check_int(daemon_my_stat(daemon, "cache.merged"), >=, 1);
}

TEST(the_cache_is_bounded_and_keeps_what_is_used) {
    Daemon *daemon =
        test_daemon(.flags = WORDS("--quota-cache-bytes", "300KiB", "--memory-cache", "0"),
                    .fresh_cache = true);
    Raw *raw = test_raw(daemon);
    compile_numbered(raw, 0);
    for (unsigned number = 1; number <= 10; number++) {
        assert_false(compile_numbered(raw, number));
        assert_true(compile_numbered(raw, 0));
        check_int(daemon_my_stat(daemon, "usage.cache_bytes.used"), <=, 300 * KIB);
    }
    assert_false(compile_numbered(raw, 1));
    test_daemon_stop(daemon);
    files_find(daemon);
    check_int(found.bytes, <=, 300 * KIB);
}

TEST(a_corrupt_entry_only_costs_a_recompile) {
    enum { ENTRIES = 5 };
    Daemon *first = test_daemon(.fresh_cache = true);
    Raw *raw = test_raw(first);
    for (unsigned i = 0; i < ENTRIES; i++)
        compile_numbered(raw, i);
    test_daemon_stop(first);
    check_int(files_find(first), ==, ENTRIES);

    size_t size = 0;
    char *bytes = file_slurp(found.paths[0], &size);
    test_defer(free, bytes);
    assert_true(file_put(found.paths[1], (Str){bytes, size})); /* a good entry, misfiled */
    bytes[random_below(size)] ^= 1;
    assert_true(file_put(found.paths[0], (Str){bytes, size}));
    assert_true(file_put(found.paths[2], (Str){test_random_memory(size), size}));
    check_int(truncate(found.paths[3], (off_t)size / 2), ==, 0);
    check_int(truncate(found.paths[4], 0), ==, 0);

    raw = test_raw(test_daemon(.cache = first->cache, .flags = WORDS("--memory-cache", "0")));
    for (unsigned i = 0; i < ENTRIES; i++) {
        assert_false(compile_numbered(raw, i));
        assert_true(compile_numbered(raw, i));
    }
}

static void check_compiles_are_served(const Daemon *daemon) {
    Raw *raw = test_raw(daemon);
    assert_false(compile_numbered(raw, 1));
    assert_false(compile_numbered(raw, 2));
    assert_true(compile_numbered(raw, 1));
}

/* Makes permissions bind root too. */
static void override_drop(void) {
    prctl(PR_CAPBSET_DROP, CAP_DAC_OVERRIDE);
}

TEST(a_read_only_or_impossible_cache_is_done_without) {
    char folder[PATH_MAX];
    scratch_path(folder, "read-only");
    check_int(mkdir(folder, 0500), ==, 0);
    check_compiles_are_served(test_daemon(.cache = folder, .before_exec = override_drop));

    scratch_path(folder, "a-file");
    assert_true(file_put(folder, str_from("text")));
    check_compiles_are_served(test_daemon(.cache = folder));
}

static char small_folder[PATH_MAX];

/* Mounts one page over the folder, for this process and its children only. */
static void small_disk_mount(void) {
    if (unshare(CLONE_NEWNS) < 0 || mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) < 0 ||
        mount("small", small_folder, "tmpfs", 0, "size=4k,mode=0700") < 0)
        _exit(1);
}

TEST(a_full_disk_is_done_without) {
    scratch_path(small_folder, "small");
    check_int(mkdir(small_folder, 0700), ==, 0);
    pid_t probe = process_fork();
    if (probe == 0) {
        small_disk_mount();
        _exit(0);
    }
    if (process_wait(probe, 10000) != 0)
        test_skip("this needs the right to mount a tmpfs");
    Daemon *daemon = test_daemon(.cache = small_folder, .before_exec = small_disk_mount);
    check_compiles_are_served(daemon);
    assert_true(daemon_log_has(daemon, strerror(ENOSPC)));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_compile_is_found_in_memory_and_after_a_restart_on_disk),
        cmocka_unit_test(every_input_is_part_of_the_key),
        cmocka_unit_test(editing_only_a_headers_constant_changes_the_result),
        cmocka_unit_test(a_log_comes_with_every_answer),
        cmocka_unit_test(identical_compiles_in_flight_are_merged),
        cmocka_unit_test(the_cache_is_bounded_and_keeps_what_is_used),
        cmocka_unit_test(a_corrupt_entry_only_costs_a_recompile),
        cmocka_unit_test(a_read_only_or_impossible_cache_is_done_without),
        cmocka_unit_test(a_full_disk_is_done_without),
    };
    return test_main(tests, setup_daemon, NULL);
}
