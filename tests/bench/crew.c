#include "tests/bench/crew.h"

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

static bool task_spawn(Side side, Task task, const posix_spawn_file_actions_t *actions, pid_t *pid,
                       Error *error) {
    char path[PATH_MAX];
    char ms[24];
    char amount[24];
    program_path(path, programs[side]);
    snprintf(ms, sizeof ms, "%" PRIu64, task.ms);
    snprintf(amount, sizeof amount, "%" PRIu64, task.amount);
    char *argv[] = {path, (char *)task.name, ms, amount, NULL};
    int failure = posix_spawn(pid, path, actions, NULL, argv, environ);
    return !failure || fail(error, ERR_INTERNAL, "cannot run %.500s: %s", path, strerror(failure));
}

static bool task_reap(Side side, pid_t *pid, Error *error) {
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

static bool member_spawn(Crew *crew, Task task, Error *error) {
    int input[2];
    int output[2];
    if (pipe2(input, O_CLOEXEC) != 0 || pipe2(output, O_CLOEXEC) != 0)
        return fail_errno(error, "make a pipe");
    unsigned i = crew->count++;
    crew->members[i].input = input[1];
    crew->members[i].output = fdopen(output[0], "r");
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, input[0], STDIN_FILENO);
    posix_spawn_file_actions_adddup2(&actions, output[1], STDOUT_FILENO);
    bool spawned = crew->members[i].output
                       ? task_spawn(crew->side, task, &actions, &crew->members[i].pid, error)
                       : fail_memory(error);
    posix_spawn_file_actions_destroy(&actions);
    close(input[0]);
    close(output[1]);
    return spawned;
}

static bool member_read(Crew *crew, unsigned i, char *line, int size, Error *error) {
    return fgets(line, size, crew->members[i].output) ||
           (task_reap(crew->side, &crew->members[i].pid, error) &&
            fail(error, ERR_INTERNAL, "%s printed too little", programs[crew->side]));
}

bool crew_add(Crew *crew, unsigned count, Task task, Error *error) {
    unsigned first = crew->count;
    for (unsigned i = 0; i < count; i++)
        if (!member_spawn(crew, task, error))
            return false;
    char line[16];
    for (unsigned i = first; i < crew->count; i++)
        if (!member_read(crew, i, line, sizeof line, error))
            return false;
    return true;
}

void crew_start(Crew *crew) {
    for (unsigned i = 0; i < crew->count; i++)
        fd_close(&crew->members[i].input);
}

bool crew_finish(Crew *crew, Error *error) {
    for (unsigned i = 0; i < crew->count; i++) {
        char line[256];
        if (!member_read(crew, i, line, sizeof line, error) ||
            !task_reap(crew->side, &crew->members[i].pid, error))
            return false;
        char *at = line;
        for (unsigned j = 0; j < FIGURES_MAX; j++)
            crew->members[i].figures[j] = strtod(at, &at);
    }
    return true;
}

void crew_free(Crew *crew) {
    for (unsigned i = 0; i < crew->count; i++) {
        if (crew->members[i].pid) {
            kill(crew->members[i].pid, SIGKILL);
            waitpid(crew->members[i].pid, NULL, 0);
        }
        fd_close(&crew->members[i].input);
        if (crew->members[i].output)
            fclose(crew->members[i].output);
    }
    crew->count = 0;
}

typedef struct {
    Side side;
    const char *name;
    uint64_t due, took;
    pthread_t thread;
    Error error;
} Job;

static void *job_run(void *argument) {
    Job *job = argument;
    pid_t pid;
    if (task_spawn(job->side, (Task){job->name}, NULL, &pid, &job->error))
        task_reap(job->side, &pid, &job->error);
    job->took = now_ns() - job->due;
    return NULL;
}

static void sleep_until(uint64_t ns) {
    struct timespec time = {(time_t)(ns / NS_PER_S), (long)(ns % NS_PER_S)};
    while (clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &time, NULL) == EINTR) {
    }
}

bool jobs_run(Side side, const char *name, unsigned count, unsigned interval_ms, Histogram *times,
              Error *error) {
    CLEANUP(pointer_free) Job *jobs = calloc(max_u64(count, 1), sizeof *jobs);
    if (!jobs)
        return fail_memory(error);
    uint64_t start = now_ns();
    unsigned started = 0;
    for (; started < count; started++) {
        Job *job = &jobs[started];
        *job =
            (Job){side, name, interval_ms ? start + NS_PER_MS * started * interval_ms : now_ns()};
        if (interval_ms)
            sleep_until(job->due);
        if (!interval_ms)
            job_run(job);
        else if (pthread_create(&job->thread, NULL, job_run, job) != 0)
            break;
    }
    bool ok = started == count || fail(error, ERR_LIMIT, "cannot start a thread");
    for (unsigned i = 0; i < started; i++) {
        if (interval_ms)
            pthread_join(jobs[i].thread, NULL);
        histogram_add(times, jobs[i].took);
        if (ok && jobs[i].error.code)
            ok = fail(error, ERR_INTERNAL, "%s %u: %.900s", name, i, jobs[i].error.message);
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
