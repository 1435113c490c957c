#include "tests/bench/group.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <pthread.h>
#include <signal.h>
#include <spawn.h>
#include <sys/wait.h>

#include "tests/support/system.h"

static const char *const programs[] = {
    [SIDE_DIRECT] = "bench-direct", [SIDE_KILN] = "bench-client"};

static bool order_spawn(Side side, Order order, const posix_spawn_file_actions_t *actions,
                        pid_t *pid, Error *error) {
    char path[PATH_MAX];
    char ms[24];
    char amount[24];
    program_path(path, programs[side]);
    snprintf(ms, sizeof ms, "%" PRIu64, order.ms);
    snprintf(amount, sizeof amount, "%" PRIu64, order.amount);
    char *argv[] = {path, (char *)order.name, ms, amount, NULL};
    int failure = posix_spawn(pid, path, actions, NULL, argv, environ);
    return !failure || fail(error, ERR_INTERNAL, "cannot run %.500s: %s", path, strerror(failure));
}

static bool order_reap(Side side, pid_t *pid, Error *error) {
    int status = 0;
    pid_t reaped = waitpid(*pid, &status, 0);
    *pid = 0;
    if (reaped < 0)
        return fail_errno(error, "wait for a process");
    if (WIFSIGNALED(status))
        return fail(error, ERR_INTERNAL, "%s %s", programs[side],
                    WTERMSIG(status) == SIGALRM ? "hung" : strsignal(WTERMSIG(status)));
    return status == 0 ||
           fail(error, ERR_INTERNAL, "%s exited with %d", programs[side], WEXITSTATUS(status));
}

static bool member_spawn(Group *group, Order order, Error *error) {
    int input[2];
    int output[2];
    if (pipe2(input, O_CLOEXEC) != 0 || pipe2(output, O_CLOEXEC) != 0)
        return fail_errno(error, "make a pipe");
    unsigned i = group->count++;
    group->members[i].input = input[1];
    group->members[i].output = fdopen(output[0], "r");
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, input[0], STDIN_FILENO);
    posix_spawn_file_actions_adddup2(&actions, output[1], STDOUT_FILENO);
    bool spawned = group->members[i].output
                       ? order_spawn(group->side, order, &actions, &group->members[i].pid, error)
                       : fail_memory(error);
    posix_spawn_file_actions_destroy(&actions);
    close(input[0]);
    close(output[1]);
    return spawned;
}

static bool member_read(Group *group, unsigned i, char *line, int size, Error *error) {
    return fgets(line, size, group->members[i].output) ||
           (order_reap(group->side, &group->members[i].pid, error) &&
            fail(error, ERR_INTERNAL, "%s printed too little", programs[group->side]));
}

bool group_add(Group *group, unsigned count, Order order, Error *error) {
    unsigned first = group->count;
    for (unsigned i = 0; i < count; i++)
        if (!member_spawn(group, order, error))
            return false;
    char line[16];
    for (unsigned i = first; i < group->count; i++)
        if (!member_read(group, i, line, sizeof line, error))
            return false;
    return true;
}

void group_start(Group *group) {
    for (unsigned i = 0; i < group->count; i++)
        fd_close(&group->members[i].input);
}

bool group_finish(Group *group, Error *error) {
    for (unsigned i = 0; i < group->count; i++) {
        char line[256];
        if (!member_read(group, i, line, sizeof line, error) ||
            !order_reap(group->side, &group->members[i].pid, error))
            return false;
        char *at = line;
        for (unsigned j = 0; j < FIGURES_MAX; j++)
            group->members[i].figures[j] = strtod(at, &at);
    }
    return true;
}

void group_free(Group *group) {
    for (unsigned i = 0; i < group->count; i++) {
        if (group->members[i].pid) {
            kill(group->members[i].pid, SIGKILL);
            waitpid(group->members[i].pid, NULL, 0);
        }
        fd_close(&group->members[i].input);
        if (group->members[i].output)
            fclose(group->members[i].output);
    }
    group->count = 0;
}

typedef struct {
    Side side;
    const char *name;
    uint64_t due, took;
    pthread_t thread;
    Error error;
} Visit;

static void *visit_run(void *argument) {
    Visit *visit = argument;
    pid_t pid;
    if (order_spawn(visit->side, (Order){visit->name}, NULL, &pid, &visit->error))
        order_reap(visit->side, &pid, &visit->error);
    visit->took = now_ns() - visit->due;
    return NULL;
}

static void sleep_until(uint64_t ns) {
    struct timespec time = timespec_from(ns);
    while (clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &time, NULL) == EINTR) {
    }
}

bool visits_run(Side side, const char *name, unsigned count, unsigned interval_ms, Histogram *times,
                Error *error) {
    CLEANUP(pointer_free) Visit *visits = calloc(max_u64(count, 1), sizeof *visits);
    if (!visits)
        return fail_memory(error);
    uint64_t start = now_ns();
    unsigned started = 0;
    for (; started < count; started++) {
        Visit *visit = &visits[started];
        *visit =
            (Visit){side, name, interval_ms ? start + NS_PER_MS * started * interval_ms : now_ns()};
        if (interval_ms)
            sleep_until(visit->due);
        if (!interval_ms)
            visit_run(visit);
        else if (pthread_create(&visit->thread, NULL, visit_run, visit) != 0)
            break;
    }
    bool ok = started == count || fail(error, ERR_LIMIT, "cannot start a thread");
    for (unsigned i = 0; i < started; i++) {
        if (interval_ms)
            pthread_join(visits[i].thread, NULL);
        histogram_add(times, visits[i].took);
        if (ok && visits[i].error.code)
            ok = fail(error, ERR_INTERNAL, "%s %u: %.900s", name, i, visits[i].error.message);
    }
    return ok;
}

static pid_t parent_of(pid_t pid) {
    char path[32];
    snprintf(path, sizeof path, "/proc/%d/stat", pid);
    CLEANUP(pointer_free) char *stat = file_slurp(path, NULL);
    const char *name_end = stat ? strrchr(stat, ')') : NULL;
    return name_end ? (pid_t)strtol(name_end + strlen(") S"), NULL, 10) : 0;
}

/* The process's own clock, since /proc counts in ticks too coarse for an idle process. */
static uint64_t cpu_ns_of(pid_t pid) {
    clockid_t clock;
    struct timespec time;
    if (clock_getcpuclockid(pid, &clock) != 0 || clock_gettime(clock, &time) != 0)
        return process_cpu_ms(pid) * NS_PER_MS;
    return (uint64_t)time.tv_sec * NS_PER_S + (uint64_t)time.tv_nsec;
}

Usage family_usage(pid_t parent) {
    Usage usage = {0};
    DIR *processes = opendir("/proc");
    if (!processes)
        return usage;
    for (const struct dirent *entry; (entry = readdir(processes));) {
        pid_t pid = (pid_t)strtol(entry->d_name, NULL, 10);
        if (pid > 0 && (pid == parent || parent_of(pid) == parent)) {
            usage.cpu_ns += cpu_ns_of(pid);
            usage.memory += process_memory(pid);
            usage.fds += process_fd_count(pid);
        }
    }
    closedir(processes);
    return usage;
}
