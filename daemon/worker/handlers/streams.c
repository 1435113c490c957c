/* Requests that make, order and wait for streams and events. */
#include <fcntl.h>

#include "daemon/worker/handlers.h"

/* The fences that `stream?` and `event?` select: by default, all of the client's. */
static bool client_select(Client *client, const QueryRequest *request,
                          Fence fences[STREAMS_MAX + 1], size_t *count, Error *error) {
    Object *object = NULL;
    if (request->has.stream && request->has.event)
        return fail(error, ERR_BAD_ARGUMENT, "give 'stream' or 'event', not both");
    if ((request->has.stream &&
         !object_find(client, request->stream, &stream_class, &object, error)) ||
        (request->has.event && !object_find(client, request->event, &event_class, &object, error)))
        return false;
    if (object)
        fences[0] = request->has.event ? object->event.fence : stream_fence(object->stream);
    *count = object ? 1 : client_busy_streams(client, fences);
    return true;
}

/*
 * Only a client that is polling gains by watching, and only if the worker has nothing to do once
 * the work is over: pass on output, look for a core dump, or note that a zeroing need not be
 * repeated.
 */
static bool client_may_watch(const Client *client) {
    return client->task.polling && client->link.memory &&
           atomic_load(&client->link.memory->polling) &&
           !atomic_load(&client->listener.listening) && !task_device(&client->task)->dump_file &&
           !client_owes_zeroing(client);
}

/* Tells the client where to watch for the fence. `known` is the board that it has mapped. */
static bool watch_offer(Client *client, Fence fence, uint64_t known, Pack *result) {
    const Worker *worker = client->worker;
    if (known != worker->board_id) {
        if ((client->reply_fd = fcntl(worker->board_fd, F_DUPFD_CLOEXEC, 0)) < 0)
            return false;
        pack_u64(result, "fds", 1);
        pack_u64(result, "board", worker->board_id);
    }
    pack_u64(result, "offset",
             stream_marker_address(fence.stream) - (uintptr_t)worker->runtime.device.board);
    pack_u64(result, "until", fence.batch);
    return true;
}

bool handle_sync(Client *client, const SyncRequest *request, Pack *result, Error *error) {
    QueryRequest selection = {
        request->stream, request->event, {request->has.stream, request->has.event}};
    Fence fences[STREAMS_MAX + 1];
    size_t count = 0;
    if (!client_select(client, &selection, fences, &count, error) ||
        !client_set_timeout(client, request->has.timeout_ms, request->timeout_ms, error))
        return false;
    if (request->has.watch && count == 1 && !fence_passed(fences[0]) && client_may_watch(client) &&
        watch_offer(client, fences[0], request->watch, result))
        return true;
    for (size_t i = 0; i < count; i++)
        if (!fence_wait(&client->task, fences[i], error))
            return false;
    client_pack_output(client, result);
    return true;
}

bool handle_query(Client *client, const QueryRequest *request, Pack *result, Error *error) {
    Fence fences[STREAMS_MAX + 1];
    size_t count = 0;
    if (!client_select(client, request, fences, &count, error))
        return false;
    pack_bool(result, "done", count == 0 || fence_passed(fences[0]));
    return true;
}

bool handle_stream(Client *client, const StreamRequest *request, Pack *result, Error *error) {
    /* Until now only the first stream's order has protected memory that is zeroed or reused. */
    if (!client->has_several_streams && !fence_wait(&client->task, client->memory_fence, error))
        return false;
    Object *object = object_new(client, &stream_class, error);
    if (!object)
        return false;
    int64_t priority = request->priority > 0 ? 0 : request->priority;
    object->entry.priority = priority < task_device(&client->task)->priority_most_urgent
                                 ? task_device(&client->task)->priority_most_urgent
                                 : (int32_t)priority;
    if (!stream_class.restore(client, object, error)) {
        object_discard(client, object);
        return false;
    }
    object_publish(client, object, result, "stream");
    pack_i64(result, "priority", object->entry.priority);
    return true;
}

bool handle_event(Client *client, const EventRequest *request, Pack *result, Error *error) {
    (void)request;
    Object *object = object_new(client, &event_class, error);
    if (object)
        object_publish(client, object, result, "event");
    return object != NULL;
}

bool handle_record(Client *client, const RecordRequest *request, Pack *result, Error *error) {
    (void)result;
    Object *object = NULL;
    Stream *stream = NULL;
    if (!object_find(client, request->event, &event_class, &object, error) ||
        !client_stream(client, request->has.stream, request->stream, &stream, error))
        return false;
    Event *event = &object->event;
    if ((!event->handle &&
         !device_check(cu.cuEventCreate(&event->handle, 0), "create it", error)) ||
        !stream_begin(stream, NULL, error) ||
        !device_check(cu.cuEventRecord(event->handle, stream_handle(stream)), "record it", error))
        return false;
    event->recorded = true;
    event->time_ns = 0;
    event->fence = stream_fence(stream);
    task_flush(&client->task);
    return true;
}

bool handle_wait(Client *client, const WaitRequest *request, Pack *result, Error *error) {
    (void)result;
    Object *object = NULL;
    Stream *stream = NULL;
    if (!object_find(client, request->event, &event_class, &object, error) ||
        !client_stream(client, request->has.stream, request->stream, &stream, error))
        return false;
    return fence_passed(object->event.fence) ||
           (stream_begin_alone(stream, NULL, BATCH_NO_DEADLINE, error) &&
            device_check(cu.cuStreamWaitEvent(stream_handle(stream), object->event.handle, 0),
                         "wait for it", error));
}

static bool event_await(Client *client, uint64_t handle, const char *field, const Event **event,
                        Error *error) {
    Object *object = NULL;
    if (!object_find(client, handle, &event_class, &object, error))
        return fail_within(error, "%s", field);
    if (!object->event.recorded)
        return fail(error, ERR_BAD_ARGUMENT, "%s: the event has not been recorded", field);
    *event = &object->event;
    return fence_wait(&client->task, object->event.fence, error);
}

bool handle_elapsed(Client *client, const ElapsedRequest *request, Pack *result, Error *error) {
    const Event *start = NULL;
    const Event *stop = NULL;
    if (!event_await(client, request->start, "start", &start, error) ||
        !event_await(client, request->stop, "stop", &stop, error))
        return false;
    float milliseconds = 0;
    uint64_t times[2];
    if (start->time_ns || stop->time_ns) {
        if (!event_time(client, start, &times[0], error) ||
            !event_time(client, stop, &times[1], error))
            return false;
        milliseconds = (float)((double)(int64_t)(times[1] - times[0]) / NS_PER_MS);
    } else if (!device_check(cu.cuEventElapsedTime(&milliseconds, start->handle, stop->handle),
                             "time the events", error)) {
        return false;
    }
    pack_f64(result, "ms", milliseconds);
    return true;
}
