/* The worker's start: its setup, its confinement, its context and what it warms. */
#include "daemon/worker/worker.h"

#include <pthread.h>
#include <stdio.h>
#include <sys/mman.h>

#include "daemon/common/confine.h"
#include "daemon/common/memfile.h"
#include "daemon/device/cuda/load.h"
#include "daemon/runtime/slab.h"
#include "daemon/runtime/uplink.h"
#include "daemon/worker/attributes.h"
#include "daemon/worker/output.h"

#define JIT_CACHE_BYTES "268435456"

static Document setup_document;
static WorkerSetup setup;
static char *coredump_dir, *jit_cache;

const WorkerSetup *worker_setup(void) {
    return &setup;
}

void worker_describe(DeviceInfo *info) {
    *info = (DeviceInfo){.memory = device.memory,
                         .multiprocessors = (uint32_t)device.multiprocessors,
                         .driver_version = (uint32_t)device.driver_version};
    snprintf(info->name, sizeof info->name, "%s", device.name);
    snprintf(info->target, sizeof info->target, "sm_%d", 10 * device.major + device.minor);
}

static bool path_copy(Str path, char **copy, Error *error) {
    return !path.size || (*copy = strndup(path.data, path.size)) || fail_memory(error);
}

static bool setup_read(Error *error) {
    Str bytes;
    if (!memfile_map(WORKER_SETUP_FD, SIZE_MAX, &bytes, error) ||
        !document_parse(&setup_document, bytes, error) ||
        !worker_setup_decode(&setup_document.root, &setup, error))
        return false;
    close(WORKER_SETUP_FD);
    if (!str_is(setup.version, KILN_VERSION))
        return fail(error, ERR_NO_DEVICE, "kiln was upgraded to %s; restart kilnd", KILN_VERSION);
    warm_set_bound(setup.warm_memory);
    return path_copy(setup.coredump_dir, &coredump_dir, error) &&
           path_copy(setup.jit_cache, &jit_cache, error);
}

/* Left to itself, the driver would share one cache among all users. */
static void jit_cache_choose(void) {
    setenv("CUDA_CACHE_MAXSIZE", JIT_CACHE_BYTES, 0);
    if (jit_cache)
        setenv("CUDA_CACHE_PATH", jit_cache, 1);
    else
        setenv("CUDA_CACHE_DISABLE", "1", 1);
}

static bool worker_confine(Error *error) {
    const char *readable[] = {"/usr", "/lib", "/lib64", "/etc", "/sys", "/proc", NULL};
    const char *writable[] = {"/dev", "/proc/self", jit_cache ? jit_cache : "", coredump_dir, NULL};
    return confine_self(&(Confinement){readable, writable, .dumps = coredump_dir,
                                       .libraries = cuda_library_folders()},
                        error);
}

bool worker_open(int *device_count, Error *error) {
    Board *board =
        mmap(NULL, sizeof *board, PROT_READ | PROT_WRITE, MAP_SHARED, WORKER_BOARD_FD, 0);
    if (board == MAP_FAILED)
        return fail_errno(error, "map the board");
    close(WORKER_BOARD_FD);
    const char *dump_file = NULL;
    if (!setup_read(error))
        return false;
    jit_cache_choose();
    return output_capture(error) && driver_load(setup.cpu, error) && worker_confine(error) &&
           (!coredump_dir || (dump_file = coredump_prepare(coredump_dir, error))) &&
           device_open(setup.cpu, (int)setup.ordinal, dump_file, board, device_count, error) &&
           (!dump_file || coredump_enable(error));
}

static bool source_warm(Str source, Stream *stream, Error *error) {
    Artifact *artifact = NULL;
    Module *module = NULL;
    if (!artifact_compile(source, NULL, true, &artifact, error) ||
        !module_acquire(artifact, stream, &module, error))
        return false;
    module_release(module, stream);
    return true;
}

static void worker_warn(Error *error) {
    Packet warning = {.type = PACKET_WARNING};
    packet_set_error(&warning, error);
    uplink_send(&warning, -1);
    error_clear(error);
}

/* The first copy and fill set up the driver's and the stream's own resources; no client should wait
 * for that. */
static bool stream_warm(Stream *stream, Error *error) {
    CUdeviceptr spare = (uintptr_t)&device.board->lanes[BOARD_LANES - 1].batches;
    char byte = 0;
    return stream_fill(stream, spare, 1, (Str){"", 1}, error) &&
           stream_download(stream, &byte, spare, 1, error);
}

/*
 * A spare's scratch slabs are the operator's, and no client's buffer may reuse one. So they last
 * only while `scratch_lock` is held. From the first client on, new slabs are the user's.
 */
static pthread_mutex_t scratch_lock = PTHREAD_MUTEX_INITIALIZER;

static bool length_warm(uint64_t n, Stream *stream, Error *error) {
    pthread_mutex_lock(&scratch_lock);
    bool ok = signal_warm(n, stream, error);
    slabs_collect(true, true);
    pthread_mutex_unlock(&scratch_lock);
    return ok;
}

static void scratch_await(void) {
    pthread_mutex_lock(&scratch_lock);
    pthread_mutex_unlock(&scratch_lock);
}

void worker_await_handover(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, scratch_await);
}

void worker_warm(void) {
    Error error = {0};
    Stream *stream = NULL;
    if (!stream_acquire(0, 0, &stream, &error) || !stream_warm(stream, &error)) {
        worker_warn(&error);
        return;
    }
    for (uint32_t i = 0; i < setup.sources.size; i++) {
        Value source = &setup.sources.ptr[i];
        if (!source_warm(map_str(source, "text"), stream, &error)) {
            error_prefix(&error, "cannot warm %.*s", STR_ARG(map_str(source, "path")));
            worker_warn(&error);
        }
    }
    for (uint32_t i = 0; i < setup.ffts.size; i++) {
        if (!length_warm(setup.ffts.ptr[i].via.u64, stream, &error)) {
            error_prefix(&error, "cannot warm FFT size %llu",
                         (unsigned long long)setup.ffts.ptr[i].via.u64);
            worker_warn(&error);
        }
    }
    stream_wait(stream, &error);
    stream_release(stream);
}
