#include "daemon/runtime/stream.h"

#include <pthread.h>
#include <sys/mman.h>

#include "daemon/common/verdict.h"
#include "daemon/runtime/ending.h"
#include "daemon/runtime/gate.h"
#include "daemon/runtime/uplink.h"
#include "daemon/runtime/wait.h"

/* The driver blocks a caller at about 1000 queued launches; LANE_BATCHES of these stay below. */
enum { BATCH_PIECES = 32 };
enum { STAGE_SIZE = 64 << 10, STAGE_ALIGNMENT = 256 };
#define QUERY_INTERVAL_NS (500 * NS_PER_US)

/* Half of a stream's pinned memory: one is filled while the other is copied. */
typedef struct {
    char *data;
    size_t used;
    Fence fence;
} Stage;

struct Stream {
    alignas(64) CUstream handle;
    Lane *lane;
    int priority;
    bool taken;
    unsigned pieces;
    const char *last_blamed;
    Stage stages[2];
    unsigned stage;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static Stream streams[BOARD_LANES];
static _Thread_local Stream *open_stream;

/* The earliest free stream is taken, so the same few stay warm. */
static Stream *stream_find(int priority, Error *error) {
    uint32_t count = board_lane_count(device.board);
    for (uint32_t i = 0; i < count; i++)
        if (!streams[i].taken && streams[i].priority == priority)
            return &streams[i];
    if (count == BOARD_LANES) {
        error_set(error, ERR_LIMIT, "this worker's %d streams are all in use", BOARD_LANES);
        return NULL;
    }
    Stream *stream = &streams[count];
    if (!device_check(
            cu.cuStreamCreateWithPriority(&stream->handle, CU_STREAM_NON_BLOCKING, priority),
            "create a stream", error))
        return NULL;
    stream->lane = &device.board->lanes[count];
    stream->priority = priority;
    atomic_store(&device.board->lane_count, count + 1);
    return stream;
}

bool stream_acquire(uint64_t client, int priority, Stream **stream, Error *error) {
    pthread_mutex_lock(&lock);
    *stream = stream_find(priority, error);
    if (*stream) {
        (*stream)->taken = true;
        atomic_store(&(*stream)->lane->client, client);
    }
    pthread_mutex_unlock(&lock);
    return *stream != NULL;
}

void stream_release(Stream *stream) {
    if (!stream)
        return;
    pthread_mutex_lock(&lock);
    stream->taken = false;
    pthread_mutex_unlock(&lock);
}

CUstream stream_handle(const Stream *stream) {
    return stream->handle;
}

void stream_flush(void) {
    Stream *stream = open_stream;
    if (!stream)
        return;
    open_stream = NULL;
    Error error;
    if (!device_check(cu.cuStreamWriteValue32(stream->handle, (uintptr_t)&stream->lane->completed,
                                              atomic_load(&stream->lane->opened), 0),
                      "mark a stream", &error))
        ending_begin(&(End){.kind = END_FAULT, .reason = "the driver refused a stream's marker"});
}

void stream_blame(Stream *stream, const char *kernel) {
    if (!kernel || kernel == stream->last_blamed)
        return;
    stream->last_blamed = kernel;
    Batch *batch = &stream->lane->batches[atomic_load(&stream->lane->opened) % LANE_BATCHES];
    names_add(batch->kernels, sizeof batch->kernels, str_from(kernel));
}

static bool batch_open(Stream *stream, const char *kernel, uint32_t timeout_ms, Error *error) {
    stream_flush();
    Lane *lane = stream->lane;
    uint32_t number = atomic_load(&lane->opened) + 1;
    if (!fence_wait((Fence){stream, number - LANE_BATCHES + 1}, error) || !ending_check(error))
        return false;
    Batch *batch = &lane->batches[number % LANE_BATCHES];
    atomic_store_explicit(&batch->timeout_ms, timeout_ms, memory_order_relaxed);
    batch->kernels[0] = '\0';
    /* The gate announces itself and then looks at the lanes; this does the reverse. */
    for (atomic_store(&lane->opened, number); gate_is_held(); atomic_store(&lane->opened, number)) {
        atomic_store(&lane->opened, number - 1);
        if (!gate_wait_open(error))
            return false;
    }
    if (atomic_load(&device.board->dozing) && atomic_exchange(&device.board->dozing, false))
        uplink_send(&(Packet){.type = PACKET_STIR}, -1);
    open_stream = stream;
    stream->last_blamed = NULL;
    stream->pieces = 1;
    stream_blame(stream, kernel);
    return true;
}

bool stream_begin(Stream *stream, const char *kernel, Error *error) {
    if (open_stream != stream || stream->pieces >= BATCH_PIECES || gate_is_held())
        return batch_open(stream, kernel, 0, error);
    stream->pieces++;
    stream_blame(stream, kernel);
    return true;
}

bool stream_begin_alone(Stream *stream, const char *kernel, uint32_t timeout_ms, Error *error) {
    if (!batch_open(stream, kernel, timeout_ms, error))
        return false;
    stream->pieces = BATCH_PIECES;
    return true;
}

Fence stream_fence(Stream *stream) {
    return stream ? (Fence){stream, atomic_load(&stream->lane->opened)} : (Fence){0};
}

/* Only the last LANE_BATCHES batches can be unfinished, which keeps this right as numbers wrap. */
bool fence_passed(Fence fence) {
    return !fence.stream ||
           fence.batch - atomic_load(&fence.stream->lane->completed) - 1 >= LANE_BATCHES;
}

bool fence_wait(Fence fence, Error *error) {
    uint64_t next_query = QUERY_INTERVAL_NS;
    for (Wait wait = {0}; !fence_passed(fence) || (fence.stream && device_is_dumping());) {
        stream_flush();
        if (!wait_pause(&wait, "earlier work", error))
            return false;
        if (wait.elapsed > next_query) {
            next_query = wait.elapsed + QUERY_INTERVAL_NS;
            if (!device_check_query(fence.stream->handle, error))
                return false;
        }
    }
    return true;
}

bool stream_wait(Stream *stream, Error *error) {
    return fence_wait(stream_fence(stream), error);
}

static bool stages_create(Stream *stream, Error *error) {
    size_t size = 2 * (size_t)STAGE_SIZE;
    char *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (memory == MAP_FAILED)
        return fail_memory(error);
    if (!device_pin(memory, size, error)) {
        munmap(memory, size);
        return false;
    }
    stream->stages[0].data = memory;
    stream->stages[1].data = memory + STAGE_SIZE;
    return true;
}

/* Pinned memory for one copy, which the caller queues next. */
static char *stage_begin(Stream *stream, size_t size, Error *error) {
    if (!stream->stages[0].data && !stages_create(stream, error))
        return NULL;
    Stage *stage = &stream->stages[stream->stage];
    if (stage->used + size > STAGE_SIZE) {
        stage = &stream->stages[stream->stage ^ 1];
        if (!fence_wait(stage->fence, error))
            return NULL;
        stream->stage ^= 1;
        stage->used = 0;
    }
    if (!stream_begin(stream, NULL, error))
        return NULL;
    char *space = stage->data + stage->used;
    stage->used += round_up(size, STAGE_ALIGNMENT);
    stage->fence = stream_fence(stream);
    return space;
}

bool stream_upload(Stream *stream, CUdeviceptr to, const void *data, size_t size, Error *error) {
    for (size_t done = 0; done < size; done += STAGE_SIZE) {
        size_t part = min_u64(size - done, STAGE_SIZE);
        char *space = stage_begin(stream, part, error);
        if (!space)
            return false;
        memcpy(space, (const char *)data + done, part);
        if (!device_check(cu.cuMemcpyAsync(to + done, (uintptr_t)space, part, stream->handle),
                          "copy to the device", error))
            return false;
        if (size > STAGE_SIZE)
            stream_flush();
    }
    return true;
}

bool stream_download(Stream *stream, void *data, CUdeviceptr from, size_t size, Error *error) {
    if (!size)
        return stream_wait(stream, error);
    /* Each turn queues one part and collects the one before it. */
    Str arriving = {0};
    Fence arrival = {0};
    char *out = data;
    for (size_t queued = 0; queued < size || arriving.size;) {
        size_t part = min_u64(size - queued, STAGE_SIZE);
        char *space = part ? stage_begin(stream, part, error) : NULL;
        if (part && (!space || !device_check(cu.cuMemcpyAsync((uintptr_t)space, from + queued, part,
                                                              stream->handle),
                                             "copy from the device", error)))
            return false;
        queued += part;
        stream_flush();
        if (!fence_wait(arrival, error))
            return false;
        if (arriving.size)
            out = mempcpy(out, arriving.data, arriving.size);
        arriving = (Str){space, part};
        arrival = stream_fence(stream);
    }
    return true;
}

bool stream_copy(Stream *stream, CUdeviceptr to, CUdeviceptr from, size_t size, Error *error) {
    return !size || (stream_begin(stream, NULL, error) &&
                     device_check(cu.cuMemcpyAsync(to, from, size, stream->handle), "copy", error));
}

bool stream_fill(Stream *stream, CUdeviceptr to, size_t size, Str pattern, Error *error) {
    if (!size)
        return true;
    if (!stream_begin(stream, NULL, error))
        return false;
    uint32_t value = 0;
    memcpy(&value, pattern.data, pattern.size);
    CUresult result = pattern.size == 1 ? cu.cuMemsetD8Async(to, value, size, stream->handle)
                      : pattern.size == 2
                          ? cu.cuMemsetD16Async(to, value, size / 2, stream->handle)
                          : cu.cuMemsetD32Async(to, value, size / 4, stream->handle);
    return device_check(result, "fill memory", error);
}

bool streams_idle(void) {
    for (uint32_t i = 0, count = board_lane_count(device.board); i < count; i++)
        if (lane_is_busy(&device.board->lanes[i]))
            return false;
    return true;
}

void streams_check(void) {
    Error error;
    bool dumping = device_is_dumping();
    for (uint32_t i = 0, count = board_lane_count(device.board); i < count; i++)
        if ((dumping || lane_is_busy(streams[i].lane)) &&
            !device_check_query(streams[i].handle, &error))
            return;
}

void streams_flush_output(void) {
    for (uint32_t i = 0, count = board_lane_count(device.board); i < count; i++)
        if (lane_is_busy(streams[i].lane))
            cu.cuStreamSynchronize(streams[i].handle);
}
