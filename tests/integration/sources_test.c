/* Sources that try to read the daemon's files, to exhaust it, or to make it leak. */
#include <signal.h>

#include "daemon/common/sanitizer.h"
#include "tests/integration/fixture.h"

static int setup(void **state) {
    *state = test_daemon(.flags = WORDS("--compiler-memory", "1GiB", "--memory-cache", "256KiB"));
    return 0;
}

static void check_not_disclosed(Raw *raw, const char *secret) {
    check(raw->reply.error && raw->error.code != ERR_INTERNAL, "%s",
          value_show(&raw->document.root));
    check(!strstr(raw->error.message, secret) &&
              !(raw->error.log && strstr(raw->error.log, secret)),
          "the file was read: %s\n%s", raw->error.message, raw->error.log ? raw->error.log : "");
}

TEST(a_file_outside_the_toolkit_cannot_be_read) {
    if (!map_bool(daemon_stats(*state), "landlock"))
        test_skip("the kernel lacks Landlock");
    char path[PATH_MAX];
    char secret[64];
    char text[PATH_MAX + 200];
    scratch_path(path, "planted.h");
    snprintf(secret, sizeof secret, "secret_%lu", random_u64());
    snprintf(text, sizeof text, "#error %s\n", secret);
    assert_true(file_put(path, str_from(text)));

    static const char *const sources[][2] = {
        {"#include \"", "\""},
        {"#include <../../../../../../../../..", ">"},
        {"#ifndef __CUDACC_RTC__\n#include \"", "\"\n#endif\n#ifdef __CUDA_ARCH__\n#error\n#endif"},
        {"#line 1 \"", "\"\nnot a declaration"},
    };
    Raw *raw = test_raw(*state);
    for (size_t i = 0; i < COUNT_OF(sources); i++) {
        snprintf(text, sizeof text, "%s%s%s", sources[i][0], path, sources[i][1]);
        raw_call(raw, "compile", "{source: %s}", text);
        check_not_disclosed(raw, secret);
    }
    for (const char *const *option = WORDS("--pre-include=", "-Xptxas=--options-file="); *option;
         option++) {
        snprintf(text, sizeof text, "%s%s", *option, path);
        raw_call(raw, "compile", "{source: '', options: [%s]}", text);
        check_not_disclosed(raw, secret);
    }
    snprintf(text, sizeof text, "k\n#include \"%s\"\n", path);
    raw_call(raw, "compile", "{source: '__global__ void k() {}', names: [%s]}", text);
    check_not_disclosed(raw, secret);
    assert_false(daemon_log_has(*state, secret));
}

static const char bomb[] = "#define A(x) x x x x x x x x x x\n"
                           "#define B(x) A(A(A(x)))\n"
                           "#define C(x) B(B(B(B(x))))\n"
                           "__global__ void k(int *out) { *out = 0 C(+1); }";

TEST(a_macro_bomb_is_stopped_while_another_client_is_served) {
    Client *neighbour = client_open();
    Raw *other = test_raw(*state);
    Raw *raw = test_raw(*state);
    pid_t worker = raw_worker(raw);
    raw_request(raw, "compile", "{source: %s, timeout_ms: 3000}", bomb);
    raw_request(other, "compile", "{source: '__global__ void innocent() {}', load: false}");
    while (!raw_poll(raw, 5))
        client_work(neighbour);
    ErrorCode code = raw->error.code;
    check(code == ERR_TIMEOUT || code == ERR_LIMIT || code == ERR_OUT_OF_MEMORY ||
              code == ERR_COMPILE_FAILED,
          "got %s: %s", error_code_name(code), raw->error.message);
    raw_receive_ok(other);
    check_int(raw_worker(raw), ==, worker);
    wait_until(daemon_my_stat(*state, "usage.compiles.used") == 0);
}

