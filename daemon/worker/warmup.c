#include "daemon/worker/warmup.h"

#include "daemon/worker/handlers.h"

static bool source_warm(Str source, Stream *stream, Error *error) {
    Artifact *artifact = NULL;
    Module *module = NULL;
    /* The build is a client's `compile` byte for byte, since its bytes are the cache key. */
    CLEANUP(pack_free) Pack build = {0};
    build_begin_source(&build, source, true);
    pack_finish(&build);
    if (!artifact_of_build(stream_task(stream), &build, 0, &artifact, error) ||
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
    CUdeviceptr spare = (uintptr_t)&stream_device(stream)->board->lanes[BOARD_LANES - 1].batches;
    char byte = 0;
    return stream_fill(stream, spare, 1, (Str){"", 1}, error) &&
           stream_download(stream, &byte, spare, 1, error);
}

/*
 * A spare's scratch slabs are the operator's, and no client's buffer may reuse one. So they last
 * only while `warmup_lock` is held. From the first client on, new slabs are the user's.
 */
static bool length_warm(Worker *worker, uint64_t n, Stream *stream, Error *error) {
    pthread_mutex_lock(&worker->warmup_lock);
    bool ok = signal_warm(n, stream, error);
    slabs_collect(stream_task(stream), true, true);
    pthread_mutex_unlock(&worker->warmup_lock);
    return ok;
}

void warmup_run(Worker *worker, Task *task) {
    Error error = {0};
    Stream *stream = NULL;
    if (!stream_acquire(task, 0, &stream, &error) || !stream_warm(stream, &error)) {
        worker_warn(&error);
        return;
    }
    for (uint32_t i = 0; i < worker->setup.sources.size; i++) {
        Value source = &worker->setup.sources.ptr[i];
        if (!source_warm(map_str(source, "text"), stream, &error)) {
            error_prefix(&error, "cannot warm %.*s", STR_ARG(map_str(source, "path")));
            worker_warn(&error);
        }
    }
    for (uint32_t i = 0; i < worker->setup.ffts.size; i++) {
        if (!length_warm(worker, worker->setup.ffts.ptr[i].via.u64, stream, &error)) {
            error_prefix(&error, "cannot warm FFT size %llu",
                         (unsigned long long)worker->setup.ffts.ptr[i].via.u64);
            worker_warn(&error);
        }
    }
    stream_wait(stream, &error);
    stream_release(stream);
}
