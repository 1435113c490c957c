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
    output_collect(&client->worker->output);
    atomic_store(&client->listener.listening, !idle);
    listener_pack(&client->listener, result);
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

const ObjectClass stream_class = {OBJECT_STREAM, "a stream", false, stream_object_restore,
                                  stream_object_release};
const ObjectClass event_class = {OBJECT_EVENT, "an event", false, NULL, event_release};