TEST(a_compile_ends_at_its_deadline) {
    Daemon *daemon = test_daemon(.flags = WORDS("--compile-timeout", "100ms", "--spares", "0"));
    Raw *raw = test_raw(daemon);
    raw_refused(raw, ERR_TIMEOUT, "100", "compile", "{source: %s}", bomb);
    raw_refused(raw, ERR_TIMEOUT, "20", "compile", "{source: %s, timeout_ms: 20}", bomb);
    wait_until(process_children(daemon->pid, NULL, 0) == 1);
}

TEST(a_compiler_that_crashes_fails_only_its_own_compile) {
    Daemon *daemon = test_daemon(.flags = WORDS("--spares", "0"));
    Raw *raw = test_raw(daemon);
    pid_t worker = raw_worker(raw);
    pid_t children[2];
    raw_request(raw, "compile", "{source: %s}", bomb);
    wait_until(daemon_my_stat(daemon, "usage.compiles.used") == 1);
    wait_until(process_children(daemon->pid, children, 2) == 2);
    check_int(kill(children[children[0] == worker], SIGABRT), ==, 0);
    check_error(raw_receive(raw), &raw->error, ERR_COMPILE_FAILED, "the compiler crashed");
    raw_ok(raw, "compile", "{source: '__global__ void innocent() {}', load: false}");
    check_int(raw_worker(raw), ==, worker);
}

typedef struct {
    uint64_t memory[2];
    unsigned fds[2];
} Footprint;

static Footprint footprint_of(pid_t supervisor, pid_t worker) {
    return (Footprint){{process_memory(supervisor), process_memory(worker)},
                       {process_fd_count(supervisor), process_fd_count(worker)}};
}

enum { LANES = 4, PADDING = 256 << 10 };

/* Source, log and artifact are each large enough for a leak of them to show. */
static void compile_distinct(Raw **lanes, unsigned first, char *source) {
    for (unsigned i = 0; i < LANES; i++) {
        snprintf(source + PADDING, 200, "\n__device__ char data_%u[131072] = {%s};", first + i,
                 i % 2 ? "undefined" : "1");
        raw_request(lanes[i], "compile", "{source: %s, load: false}", source);
    }
    for (unsigned i = 0; i < LANES; i++) {
        if (i % 2)
            check_error(raw_receive(lanes[i]), &lanes[i]->error, ERR_COMPILE_FAILED, "");
        else
            raw_ok(lanes[i], "free", "{handle: %lu}", map_u64(raw_receive_ok(lanes[i]), "module"));
    }
}

TEST(distinct_compiles_leave_memory_flat) {
    unsigned count = test_is_full() ? 1000 : 80;
    test_time_limit(120 + count / 2);
    Daemon *daemon = *state;
    Raw *lanes[LANES];
    for (unsigned i = 0; i < LANES; i++)
        lanes[i] = test_raw(daemon);
    pid_t worker = raw_worker(lanes[0]);
    char *source = memset(test_memory(PADDING + 200), ' ', PADDING);
    Footprint before = {{0}};
    for (unsigned done = 0; done < count; done += LANES) {
        if (done == 4 * LANES)
            before = footprint_of(daemon->pid, worker);
        compile_distinct(lanes, done, source);
    }
    Footprint after = footprint_of(daemon->pid, worker);
    for (unsigned i = 0; i < 2; i++) {
        print_message("%s: %lu to %lu KiB, %u to %u descriptors, in %u compiles\n",
                      i ? "worker" : "supervisor", before.memory[i] / KIB, after.memory[i] / KIB,
                      before.fds[i], after.fds[i], count);
        check_int(after.fds[i], <=, before.fds[i] + 2 * LANES);
        if (!SANITIZED) /* the sanitizers hold freed memory back */
            check_int(after.memory[i], <=, before.memory[i] + 3 * MIB);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_file_outside_the_toolkit_cannot_be_read),
        cmocka_unit_test(a_macro_bomb_is_stopped_while_another_client_is_served),
        cmocka_unit_test(a_compile_ends_at_its_deadline),
        cmocka_unit_test(a_compiler_that_crashes_fails_only_its_own_compile),
        cmocka_unit_test(distinct_compiles_leave_memory_flat),
    };
    return test_main(tests, setup, NULL);
}
