/* A client's streams and events, and waiting for them. */
#include "daemon/worker/client.h"

#include "daemon/runtime/gate.h"
#include "daemon/runtime/wait.h"

bool client_stream(Client *client, bool given, uint64_t handle, Stream **stream, Error *error) {
    Object *object = NULL;
    if (given ? !object_find(client, handle, OBJECT_STREAM, &object, error)
              : !client->stream && !stream_acquire(client->id, 0, &client->stream, error))
        return false;
    *stream = given ? object->stream : client->stream;
    return true;
}

size_t client_busy_streams(Client *client, Fence fences[STREAMS_MAX + 1]) {
    size_t count = 0;
    for (unsigned i = 0; i <= client->stream_count; i++) {
        fences[count] = stream_fence(i ? client->streams[i - 1] : client->stream);
        count += !fence_passed(fences[count]);
    }
    return count;
}

bool client_wait(Client *client, const Stream *except, Error *error) {
    Fence fences[STREAMS_MAX + 1];
    for (size_t i = 0, count = client_busy_streams(client, fences); i < count; i++)
        if (fences[i].stream != except && !fence_wait(fences[i], error))
            return false;
    return true;
}

bool client_await_turn(Client *client, Stream *stream, bool given, uint32_t timeout_ms,
                       Error *error) {
    if (!given)
        return true;
    stream_flush();
    if (!client_set_timeout(client, true, timeout_ms, error) || !stream_wait(stream, error) ||
        !gate_wait_open(error))
        return false;
    wait_set_timeout(0);
    return true;
}

bool client_prepare_memory(Client *client, Stream **stream, Error *error) {
    if (!client->has_several_streams)
        return client_stream(client, false, 0, stream, error);
    if (!client->side_stream && !stream_acquire(client->id, 0, &client->side_stream, error))
        return false;
    *stream = client->side_stream;
    return true;
}

bool client_memory_prepared(Client *client, Error *error) {
    if (client->has_several_streams)
        return stream_wait(client->side_stream, error);
    client->memory_fence = stream_fence(client->stream);
    stream_flush();
    return true;
}

/* The driver writes the device's text out when a stream is synchronized; an idle one returns at
 * once. */
void client_pack_output(Client *client, Pack *result) {
    if (!atomic_load_explicit(&client->listener.listening, memory_order_relaxed))
        return;
    bool idle = true;
    for (unsigned i = 0; i <= client->stream_count; i++) {
        Stream *stream = i ? client->streams[i - 1] : client->stream;
        if (!fence_passed(stream_fence(stream)))
            idle = false;
        else if (stream)
            cu.cuStreamSynchronize(stream_handle(stream));
    }
    output_collect();
    atomic_store(&client->listener.listening, !idle);
    listener_pack(&client->listener, result);
}

