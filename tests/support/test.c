/*
 * The runner. cmocka leaves a failed test by longjmp, so each test is wrapped in fixtures that note
 * whether it reached its end, and that undo what it left behind.
 */
#include "tests/support/test.h"

#include <errno.h>
#include <sched.h>
#include <signal.h>
#include <sys/resource.h>

enum { TIME_LIMIT_S = 120, DAEMONS_MAX = 32, EXIT_SKIPPED = 77 };

typedef struct Deferred {
    struct Deferred *next;
    void (*cleanup)(void *);
    void *argument;
} Deferred;

static struct {
    pid_t pid;
    const struct CMUnitTest **tests, *current;
    size_t started, skipped;
    CMFixtureFunction setup, teardown;
    bool finished; /* the running test or fixture reached its end */
    bool unclean;  /* something failed that cmocka does not count */
    uint64_t began;
    Deferred *deferred, *group_deferred;
    Daemon *daemons[DAEMONS_MAX];
    size_t daemon_count;
} run;

void test_fail_at(const char *file, int line, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    fflush(stdout);
    fprintf(stderr, "%s:%d: ", file, line);
    vfprintf(stderr, format, arguments);
    fputc('\n', stderr);
    va_end(arguments);
    if (getpid() == run.pid)
        _fail(file, line);
    _exit(1);
}

static void time_is_up(int signal) {
    (void)signal;
    if (gettid() != getpid())
        tgkill(getpid(), getpid(), SIGALRM);
    else
        test_fail("the test passed its time limit");
}

void test_time_limit(unsigned seconds) {
    sigaction(SIGALRM, &(struct sigaction){.sa_handler = time_is_up, .sa_flags = SA_NODEFER}, NULL);
    alarm(seconds);
}

void test_skip(const char *reason) {
    print_message("%s: skipped %s: %s\n", program_invocation_short_name,
                  run.current ? run.current->name : "its tests", reason);
    run.finished = true;
    run.skipped++;
    skip();
    abort();
}

void skip_without_gpu(void) {
    if (!test_on_gpu())
        test_skip("this needs a GPU");
}

void skip_without_root(void) {
    if (geteuid() != 0)
        test_skip("only root can act as a second user");
}

void skip_without_polling(void) {
    cpu_set_t cores;
    check_int(sched_getaffinity(0, sizeof cores, &cores), ==, 0);
    if (CPU_COUNT(&cores) < 2)
        test_skip("this needs two cores");
}

void test_defer(void (*cleanup)(void *), void *argument) {
    Deferred *deferred = malloc(sizeof *deferred);
    check(deferred, "out of memory");
    *deferred = (Deferred){run.deferred, cleanup, argument};
    run.deferred = deferred;
}

static void deferred_run(const Deferred *until) {
    while (run.deferred && run.deferred != until) {
        Deferred deferred = *run.deferred;
        free(run.deferred);
        run.deferred = deferred.next;
        deferred.cleanup(deferred.argument);
    }
}

void *test_memory(size_t size) {
    void *memory = calloc(1, max_u64(size, 1));
    check(memory, "cannot allocate %zu bytes", size);
    test_defer(free, memory);
    return memory;
}

void *test_random_memory(size_t size) {
    void *memory = test_memory(size);
    random_fill(memory, size);
    return memory;
}

/* With no daemon it names a path that does not exist, so that no test reaches a real service. */
static void socket_advertise(void) {
    setenv("KILN_SOCKET",
           run.daemon_count ? run.daemons[run.daemon_count - 1]->socket : "/dev/null/kiln.sock", 1);
}

static void daemon_cleanup(void *daemon) {
    Error error = {0};
    if (!daemon_stop(daemon, &error)) {
        print_error("%s\n", error.message);
        run.unclean = true;
    }
    run.daemon_count--;
    socket_advertise();
}

Daemon *test_daemon_start(const DaemonOptions *options, bool wait) {
    check(run.daemon_count < DAEMONS_MAX, "too many daemons");
    Daemon *daemon = test_memory(sizeof *daemon);
    daemon_spawn(daemon, options);
    run.daemons[run.daemon_count++] = daemon;
    test_defer(daemon_cleanup, daemon);
    socket_advertise();
    Error error = {0};
    if (wait)
        check_ok(daemon_wait_ready(daemon, &error), &error);
    return daemon;
}

