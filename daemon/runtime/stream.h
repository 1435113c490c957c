/*
 * Streams, and the accounting that deadlines, recovery and the gate rest on.
 *
 * Work is queued in batches. stream_begin opens one on the board, and a marker that the device
 * writes after its last piece closes it, so anyone can see without the driver whether a stream is
 * busy and whether it advances. A task has at most one batch open, and every call here or in the
 * gate that may block closes it first. A stream serves one task at a time; streams are reused and
 * never destroyed, so a Fence stays valid for good.
 */
#pragma once

#include <pthread.h>

#include "daemon/runtime/task.h"

typedef struct {
    pthread_mutex_t lock;
    Stream *all; /* one for each lane of the board */
} Streams;

/* A point in a stream's work. {0} has always passed. */
typedef struct {
    Stream *stream;
    uint32_t batch;
} Fence;

bool streams_open(Streams *streams, Error *error);

bool stream_acquire(Task *task, int priority, Stream **stream, Error *error);
/* The stream must be idle. Accepts NULL. */
void stream_release(Stream *stream);
CUstream stream_handle(const Stream *stream);
/* The task that has acquired the stream, and the device that it runs on. */
Task *stream_task(const Stream *stream);
const Device *stream_device(const Stream *stream);

/*
 * Call before each launch, copy or FFT that goes to stream_handle. It waits while the gate is held
 * or too much is in flight. `kernel` is the name to blame for a fault, or NULL for work that cannot
 * fault.
 */
bool stream_begin(Stream *stream, const char *kernel, Error *error);
/* The same for work that gets a batch to itself, with a deadline of its own (0: the default). */
bool stream_begin_alone(Stream *stream, const char *kernel, uint32_t timeout_ms, Error *error);
/* Adds the default deadline to that of the open batch, for each of `count` more kernels. */
void stream_extend_deadline(Stream *stream, unsigned count);
/* Names one more kernel in the open batch. */
void stream_blame(Stream *stream, const char *kernel);
/* For work that writes the open batch's marker itself: where to, and the call once it is queued. */
CUdeviceptr stream_marker_address(const Stream *stream);
void stream_note_marker(Stream *stream);
/* Closes the task's open batch, if there is one. */
void task_flush(Task *task);
/* Waits while another task holds the gate. */
bool task_await_gate(Task *task, Error *error);
/*
 * Long work calls this between its launches. It shows `done` of `total` on the board, and is false
 * if the work must stop.
 */
bool task_step(Task *task, uint64_t done, uint64_t total, Error *error);

/* The point after everything begun so far. Accepts NULL. */
Fence stream_fence(Stream *stream);
bool fence_passed(Fence fence);
/* A wait gives up at the task's deadline or when the context ends. */
bool fence_wait(Task *task, Fence fence, Error *error);
/* Accepts NULL. */
bool stream_wait(Stream *stream, Error *error);

/* Copies through pinned memory, in stream order. An upload returns once `data` may be reused. */
bool stream_upload(Stream *stream, CUdeviceptr to, const void *data, size_t size, Error *error);
bool stream_download(Stream *stream, void *data, CUdeviceptr from, size_t size, Error *error);

/* Queues a copy, or a fill with a pattern of 1, 2 or 4 bytes that address and size are aligned to.
 */
bool stream_copy(Stream *stream, CUdeviceptr to, CUdeviceptr from, size_t size, Error *error);
bool stream_fill(Stream *stream, CUdeviceptr to, size_t size, Str pattern, Error *error);

/* The end of the batch that some stream is working on, or {0}. An `owner` of 0 stands for any. */
Fence streams_find_busy(const Runtime *runtime, uint64_t owner);
/* The kernels of the batch that the stream is working on; see lane_copy_names. */
void stream_copy_names(const Stream *stream, char names[BATCH_NAMES_SIZE]);
bool streams_idle(const Runtime *runtime);
/* After a fault: makes the driver write out what the kernels printed. */
void streams_flush_output(Runtime *runtime);
/* Asks the driver about every busy stream, so that a fault is seen even if nobody waits. */
void streams_check(Runtime *runtime);
