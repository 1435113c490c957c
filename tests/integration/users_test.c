/* Two users share nothing but the device's time. */
#include <errno.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sched.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include "daemon/supervisor/clients/access.h"
#include "tests/integration/fixture.h"

static int setup(void **state) {
    *state = shared_daemon(
        WORDS("--spares", "2", "--quota-device-memory", "128MiB", "--quota-connections", "16"));
    return 0;
}

static Raw *raw_as(const Daemon *daemon, uid_t uid) {
    Raw *raw = raw_silent_as(daemon, uid);
    raw_ok(raw, "hello", "{version: 1}");
    return raw;
}

TEST(the_cpu_device_serves_only_its_own_user) {
    skip_without_root();
    if (test_on_gpu())
        test_skip("this is about the CPU device");
    Daemon *daemon = test_daemon(.flags = WORDS("--socket-mode", "0666", "--allow-unconfined"));
    Raw *raw = raw_silent_as(daemon, OTHER_UID);
    raw_refused(raw, ERR_DENIED, "CPU", "hello", "{version: 1}");
    test_raw(daemon);
}

/* To this process and its children the kernel looks like one without Landlock. */
static void landlock_hide(void) {
    struct sock_filter steps[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_landlock_create_ruleset, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | ENOSYS),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    struct sock_fprog program = {COUNT_OF(steps), steps};
    check(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 &&
              prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program) == 0,
          "seccomp: %m");
}

TEST(without_landlock_other_users_need_the_operators_word) {
    /* The rule is asked directly, because the CPU device would refuse them in any case. */
    pid_t child = process_fork();
    if (child == 0) {
        Error error = {0};
        landlock_hide();
        check_error(access_check(&(Config){0}, OTHER_UID, &error), &error, ERR_DENIED, "Landlock");
        check_ok(access_check(&(Config){.allow_unconfined = true}, OTHER_UID, &error), &error);
        _exit(0);
    }
    check_int(process_wait(child, 10000), ==, 0);

    Daemon *daemon = test_daemon(.before_exec = landlock_hide);
    assert_false(map_bool(daemon_stats(daemon), "landlock"));
    assert_true(daemon_log_has(daemon, "Landlock"));
    client_work(client_open());
}

/* Enters a user namespace that maps only root. */
static bool namespace_try(void) {
    return unshare(CLONE_NEWUSER) == 0 && file_put("/proc/self/setgroups", str_from("deny")) &&
           file_put("/proc/self/uid_map", str_from("0 0 1")) &&
           file_put("/proc/self/gid_map", str_from("0 0 1"));
}

static void namespace_enter(void) {
    check(namespace_try(), "cannot enter a user namespace: %m");
}

TEST(users_that_a_namespace_does_not_map_are_refused) {
    enum { NOBODY = 65534 };
    skip_without_root();
    pid_t child = process_fork();
    if (child == 0)
        _exit(!namespace_try());
    if (process_wait(child, 10000) != 0)
        test_skip("user namespaces are not available");
    Daemon *daemon = test_daemon(.program = "kilnd-for-anyone", .before_exec = namespace_enter,
                                 .flags = WORDS("--socket-mode", "0666"));
    Raw *unmapped = raw_silent_as(daemon, OTHER_UID);
    check_error(raw_receive(unmapped), &unmapped->error, ERR_DENIED, "user namespace");
    test_raw(daemon);
    /* Where every user is mapped, that uid is one user like any other. */
    raw_as(*state, NOBODY);
}

TEST(workers_caches_and_names_are_per_user) {
    skip_without_root();
    Raw *users[] = {raw_as(*state, OTHER_UID), raw_as(*state, THIRD_UID)};
    check_int(raw_worker(users[0]), !=, raw_worker(users[1]));
    for (unsigned i = 0; i < 2; i++) {
        Raw *raw = users[i];
        raw_ok(raw, "clear_cache", "{}");
        assert_false(map_bool(raw_ok(raw, "compile", "{source: '', load: false}"), "cached"));
        check_int(value_count(raw_ok(raw, "list", "{}"), "names"), ==, 0);
        raw_refused(raw, ERR_BAD_ARGUMENT, "bank", "open", "{name: bank}");
        raw_refused(raw, ERR_BAD_ARGUMENT, "bank", "remove", "{name: bank}");
        raw_ok(raw, "publish", "{buffer: %lu, name: bank}", raw_alloc(raw, 8 + i));
    }
    assert_true(map_bool(raw_ok(users[0], "compile", "{source: '', load: false}"), "cached"));
    for (unsigned i = 0; i < 2; i++) {
        check_int(map_u64(raw_ok(users[i], "open", "{name: bank}"), "size"), ==, 8 + i);
        raw_ok(users[i], "remove", "{name: bank}");
    }
}

