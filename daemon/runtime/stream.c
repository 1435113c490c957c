#include "daemon/runtime/stream.h"

#include <sys/mman.h>

#include "daemon/common/verdict.h"
#include "daemon/runtime/runtime.h"
#include "daemon/runtime/wait.h"

/* The driver blocks a caller at about 1000 queued launches; LANE_BATCHES of these stay below. */
enum { BATCH_PIECES = 32, STEPS_AHEAD = 3 };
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
    Task *task; /* NULL while it is free */
    unsigned pieces;
    bool has_kernel; /* the open batch has one, which has used up its first deadline */
    const char *last_blamed;
    Stage stages[2];
    unsigned stage;
};

bool streams_open(Streams *streams, Error *error) {
    pthread_mutex_init(&streams->lock, NULL);
    streams->all = mmap(NULL, BOARD_LANES * sizeof(Stream), PROT_READ | PROT_WRITE,
                        MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    return streams->all != MAP_FAILED || fail_memory(error);
}

/* The earliest free stream is taken, so the same few stay warm. */
static Stream *stream_find(Runtime *runtime, int priority, Error *error) {
    Stream *streams = runtime->streams.all;
    uint32_t count = board_lane_count(runtime->device.board);
    for (uint32_t i = 0; i < count; i++)
        if (!streams[i].task && streams[i].priority == priority)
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
    stream->lane = &runtime->device.board->lanes[count];
    stream->priority = priority;
    atomic_store(&runtime->device.board->lane_count, count + 1);
    return stream;
}

bool stream_acquire(Task *task, int priority, Stream **stream, Error *error) {
    pthread_mutex_lock(&task->runtime->streams.lock);
    *stream = stream_find(task->runtime, priority, error);
    if (*stream) {
        (*stream)->task = task;
        atomic_store(&(*stream)->lane->client, task->owner);
    }
    pthread_mutex_unlock(&task->runtime->streams.lock);
    return *stream != NULL;
}

void stream_release(Stream *stream) {
    if (!stream)
        return;
    Streams *streams = &stream->task->runtime->streams;
    pthread_mutex_lock(&streams->lock);
    stream->task = NULL;
    pthread_mutex_unlock(&streams->lock);
}

Task *stream_task(const Stream *stream) {
    return stream->task;
}

const Device *stream_device(const Stream *stream) {
    return task_device(stream->task);
}

CUstream stream_handle(const Stream *stream) {
    return stream->handle;
}

/* Asks the driver whether the context still lives, and begins the worker's end if not. */
static bool stream_check(Runtime *runtime, const Stream *stream, Error *error) {
    if (device_check_query(stream->handle, error))
        return true;
    ending_notice(&runtime->ending, error);
    return false;
}

CUdeviceptr stream_marker_address(const Stream *stream) {
    return (uintptr_t)&stream->lane->completed;
}

void stream_note_marker(Stream *stream) {
    stream->task->open_stream = NULL;
}

void task_flush(Task *task) {
    Stream *stream = task->open_stream;
    if (!stream)
        return;
    task->open_stream = NULL;
    Error error;
    if (device_check(cu.cuStreamWriteValue32(stream->handle, stream_marker_address(stream),
                                             atomic_load(&stream->lane->opened), 0),
                     "mark a stream", &error))
        return;
    ending_notice(&task->runtime->ending, &error);
    ending_begin(&task->runtime->ending,
                 &(End){.kind = END_FAULT, .reason = "the driver refused a stream's marker"});
}

static bool gate_is_held(const Task *task) {
    return atomic_load(&task->runtime->gate.held) && !task->gate_depth;
}

bool task_await_gate(Task *task, Error *error) {
    for (Wait wait = {0}; gate_is_held(task);)
        if (!wait_pause(task, &wait, "another client's module or plan to load", error))
            return false;
    return true;
}

bool task_step(Task *task, uint64_t done, uint64_t total, Error *error) {
    if (task->seat) {
        atomic_store_explicit(&task->seat->total, total, memory_order_relaxed);
        atomic_store_explicit(&task->seat->done, done, memory_order_relaxed);
    }
    uint64_t now = now_ns();
    if (task_is_abandoned(task, now) && !task->lasting)
        return fail(error, ERR_CANCELLED, "the client has left");
    /* In its first half, starting again elsewhere lets the condemned worker end sooner. */
    if (atomic_load(&task->runtime->condemned) && task->may_move && task_can_repeat(task) &&
        done < total / 2)
        return task_fail_to_move(task, error);
    /* A short queue keeps the device busy, and drains soon for a cancel or the gate. */
    Fence earlier = stream_fence(task->open_stream);
    earlier.batch -= STEPS_AHEAD;
    task_flush(task);
    return task_check(task, now, error) && fence_wait(task, earlier, error);
}

void stream_blame(Stream *stream, const char *kernel) {
    if (!kernel || kernel == stream->last_blamed)
        return;
    stream->last_blamed = kernel;
    Batch *batch = &stream->lane->batches[atomic_load(&stream->lane->opened) % LANE_BATCHES];
    names_add(batch->kernels, sizeof batch->kernels, str_from(kernel));
}

void stream_extend_deadline(Stream *stream, unsigned count) {
    Batch *batch = &stream->lane->batches[atomic_load(&stream->lane->opened) % LANE_BATCHES];
    uint64_t each = atomic_load(&stream_device(stream)->board->default_timeout_ms);
    uint64_t sum = atomic_load(&batch->timeout_ms) + count * each;
    atomic_store_explicit(&batch->timeout_ms, (uint32_t)min_u64(sum, INT32_MAX),
                          memory_order_relaxed);
}

static bool batch_open(Stream *stream, const char *kernel, uint32_t timeout_ms, Error *error) {
    Task *task = stream->task;
    Runtime *runtime = task->runtime;
    task_flush(task);
    Lane *lane = stream->lane;
    uint32_t number = atomic_load(&lane->opened) + 1;
    if (!fence_wait(task, (Fence){stream, number - LANE_BATCHES + 1}, error) ||
        !ending_check(&runtime->ending, error))
        return false;
    Batch *batch = &lane->batches[number % LANE_BATCHES];
    if (!timeout_ms)
        timeout_ms = atomic_load(&runtime->device.board->default_timeout_ms);
    atomic_store_explicit(&batch->timeout_ms, timeout_ms, memory_order_relaxed);
    atomic_store_explicit(&batch->task, task->id, memory_order_relaxed);
    batch->kernels[0] = '\0';
    if (task->seat)
        atomic_store_explicit(&task->seat->queued_ns, task->started, memory_order_relaxed);
    /* The gate announces itself and then looks at the lanes; this does the reverse. */
    for (atomic_store(&lane->opened, number); gate_is_held(task);
         atomic_store(&lane->opened, number)) {
        atomic_store(&lane->opened, number - 1);
        if (!task_await_gate(task, error))
            return false;
    }
    if (atomic_load(&runtime->device.board->dozing) &&
        atomic_exchange(&runtime->device.board->dozing, false))
        uplink_send(&(Packet){.type = PACKET_WAKE}, -1);
    task->open_stream = stream;
    stream->last_blamed = NULL;
    stream->pieces = 1;
    stream->has_kernel = kernel != NULL;
    stream_blame(stream, kernel);
    return true;
}

static bool piece_begin(Stream *stream, const char *kernel, Error *error) {
    if (stream->task->open_stream != stream || stream->pieces >= BATCH_PIECES ||
        gate_is_held(stream->task))
        return batch_open(stream, kernel, 0, error);
    stream->pieces++;
    if (kernel && stream->has_kernel)
        stream_extend_deadline(stream, 1);
    stream->has_kernel |= kernel != NULL;
    stream_blame(stream, kernel);
    return true;
}

bool stream_begin(Stream *stream, const char *kernel, Error *error) {
    stream->task->has_effects = true;
    return piece_begin(stream, kernel, error);
}

bool stream_begin_alone(Stream *stream, const char *kernel, uint32_t timeout_ms, Error *error) {
    stream->task->has_effects = true;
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

bool fence_wait(Task *task, Fence fence, Error *error) {
    Runtime *runtime = task->runtime;
    uint64_t next_query = QUERY_INTERVAL_NS;
    for (Wait wait = {0};
         !fence_passed(fence) || (fence.stream && device_is_dumping(&runtime->device));) {
        task_flush(task);
        if (!wait_pause(task, &wait, "earlier work", error))
            return false;
        if (wait.elapsed > next_query) {
            next_query = wait.elapsed + QUERY_INTERVAL_NS;
            if (!stream_check(runtime, fence.stream, error))
                return false;
        }
    }
    return true;
}

bool stream_wait(Stream *stream, Error *error) {
    return !stream || fence_wait(stream->task, stream_fence(stream), error);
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
        if (!fence_wait(stream->task, stage->fence, error))
            return NULL;
        stream->stage ^= 1;
        stage->used = 0;
    }
    if (!piece_begin(stream, NULL, error))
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
            task_flush(stream->task);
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
        task_flush(stream->task);
        if (!fence_wait(stream->task, arrival, error))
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
    if (!piece_begin(stream, NULL, error))
        return false;
    uint32_t value = 0;
    memcpy(&value, pattern.data, pattern.size);
    CUresult result = pattern.size == 1 ? cu.cuMemsetD8Async(to, value, size, stream->handle)
                      : pattern.size == 2
                          ? cu.cuMemsetD16Async(to, value, size / 2, stream->handle)
                          : cu.cuMemsetD32Async(to, value, size / 4, stream->handle);
    return device_check(result, "fill memory", error);
}

Fence streams_find_busy(const Runtime *runtime, uint64_t owner) {
    for (uint32_t i = 0, count = board_lane_count(runtime->device.board); i < count; i++) {
        const Lane *lane = &runtime->device.board->lanes[i];
        uint32_t completed = atomic_load(&lane->completed);
        if (atomic_load(&lane->opened) != completed &&
            (!owner || atomic_load(&lane->client) == owner))
            return (Fence){&runtime->streams.all[i], completed + 1};
    }
    return (Fence){0};
}

bool streams_idle(const Runtime *runtime) {
    return !streams_find_busy(runtime, 0).stream;
}

void stream_copy_names(const Stream *stream, char names[BATCH_NAMES_SIZE]) {
    lane_copy_names(stream->lane, names);
}

void streams_check(Runtime *runtime) {
    const Stream *streams = runtime->streams.all;
    Error error;
    bool dumping = device_is_dumping(&runtime->device);
    for (uint32_t i = 0, count = board_lane_count(runtime->device.board); i < count; i++)
        if ((dumping || lane_is_busy(streams[i].lane)) &&
            !stream_check(runtime, &streams[i], &error))
            return;
}

void streams_flush_output(Runtime *runtime) {
    const Stream *streams = runtime->streams.all;
    for (uint32_t i = 0, count = board_lane_count(runtime->device.board); i < count; i++)
        if (lane_is_busy(streams[i].lane))
            cu.cuStreamSynchronize(streams[i].handle);
}