void test_daemon_stop(Daemon *daemon) {
    Error error = {0};
    check_ok(daemon_stop(daemon, &error), &error);
}

static void raw_cleanup(void *raw) {
    raw_close(raw);
}

Raw *test_raw_silent(const Daemon *daemon) {
    Raw *raw = test_memory(sizeof *raw);
    test_defer(raw_cleanup, raw);
    check_ok(raw_connect(raw, daemon->socket), &raw->error);
    return raw;
}

Raw *test_raw_isolated(const Daemon *daemon) {
    Raw *raw = test_raw_silent(daemon);
    raw_ok(raw, "hello", "{version: 1, isolated: true}");
    return raw;
}

Raw *test_raw(const Daemon *daemon) {
    Raw *raw = test_raw_silent(daemon);
    raw_ok(raw, "hello", "{version: 1}");
    return raw;
}

static void logs_print_if_failed(void) {
    for (size_t i = 0; i < run.daemon_count && !run.finished; i++)
        daemon_print_log(run.daemons[i]);
    run.finished = true;
}

static int each_setup(void **state) {
    run.current = run.tests[run.started++];
    run.finished = false;
    run.began = now_ns();
    random_restart(run.current->name);
    test_time_limit(TIME_LIMIT_S);
    return run.current->setup_func ? run.current->setup_func(state) : 0;
}

static void each_test(void **state) {
    run.current->test_func(state);
    run.finished = true;
}

static int each_teardown(void **state) {
    logs_print_if_failed();
    test_time_limit(TIME_LIMIT_S);
    int status = run.current->teardown_func ? run.current->teardown_func(state) : 0;
    deferred_run(run.group_deferred);
    uint64_t elapsed = now_ns() - run.began;
    if (elapsed > 2 * NS_PER_S)
        print_message("             took %.1f s\n", (double)elapsed / (double)NS_PER_S);
    return status;
}

static int group_setup(void **state) {
    test_time_limit(TIME_LIMIT_S);
    int status = run.setup ? run.setup(state) : 0;
    run.group_deferred = run.deferred;
    run.finished = status == 0;
    return status;
}

static int group_teardown(void **state) {
    logs_print_if_failed();
    test_time_limit(TIME_LIMIT_S);
    bool unclean = run.unclean;
    run.unclean = true;
    int status = run.teardown ? run.teardown(state) : 0;
    run.unclean = unclean || status != 0;
    deferred_run(NULL);
    return status;
}

static bool filter_admits(const char *name) {
    const char *filter = getenv("KILN_TEST_FILTER");
    if (!filter || !*filter)
        return true;
    for (size_t length; *filter; filter += length + (filter[length] == ',')) {
        length = strcspn(filter, ",");
        if (length && memmem(name, strlen(name), filter, length))
            return true;
    }
    return false;
}

int test_run(const struct CMUnitTest *tests, size_t count, CMFixtureFunction setup,
             CMFixtureFunction teardown) {
    const struct CMUnitTest *chosen[count];
    struct CMUnitTest wrapped[count];
    size_t total = 0;
    for (size_t i = 0; i < count; i++) {
        if (!filter_admits(tests[i].name))
            continue;
        chosen[total] = &tests[i];
        wrapped[total++] = (struct CMUnitTest){tests[i].name, each_test, each_setup, each_teardown,
                                               tests[i].initial_state};
    }
    if (!total)
        return EXIT_SKIPPED;

    setvbuf(stdout, NULL, _IOLBF, 0);
    struct rlimit files;
    if (getrlimit(RLIMIT_NOFILE, &files) == 0)
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){files.rlim_max, files.rlim_max});
    memset(&run, 0, sizeof run);
    run.pid = getpid();
    run.tests = chosen;
    run.setup = setup;
    run.teardown = teardown;
    socket_advertise();
    random_restart("");
    int failed = _cmocka_run_group_tests(program_invocation_short_name, wrapped, total, group_setup,
                                         group_teardown);
    alarm(0);
    run.tests = NULL;
    if (run.unclean)
        print_error("[  FAILED  ] a daemon or the group did not end cleanly\n");
    if (failed || run.unclean)
        return 1;
    if (!run.skipped)
        return 0;
    print_message("%s: skipped %zu of its %zu tests, and the rest passed\n",
                  program_invocation_short_name, run.skipped, total);
    return EXIT_SKIPPED;
}