static void check_only_own(Value stats, uid_t uid) {
    for (const char *const *list = WORDS("users", "workers", "clients"); *list; list++) {
        msgpack_object_array items = map_array(stats, *list);
        check_int(items.size, >, 0);
        for (uint32_t i = 0; i < items.size; i++)
            check(map_u64(&items.ptr[i], "uid") == uid, "%s", value_show(&items.ptr[i]));
    }
}

TEST(statistics_show_a_user_their_own_and_root_everything) {
    skip_without_root();
    Raw *other = raw_as(*state, OTHER_UID);
    raw_as(*state, THIRD_UID);
    check_only_own(raw_ok(other, "stats", "{}"), OTHER_UID);
    Raw *brief = raw_silent_as(*state, THIRD_UID);
    check_only_own(map_get(raw_ok(brief, "hello", "{version: 1, stats: true}"), "stats"),
                   THIRD_UID);
    Value all = daemon_stats(*state);
    assert_non_null(value_find_u64(all, "clients", "uid", OTHER_UID));
    assert_non_null(value_find_u64(all, "clients", "uid", THIRD_UID));
}

TEST(a_token_is_bound_to_its_user) {
    skip_without_root();
    Raw *owner = raw_as(*state, OTHER_UID);
    uint64_t buffer = raw_alloc(owner, 8);
    worker_kill(raw_worker(owner));
    static const uid_t strangers[] = {THIRD_UID, 0};
    for (size_t i = 0; i < COUNT_OF(strangers); i++) {
        Raw *raw = raw_silent_as(*state, strangers[i]);
        raw_refused(raw, ERR_DENIED, "", "hello", "{version: 1, resume: %s}", owner->token);
    }
    Raw *raw = raw_silent_as(*state, OTHER_UID);
    raw_ok(raw, "hello", "{version: 1, resume: %s}", owner->token);
    check_int(raw_read_u64(raw, buffer), ==, 0);
}

TEST(an_address_is_of_no_use_to_another_user) {
    skip_without_root();
    Client *victim = client_from(connect_as(OTHER_UID));
    Client *intruder = client_open();
    kiln_buffer buffer = test_alloc(victim->k, 32 * MIB);
    pattern_put(victim, KILN_BUFFER(buffer), 32 * MIB, 9);
    Hold hold = hold_start(victim, NULL);
    kiln_arg target = KILN_U64(address_of(victim->k, buffer) + 16 * MIB);
    kiln_ok(intruder->k, launch_one(intruder, wild_write, target));
    kiln_fails(intruder->k, kiln_sync(intruder->k), KILN_DEVICE_FAULT, "wild_write");
    hold_release(hold);
    pattern_check(victim, KILN_BUFFER(buffer), 32 * MIB, 9);
}

TEST(what_a_kernel_prints_stays_with_its_user) {
    skip_without_root();
    Client *other = client_from(connect_as(OTHER_UID));
    Client *c = client_open();
    Hold hold = hold_start(other, NULL);
    kiln_ok(c->k, launch_one(c, failed_assert, KILN_I32(0)));
    kiln_fails(c->k, kiln_sync(c->k), KILN_DEVICE_FAULT, "failed_assert");
    hold_release(hold);
    kiln_ok(other->k, kiln_sync(other->k));
    assert_string_equal(kiln_output(other->k), "");
}

TEST(a_greedy_user_locks_nobody_out) {
    skip_without_root();
    Raw *greedy = raw_as(*state, THIRD_UID);
    raw_alloc(greedy, 100 * MIB);
    raw_refused(greedy, ERR_QUOTA, "device_memory", "alloc", "{size: %lu}", 100 * MIB);
    Raw *last = NULL;
    for (unsigned i = 0; i < 100; i++)
        last = raw_silent_as(*state, THIRD_UID);
    /* Connections count before they have said hello. */
    check_error(raw_receive(last), &last->error, ERR_QUOTA, "connections");
    Raw *other = raw_as(*state, OTHER_UID);
    check_int(raw_read_u64(other, raw_alloc(other, 100 * MIB)), ==, 0);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_cpu_device_serves_only_its_own_user),
        cmocka_unit_test(without_landlock_other_users_need_the_operators_word),
        cmocka_unit_test(users_that_a_namespace_does_not_map_are_refused),
        cmocka_unit_test(workers_caches_and_names_are_per_user),
        cmocka_unit_test(statistics_show_a_user_their_own_and_root_everything),
        cmocka_unit_test(a_token_is_bound_to_its_user),
        cmocka_unit_test(an_address_is_of_no_use_to_another_user),
        cmocka_unit_test(what_a_kernel_prints_stays_with_its_user),
        cmocka_unit_test(a_greedy_user_locks_nobody_out),
    };
    return test_main(tests, setup, NULL);
}