/* The fences that `stream?` and `event?` select: by default, all of the client's. */
static bool client_select(Client *client, const QueryRequest *request,
                          Fence fences[STREAMS_MAX + 1], size_t *count, Error *error) {
    Object *object = NULL;
    if (request->has.stream && request->has.event)
        return fail(error, ERR_BAD_ARGUMENT, "give 'stream' or 'event', not both");
    if ((request->has.stream &&
         !object_find(client, request->stream, OBJECT_STREAM, &object, error)) ||
        (request->has.event && !object_find(client, request->event, OBJECT_EVENT, &object, error)))
        return false;
    if (object)
        fences[0] = request->has.event ? object->event.fence : stream_fence(object->stream);
    *count = object ? 1 : client_busy_streams(client, fences);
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
    for (size_t i = 0; i < count; i++)
        if (!fence_wait(fences[i], error))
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

bool stream_object_restore(Client *client, Object *object, Error *error) {
    if (client->stream_count == STREAMS_MAX)
        return fail(error, ERR_LIMIT, "this client already has %d streams", STREAMS_MAX);
    if (!stream_acquire(client->id, object->entry.priority, &object->stream, error))
        return false;
    client->streams[client->stream_count++] = object->stream;
    client->has_several_streams = true;
    return true;
}

void stream_object_release(Client *client, Object *object, Stream *last) {
    (void)last;
    for (unsigned i = 0; i < client->stream_count; i++)
        if (client->streams[i] == object->stream)
            client->streams[i] = client->streams[--client->stream_count];
    stream_release(object->stream);
}

bool handle_stream(Client *client, const StreamRequest *request, Pack *result, Error *error) {
    /* Until now only the first stream's order has protected memory that is zeroed or reused. */
    if (!client->has_several_streams && !fence_wait(client->memory_fence, error))
        return false;
    Object *object = object_new(client, OBJECT_STREAM, error);
    if (!object)
        return false;
    int64_t priority = request->priority > 0 ? 0 : request->priority;
    object->entry.priority =
        priority < device.priority_most_urgent ? device.priority_most_urgent : (int32_t)priority;
    if (!stream_object_restore(client, object, error)) {
        object_discard(client, object);
        return false;
    }
    object_publish(client, object, result, "stream");
    pack_i64(result, "priority", object->entry.priority);
    return true;
}

void event_release(Client *client, Object *object, Stream *last) {
    (void)client;
    (void)last;
    if (object->event.handle)
        cu.cuEventDestroy(object->event.handle);
}

bool handle_event(Client *client, const EventRequest *request, Pack *result, Error *error) {
    (void)request;
    Object *object = object_new(client, OBJECT_EVENT, error);
    if (object)
        object_publish(client, object, result, "event");
    return object != NULL;
}

bool handle_record(Client *client, const RecordRequest *request, Pack *result, Error *error) {
    (void)result;
    Object *object = NULL;
    Stream *stream = NULL;
    if (!object_find(client, request->event, OBJECT_EVENT, &object, error) ||
        !client_stream(client, request->has.stream, request->stream, &stream, error))
        return false;
    Event *event = &object->event;
    if ((!event->handle &&
         !device_check(cu.cuEventCreate(&event->handle, 0), "create it", error)) ||
        !stream_begin(stream, NULL, error) ||
        !device_check(cu.cuEventRecord(event->handle, stream_handle(stream)), "record it", error))
        return false;
    event->recorded = true;
    event->fence = stream_fence(stream);
    stream_flush();
    return true;
}

bool handle_wait(Client *client, const WaitRequest *request, Pack *result, Error *error) {
    (void)result;
    Object *object = NULL;
    Stream *stream = NULL;
    if (!object_find(client, request->event, OBJECT_EVENT, &object, error) ||
        !client_stream(client, request->has.stream, request->stream, &stream, error))
        return false;
    return fence_passed(object->event.fence) ||
           (stream_begin_alone(stream, NULL, BATCH_NO_DEADLINE, error) &&
            device_check(cu.cuStreamWaitEvent(stream_handle(stream), object->event.handle, 0),
                         "wait for it", error));
}

static bool event_await(Client *client, uint64_t handle, const char *field, CUevent *event,
                        Error *error) {
    Object *object = NULL;
    if (!object_find(client, handle, OBJECT_EVENT, &object, error))
        return fail_within(error, "%s", field);
    if (!object->event.recorded)
        return fail(error, ERR_BAD_ARGUMENT, "%s: the event has not been recorded", field);
    *event = object->event.handle;
    return fence_wait(object->event.fence, error);
}

bool handle_elapsed(Client *client, const ElapsedRequest *request, Pack *result, Error *error) {
    CUevent start = NULL;
    CUevent stop = NULL;
    float milliseconds = 0;
    if (!event_await(client, request->start, "start", &start, error) ||
        !event_await(client, request->stop, "stop", &stop, error) ||
        !device_check(cu.cuEventElapsedTime(&milliseconds, start, stop), "time the events", error))
        return false;
    pack_f64(result, "ms", milliseconds);
    return true;
}
