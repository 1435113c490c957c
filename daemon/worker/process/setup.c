#include "daemon/worker/process/setup.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "daemon/common/confine.h"
#include "daemon/common/instrumented.h"
#include "daemon/common/memfile.h"
#include "daemon/device/cuda/load.h"
#include "daemon/worker/process/coredump.h"

#define JIT_CACHE_BYTES "268435456"

void worker_describe(const Worker *worker, DeviceInfo *info) {
    *info = (DeviceInfo){.memory = worker->runtime.device.memory,
                         .multiprocessors = (uint32_t)worker->runtime.device.multiprocessors,
                         .driver_version = (uint32_t)worker->runtime.device.driver_version};
    snprintf(info->name, sizeof info->name, "%s", worker->runtime.device.name);
    snprintf(info->target, sizeof info->target, "sm_%d",
             10 * worker->runtime.device.major + worker->runtime.device.minor);
}

static bool path_copy(Str path, char **copy, Error *error) {
    return !path.size || (*copy = strndup(path.data, path.size)) || fail_memory(error);
}

static bool setup_read(Worker *worker, Error *error) {
    Str bytes;
    if (!memfile_map(WORKER_SETUP_FD, SIZE_MAX, &bytes, error) ||
        !document_parse(&worker->setup_document, bytes, error) ||
        !worker_setup_decode(&worker->setup_document.root, &worker->setup, error))
        return false;
    close(WORKER_SETUP_FD);
    if (!str_is(worker->setup.version, KILN_VERSION))
        return fail(error, ERR_NO_DEVICE, "kiln was upgraded to %s; restart kilnd", KILN_VERSION);
    worker->runtime.warm.bytes_max = worker->setup.warm_memory;
    return path_copy(worker->setup.coredump_dir, &worker->coredump_dir, error) &&
           path_copy(worker->setup.jit_cache, &worker->jit_cache, error);
}

/* Left to itself, the driver would share one cache among all users. */
static void jit_cache_choose(const Worker *worker) {
    setenv("CUDA_CACHE_MAXSIZE", JIT_CACHE_BYTES, 0);
    if (worker->jit_cache)
        setenv("CUDA_CACHE_PATH", worker->jit_cache, 1);
    else
        setenv("CUDA_CACHE_DISABLE", "1", 1);
}

static bool worker_confine(const Worker *worker, Error *error) {
    /* A profiler or checker in this process needs its own files, sockets and signals. */
    if (is_instrumented())
        return true;
    const char *readable[] = {"/usr", "/lib", "/lib64", "/etc", "/sys", "/proc", NULL};
    const char *writable[] = {"/dev", "/proc/self", worker->jit_cache ? worker->jit_cache : "",
                              worker->coredump_dir, NULL};
    return confine_self(&(Confinement){readable, writable, .dumps = worker->coredump_dir,
                                       .libraries = cuda_library_folders()},
                        error);
}

/*
 * A client that could write the board could escape its deadlines. The mode keeps it from opening
 * its descriptor anew for writing.
 */
static bool board_share(Worker *worker, Error *error) {
    char path[32];
    struct stat status;
    snprintf(path, sizeof path, "/proc/self/fd/%d", WORKER_BOARD_FD);
    if ((worker->board_fd = open(path, O_RDONLY | O_CLOEXEC)) < 0 ||
        fchmod(WORKER_BOARD_FD, S_IRUSR) < 0 || fstat(WORKER_BOARD_FD, &status) < 0)
        return fail_errno(error, "share the board");
    worker->board_id = status.st_ino;
    close(WORKER_BOARD_FD);
    return true;
}

bool worker_open(Worker *worker, int *device_count, Error *error) {
    *worker = (Worker){.roster = {PTHREAD_MUTEX_INITIALIZER, LIST_INIT(worker->roster.clients)},
                       .warmup_lock = PTHREAD_MUTEX_INITIALIZER};
    Board *board =
        mmap(NULL, sizeof *board, PROT_READ | PROT_WRITE, MAP_SHARED, WORKER_BOARD_FD, 0);
    if (board == MAP_FAILED)
        return fail_errno(error, "map the board");
    if (!runtime_init(&worker->runtime, board, error) || !board_share(worker, error) ||
        !setup_read(worker, error))
        return false;
    jit_cache_choose(worker);
    Device *device = &worker->runtime.device;
    device->cpu = worker->setup.cpu;
    const char *dumps = worker->coredump_dir;
    if (!output_capture(&worker->output, !device->cpu, error) || !driver_load(device->cpu, error) ||
        !worker_confine(worker, error) ||
        (dumps && !(device->dump_file = coredump_prepare(dumps, error))) ||
        !device_open(device, (int)worker->setup.ordinal, device_count, error))
        return false;
    graph_pool_open(&worker->runtime);
    return !dumps || coredump_enable(device->dump_file, error);
}
