#include "daemon/supervisor/workers/builds.h"

#include <inttypes.h>
#include <signal.h>
#include <stdio.h>

#include "daemon/common/memfile.h"
#include "daemon/common/paths.h"
#include "daemon/supervisor/digest.h"
#include "daemon/supervisor/log.h"
#include "daemon/supervisor/workers/child.h"

#define COMPILER "kiln-compiler"

typedef struct {
    List link;
    Worker *worker;
    uint32_t call;
    uint64_t timeout;
    uint64_t since; /* when it asked or, if that was later, when the compiler started */
    bool merged;
} Waiter;

typedef struct {
    List link;
    Builds *builds;
    User *user;
    uint8_t key[BUILD_KEY_SIZE];
    const char *target;
    int input_fd, result_fd;
    List waiters;
    bool started, stopped;
    uv_process_t process;
} Build;

bool builds_are_running(const Builds *builds) {
    return !list_is_empty(&builds->list);
}

bool builds_open(Builds *builds, Core *core, Cache *cache, Error *error) {
    *builds = (Builds){.core = core, .cache = cache};
    list_init(&builds->list);
    const char *arguments[] = {COMPILER, "--version", core->config.device.cpu ? "--host" : NULL,
                               NULL};
    char path[PATH_MAX];
    return paths_libexec(COMPILER, path, error) &&
           child_read_line(path, arguments, false, builds->compiler_version,
                           sizeof builds->compiler_version, error);
}

static void waiter_free(Waiter *waiter) {
    list_remove(&waiter->link);
    free(waiter);
}

static void waiter_finish(Waiter *waiter, Packet answer, int fd) {
    answer.flag = waiter->merged;
    worker_answer(waiter->worker, waiter->call, &answer, fd);
    waiter_free(waiter);
}

static void build_closed(uv_handle_t *handle) {
    free(CONTAINER_OF(handle, Build, process));
}

static void build_finish(Build *build, const Packet *answer, int fd) {
    list_for_each(Waiter, waiter, &build->waiters, link)
        waiter_finish(waiter, *answer, fd);
    list_remove(&build->link);
    fd_close(&build->input_fd);
    fd_close(&build->result_fd);
    if (!build->started) {
        free(build);
        return;
    }
    user_refund(build->user, RESOURCE_COMPILES, 1);
    uv_close((uv_handle_t *)&build->process, build_closed);
}

static void build_fail(Build *build, const Error *error, int fd) {
    Packet answer = {0};
    packet_set_error(&answer, error);
    build_finish(build, &answer, fd);
}

static void builds_start_next(Builds *builds);

static void compiler_death_describe(int64_t status, int signal, Error *error) {
    if (signal == SIGXCPU)
        error_set(error, ERR_TIMEOUT, "the compiler used up its processor time");
    else if (signal == SIGKILL)
        error_set(error, ERR_LIMIT, "the compiler was killed, perhaps for lack of memory");
    else if (signal)
        error_set(error, ERR_COMPILE_FAILED, "the compiler crashed on this input (%s)",
                  strsignal(signal));
    else
        error_set(error, ERR_INTERNAL, "the compiler exited with status %" PRId64, status);
}

static void build_exited(uv_process_t *process, int64_t status, int signal) {
    Build *build = CONTAINER_OF(process, Build, process);
    Builds *builds = build->builds;
    CLEANUP(memfile_unmap) Str result = {0};
    Error error = {0};
    compiler_death_describe(status, signal, &error);
    if (!signal && status == BUILD_OK &&
        memfile_map(build->result_fd, BUILD_RESULT_SIZE_MAX, &result, &error) && result.size) {
        cache_store(builds->cache, build->user, build->key, build->result_fd, result);
        Packet answer = {0};
        memcpy(answer.key, build->key, BUILD_KEY_SIZE);
        build_finish(build, &answer, build->result_fd);
    } else if (!signal && status == BUILD_FAILED) {
        build_fail(build, &error, build->result_fd);
    } else {
        if (!build->stopped)
            log_line(LEVEL_WARNING, "uid %u: %s", build->user->uid, error.message);
        build_fail(build, &error, -1);
    }
    builds_start_next(builds);
}

static bool build_spawn(Build *build, Error *error) {
    const Builds *builds = build->builds;
    char memory[24];
    char seconds[24];
    snprintf(memory, sizeof memory, "%" PRIu64, builds->core->config.compiler_memory);
    /* Only a backstop: the deadlines are the waiters', and a later one may be the longest. */
    snprintf(
        seconds, sizeof seconds, "%" PRIu64,
        max_u64(builds->core->config.max_timeout, builds->core->config.compile_timeout) / 1000 + 1);
    const char *arguments[] = {
        COMPILER, "--target",  build->target, "--memory",
        memory,   "--seconds", seconds,       builds->core->config.device.cpu ? "--host" : NULL,
        NULL};
    if ((build->result_fd = memfile_create("kiln-artifact", 0, error)) < 0)
        return false;
    build->user->used[RESOURCE_COMPILES]++;
    build->started = true;
    list_for_each(Waiter, waiter, &build->waiters, link)
        waiter->since = core_now(builds->core);
    bool spawned = child_spawn(builds->core->loop, &build->process, arguments,
                               (int[]){build->input_fd, build->result_fd}, 2, build_exited, error);
    fd_close(&build->input_fd);
    return spawned;
}

