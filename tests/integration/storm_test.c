/*
 * A storm of mixed faults. Another user's checked work must see no error and no wrong value, and an
 * idle client of the faulting user must keep its buffer. $KILN_TEST_FULL=1 gives 200 faults, and on
 * a GPU a buffer of 1 GiB.
 */
#include <signal.h>
#include <stdatomic.h>
#include <sys/prctl.h>

#include "tests/integration/fixture.h"

enum { SPARES = 3, DEADLINE_MS = 30 };
typedef enum { WILD_WRITE, FAILED_ASSERT, ENDLESS, KILLED, FAULT_KINDS } Fault;

typedef struct {
    atomic_bool stop;
    atomic_uint rounds;
} Bystander;

static void bystander_work(Bystander *shared) {
    bool other_user = geteuid() == 0;
    if (other_user)
        check(setuid(OTHER_UID) == 0 && prctl(PR_SET_PDEATHSIG, SIGKILL) == 0, "setuid: %m");
    Client *c = client_open(.isolated = !other_user);
    uint64_t model = 0;
    for (; !shared->stop; shared->rounds++) {
        for (unsigned i = 0; i < 4; i++)
            client_mix(c, &model, NULL);
        check_int(read_u64(c->k, c->cell), ==, model);
        sleep_ms(2);
    }
}

/* A new client each time, under a new name, since one that keeps faulting would be kept apart. */
static void fault_cause(Raw *raw, Fault fault, pid_t worker) {
    char name[32];
    snprintf(name, sizeof name, "culprit-%d", worker);
    raw_ok(raw, "hello", "{version: 1, linger: false, name: %s}", name);
    uint64_t module = raw_module(raw);
    uint64_t flags = raw_alloc(raw, sizeof(HoldFlags));
    raw_ok(raw, "sync", "{}");
    check_int(raw_worker(raw), ==, worker);
    Pack *pack = raw_begin(raw, "launch");
    pack_format(pack, "module: %lu, grid: [1], block: [1]", module);
    if (fault == WILD_WRITE)
        pack_format(pack, "kernel: wild_write, args: [{u64: %lu}]", WILD_ADDRESS);
    else if (fault == FAILED_ASSERT)
        pack_format(pack, "kernel: failed_assert, args: [{i32: 0}]");
    else
        pack_format(pack, "kernel: hold, args: [{buffer: %lu}], timeout_ms: %d", flags,
                    fault == ENDLESS ? DEADLINE_MS : 20000);
    raw_finish(raw);
    raw_receive(raw);
    if (fault == KILLED)
        check_int(kill(worker, SIGKILL), ==, 0);
    else if (!raw->reply.error)
        raw_request(raw, "sync", "{}");
}

/* Nanoseconds from the old worker's end until the idle client has run a kernel again. */
static uint64_t fault_survive(Daemon *daemon, Client *idle, Fault fault) {
    pid_t worker = worker_of(idle->k);
    wait_until(daemon_stat(daemon, "devices.0.spares") >= 1);
    Raw *culprit = test_raw_silent(daemon);
    fault_cause(culprit, fault, worker);
    uint64_t limit = now_ns() + 30 * NS_PER_S;
    while (process_is_running(worker)) {
        check(now_ns() < limit, "the worker outlived fault %d", fault);
        usleep(300);
    }
    uint64_t ended = now_ns();
    client_work(idle);
    uint64_t elapsed = now_ns() - ended;
    raw_close(culprit);
    return elapsed;
}

static int time_compare(const void *a, const void *b) {
    return (*(const uint64_t *)a > *(const uint64_t *)b) -
           (*(const uint64_t *)a < *(const uint64_t *)b);
}

static uint64_t memory_free(Client *c) {
    return map_u64(map_get(test_call(c->k, "stats", "{}"), "self"), "memory_free");
}

static void settle(Daemon *daemon) {
    wait_until(daemon_stat(daemon, "devices.0.spares") == SPARES);
    wait_until(value_count(daemon_stats(daemon), "clients") == 2);
}

TEST(faults_hurt_nobody_else_and_leak_nothing) {
    unsigned faults = test_is_full() ? 200 : 16;
    uint64_t size = test_is_full() && test_on_gpu() ? GIB : 32 * MIB;
    test_time_limit(120 + 2 * faults);
    if (geteuid() != 0)
        print_message("not root: an isolated client stands in for the second user\n");
    Daemon *daemon = shared_daemon(WORDS("--spares", "3"));
    Bystander *shared = test_map(-1, sizeof *shared);
    pid_t bystander = process_fork();
    if (bystander == 0) {
        bystander_work(shared);
        _exit(0);
    }
    Client *idle = client_open();
    kiln_buffer buffer = test_alloc(idle->k, size);
    uint32_t seed = (uint32_t)random_u64();
    pattern_put(idle, KILN_BUFFER(buffer), size, seed);
    check(eventually(60000, shared->rounds > 0), "the bystander never began");
    settle(daemon);
    uint64_t baseline = memory_free(idle);
    uint64_t charged = daemon_my_stat(daemon, "usage.device_memory.used");
    unsigned fds = process_fd_count(daemon->pid);
    unsigned rounds = shared->rounds;

    uint64_t *times = test_memory(faults * sizeof *times);
    for (unsigned i = 0; i < faults; i++) {
        times[i] =
            fault_survive(daemon, idle, (Fault)(i < FAULT_KINDS ? i : random_below(FAULT_KINDS)));
        pattern_check(idle, KILN_BUFFER(buffer), size, seed);
    }
    qsort(times, faults, sizeof *times, time_compare);
    uint64_t median = times[faults / 2];
    print_message("%u faults, %lu MiB kept; served again after %.1f ms (median), %.1f ms (worst); "
                  "%u rounds of the bystander's work\n",
                  faults, size / MIB, (double)median / 1e6, (double)times[faults - 1] / 1e6,
                  shared->rounds - rounds);
    check_int(shared->rounds, >, rounds);

    /* A departed client's slab may stay with its user, to be used again. */
    const uint64_t slack = 16 * MIB;
    settle(daemon);
    (void)eventually(10000, memory_free(idle) + slack >= baseline);
    print_message("free device memory: %lu MiB before, %lu MiB after\n", baseline / MIB,
                  memory_free(idle) / MIB);
    check_int(memory_free(idle) + slack, >=, baseline);
    check_int(daemon_my_stat(daemon, "usage.device_memory.used"), <=, charged + slack);
    check_int(process_fd_count(daemon->pid), <=, fds + 4);
    shared->stop = true;
    check_int(process_wait(bystander, 20000), ==, 0);
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(faults_hurt_nobody_else_and_leak_nothing)};
    return test_main(tests, NULL, NULL);
}
