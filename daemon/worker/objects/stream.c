#include "daemon/worker/objects/stream.h"

bool client_stream(Client *client, bool given, uint64_t handle, Stream **stream, Error *error) {
    Object *object = NULL;
    if (given ? !object_find(client, handle, &stream_class, &object, error)
              : !client->stream && !stream_acquire(&client->task, 0, &client->stream, error))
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
        if (fences[i].stream != except && !fence_wait(&client->task, fences[i], error))
            return false;
    return true;
}

bool client_await_turn(Client *client, Stream *stream, bool given, uint32_t timeout_ms,
                       Error *error) {
    if (!given)
        return true;
    task_flush(&client->task);
    if (!client_set_timeout(client, true, timeout_ms, error) || !stream_wait(stream, error) ||
        !task_await_gate(&client->task, error))
        return false;
    task_set_timeout(&client->task, 0);
    return true;
}

bool client_prepare_memory(Client *client, Stream **stream, Error *error) {
    if (!client->has_several_streams)
        return client_stream(client, false, 0, stream, error);
    if (!client->side_stream && !stream_acquire(&client->task, 0, &client->side_stream, error))
        return false;
    *stream = client->side_stream;
    return true;
}

bool client_memory_prepared(Client *client, Error *error) {
    if (client->has_several_streams)
        return stream_wait(client->side_stream, error);
    client->memory_fence = stream_fence(client->stream);
    task_flush(&client->task);
    return true;
}

/* The driver writes the device's text out when a stream is synchronized. An idle one does not wait.
 */
bool client_collect_output(Client *client) {
    if (!atomic_load_explicit(&client->listener.listening, memory_order_relaxed))
        return false;
    for (unsigned i = 0; i <= client->stream_count; i++) {
        Stream *stream = i ? client->streams[i - 1] : client->stream;
        if (stream && fence_passed(stream_fence(stream)))
            cu.cuStreamSynchronize(stream_handle(stream));
    }
    output_collect(&client->worker->output);
    return true;
}

void client_pack_output(Client *client, Pack *result) {
    if (!atomic_load_explicit(&client->listener.listening, memory_order_relaxed))
        return;
    bool working = client_is_working(client);
    client_collect_output(client);
    atomic_store(&client->listener.listening, working);
    listener_pack(&client->listener, result);
}

bool client_is_working(Client *client) {
    Fence fences[STREAMS_MAX + 1];
    return client_busy_streams(client, fences) || !fence_passed(stream_fence(client->side_stream));
}

static bool stream_object_restore(Client *client, Object *object, Error *error) {
    if (client->stream_count == STREAMS_MAX)
        return fail(error, ERR_LIMIT, "this client already has %d streams", STREAMS_MAX);
    if (!stream_acquire(&client->task, object->entry.priority, &object->stream, error))
        return false;
    client->streams[client->stream_count++] = object->stream;
    client->has_several_streams = true;
    return true;
}

static void stream_object_release(Client *client, Object *object, Stream *last) {
    (void)last;
    for (unsigned i = 0; i < client->stream_count; i++)
        if (client->streams[i] == object->stream)
            client->streams[i] = client->streams[--client->stream_count];
    stream_release(object->stream);
}

static void event_release(Client *client, Object *object, Stream *last) {
    (void)client;
    (void)last;
    if (object->event.handle)
        cu.cuEventDestroy(object->event.handle);
}

void client_drop_clock(Client *client) {
    if (client->clock.event)
        cu.cuEventDestroy(client->clock.event);
    client->clock.event = NULL;
}

static bool clock_set(Client *client, Error *error) {
    if (client->clock.event)
        return true;
    Stream **stream = &client->side_stream;
    if ((*stream || stream_acquire(&client->task, 0, stream, error)) &&
        device_check(cu.cuEventCreate(&client->clock.event, 0), "create an event", error) &&
        stream_begin(*stream, NULL, error) &&
        device_check(cu.cuEventRecord(client->clock.event, stream_handle(*stream)),
                     "record an event", error) &&
        stream_wait(*stream, error)) {
        client->clock.time_ns = now_ns();
        return true;
    }
    client_drop_clock(client);
    return false;
}

bool event_time(Client *client, const Event *event, uint64_t *time_ns, Error *error) {
    float milliseconds = 0;
    *time_ns = event->time_ns;
    if (*time_ns)
        return true;
    if (!clock_set(client, error) ||
        !device_check(cu.cuEventElapsedTime(&milliseconds, event->handle, client->clock.event),
                      "time an event", error))
        return false;
    *time_ns = client->clock.time_ns - (uint64_t)(int64_t)((double)milliseconds * NS_PER_MS);
    return true;
}

/* An event's entry holds its time in `address`, or 0 if it has not been recorded. */
static bool event_save(Client *client, Object *object, Error *error) {
    object->entry.address = 0;
    if (object->event.recorded &&
        !event_time(client, &object->event, &object->entry.address, error))
        return false;
    object_save(client, object);
    return true;
}

static bool event_restore(Client *client, Object *object, Error *error) {
    (void)error;
    object->event.time_ns = client->adoption.moved ? object->entry.address : 0;
    object->event.recorded = object->event.time_ns != 0;
    return true;
}

const ObjectClass stream_class = {OBJECT_STREAM, "a stream", false, stream_object_restore,
                                  stream_object_release};
const ObjectClass event_class = {OBJECT_EVENT,  "an event",    false,
                                 event_restore, event_release, event_save};