static void builds_start_next(Builds *builds) {
    Error error = {0};
    list_for_each(Build, build, &builds->list, link)
        if (!build->started && user_room(build->user, RESOURCE_COMPILES) &&
            !build_spawn(build, &error))
            build_fail(build, &error, -1);
}

static Build *build_get(Builds *builds, const Worker *worker, const uint8_t key[BUILD_KEY_SIZE],
                        int *input_fd) {
    list_for_each(Build, build, &builds->list, link)
        if (build->user == worker->user && !build->stopped &&
            memcmp(build->key, key, BUILD_KEY_SIZE) == 0)
            return build;
    Build *build = malloc(sizeof *build);
    if (!build)
        return NULL;
    *build = (Build){.builds = builds,
                     .user = worker->user,
                     .target = builds->core->devices[worker->device].info.target,
                     .input_fd = fd_take(input_fd),
                     .result_fd = -1};
    memcpy(build->key, key, BUILD_KEY_SIZE);
    list_init(&build->waiters);
    list_append(&builds->list, &build->link);
    return build;
}

static bool input_digest(const Builds *builds, const char *target, int input_fd,
                         uint8_t key[BUILD_KEY_SIZE], Error *error) {
    CLEANUP(memfile_unmap) Str input = {0};
    if (!memfile_map(input_fd, BUILD_REQUEST_SIZE_MAX, &input, error))
        return false;
    const Str separator = {"", 1};
    const Str parts[] = {str_from(builds->core->config.device.cpu ? "cpu" : "cuda"),
                         separator,
                         str_from(target),
                         separator,
                         str_from(builds->compiler_version),
                         separator,
                         input};
    return digest_parts(parts, COUNT_OF(parts), key) || fail_memory(error);
}

bool builds_request(Builds *builds, Worker *worker, const Packet *request, int *input_fd,
                    Error *error) {
    Packet answer = {.flag = true};
    if (!input_digest(builds, builds->core->devices[worker->device].info.target, *input_fd,
                      answer.key, error))
        return false;
    CLEANUP(fd_close) int cached = cache_find(builds->cache, worker->user, answer.key);
    if (cached >= 0) {
        worker_answer(worker, request->call, &answer, cached);
        return true;
    }
    Waiter *waiter = malloc(sizeof *waiter);
    Build *build = waiter ? build_get(builds, worker, answer.key, input_fd) : NULL;
    if (!build) {
        free(waiter);
        return fail_memory(error);
    }
    uint64_t timeout = request->timeout_ms
                           ? min_u64(request->timeout_ms, builds->core->config.max_timeout)
                           : builds->core->config.compile_timeout;
    *waiter = (Waiter){.worker = worker,
                       .call = request->call,
                       .timeout = timeout,
                       .since = core_now(builds->core),
                       .merged = !list_is_empty(&build->waiters)};
    list_append(&build->waiters, &waiter->link);
    ++*(waiter->merged ? &worker->user->cache.merged : &worker->user->cache.misses);
    builds_start_next(builds);
    core_wake(builds->core);
    return true;
}

/* A build that nobody waits for is stopped, or never started. */
static void build_review(Build *build) {
    if (!list_is_empty(&build->waiters) || build->stopped)
        return;
    build->stopped = true;
    if (build->started)
        child_kill(&build->process);
    else
        build_finish(build, &(Packet){0}, -1);
}

void builds_abandon(Builds *builds, const Worker *worker, uint32_t call) {
    list_for_each(Build, build, &builds->list, link) {
        list_for_each(Waiter, waiter, &build->waiters, link)
            if (waiter->worker == worker && (!call || waiter->call == call))
                waiter_free(waiter);
        build_review(build);
    }
}

void builds_tick(Builds *builds) {
    list_for_each(Build, build, &builds->list, link) {
        list_for_each(Waiter, waiter, &build->waiters, link) {
            if (!build->started || core_now(builds->core) < waiter->since + waiter->timeout)
                continue;
            Packet answer = {.code = ERR_TIMEOUT};
            snprintf(answer.text, sizeof answer.text,
                     "%" PRIu64 " ms passed while the compiler ran", waiter->timeout);
            waiter_finish(waiter, answer, -1);
        }
        build_review(build);
    }
    builds_start_next(builds);
}
