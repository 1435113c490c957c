/*
 * `graph` and `replay`. A graph's handle stores its steps as they came, so it survives the worker.
 * They are checked once, and again only after the client has freed or moved something; runs of
 * launches replay as CUDA graphs.
 */
#include "daemon/worker/handlers/graphs.h"

#include "daemon/worker/handlers/launch.h"
#include "daemon/worker/handlers/transfers.h"

enum { STEPS_MAX = 4096 };

typedef struct {
    Object *module; /* NULL for a transfer */
    Launch launch;  /* its parameters are followed by a second block, for an update */
    bool updated;
    Transfer transfer;
} Step;

typedef struct Recording {
    uint64_t generation;
    uint32_t count;
    Step steps[];
} Recording;

#define UPDATE_FIELDS(F) F(step, U32, REQUIRED) F(args, ANY, REQUIRED)
FIELDS(Update, update, UPDATE_FIELDS)

static void recording_free(Recording *recording) {
    for (uint32_t i = 0; recording && i < recording->count; i++)
        free(recording->steps[i].launch.parameters);
    free(recording);
}

static void recording_release(Client *client, Object *object, Stream *last) {
    (void)client;
    (void)last;
    recording_free(object->recording);
}

const ObjectClass graph_class = {OBJECT_GRAPH, "a graph", true, NULL, recording_release};

static bool step_prepare_launch(Client *client, const LaunchRequest *request, Step *step,
                                Error *error) {
    Launch launch;
    if (!launch_prepare(client, request, &launch, &step->module, error))
        return false;
    size_t size = launch.kernel->parameter_bytes;
    step->launch = launch;
    if (!(step->launch.parameters = calloc(2, size + 1)))
        return fail_memory(error);
    memcpy(step->launch.parameters, launch.parameters, size);
    return true;
}

static bool step_prepare(Client *client, Value pair, Step *step, Error *error) {
    Str name;
    Method method;
    Request request;
    if (pair->type != MSGPACK_OBJECT_ARRAY || pair->via.array.size != 2 ||
        !value_decode(&pair->via.array.ptr[0], FIELD_STR, &name, error))
        return fail(error, ERR_BAD_ARGUMENT, "expected [method, fields]");
    Value fields = &pair->via.array.ptr[1];
    if (!method_parse(name, &method, error) ||
        (method != METHOD_launch && method != METHOD_copy && method != METHOD_fill))
        return fail(error, ERR_BAD_ARGUMENT, "expected launch, copy or fill, got '%.*s'",
                    STR_ARG(name));
    if (map_get(fields, "stream") || map_get(fields, "timeout_ms"))
        return fail(error, ERR_BAD_ARGUMENT, "a step has no 'stream' or 'timeout_ms' of its own");
    if (!request_decode(method, fields, &request, error))
        return false;
    if (method == METHOD_launch)
        return step_prepare_launch(client, &request.launch, step, error);
    return method == METHOD_copy
               ? transfer_prepare_copy(client, &request.copy, &step->transfer, error)
               : transfer_prepare_fill(client, &request.fill, &step->transfer, error);
}

static bool recording_prepare(Client *client, Object *object, msgpack_object_array steps,
                              Error *error) {
    if (steps.size < 1 || steps.size > STEPS_MAX)
        return fail(error, steps.size ? ERR_LIMIT : ERR_BAD_ARGUMENT,
                    "steps: expected 1 to %d, got %u", STEPS_MAX, steps.size);
    Recording *recording = calloc(1, sizeof *recording + steps.size * sizeof(Step));
    if (!recording)
        return fail_memory(error);
    recording->generation = client->generation;
    recording->count = steps.size;
    for (uint32_t i = 0; i < steps.size; i++) {
        if (!step_prepare(client, &steps.ptr[i], &recording->steps[i], error)) {
            recording_free(recording);
            return fail_within(error, "step %u", i);
        }
    }
    recording_free(object->recording);
    object->recording = recording;
    return true;
}

static bool recording_refresh(Client *client, Object *object, Error *error) {
    if (object->recording && object->recording->generation == client->generation)
        return true;
    CLEANUP(pointer_free) char *blob = state_get_blob(&client->state, &object->entry, error);
    CLEANUP(document_free) Document document = {0};
    msgpack_object_array steps;
    return blob && document_parse(&document, (Str){blob, object->entry.size}, error) &&
           value_decode(&document.root, FIELD_ARRAY, &steps, error) &&
           recording_prepare(client, object, steps, error);
}

bool handle_graph(Client *client, const GraphRequest *request, Pack *result, Error *error) {
    CLEANUP(pack_free) Pack steps = {0};
    pack_object(&steps, NULL, &(msgpack_object){MSGPACK_OBJECT_ARRAY, {.array = request->steps}});
    if (steps.failed)
        return fail_memory(error);
    Object *object = object_new(client, &graph_class, error);
    if (!object)
        return false;
    if (!recording_prepare(client, object, request->steps, error) ||
        !state_put_blob(&client->state, &object->entry, (Str){0}, pack_bytes(&steps), error)) {
        object_discard(client, object);
        return false;
    }
    object_publish(client, object, result, "graph");
    return true;
}

static char *step_update_block(const Step *step) {
    return step->launch.parameters + step->launch.kernel->parameter_bytes;
}

static bool recording_update(Client *client, Recording *recording, Value value, Error *error) {
    Update update;
    if (!update_decode(value, &update, error))
        return false;
    if (update.step >= recording->count || !recording->steps[update.step].module)
        return fail(error, ERR_BAD_ARGUMENT, "step %u is not one of the graph's launches",
                    update.step);
    Step *step = &recording->steps[update.step];
    step->updated = true;
    return arguments_pack(client, step->launch.kernel, update.args, step_update_block(step),
                          error) ||
           fail_within(error, "step %u: kernel '%s'", update.step, step->launch.kernel->name);
}

/* With a `timeout_ms`, each kernel gets a batch of its own, so that it is timed alone. */
static bool step_queue(Client *client, const Step *step, Stream *stream, uint32_t timeout_ms,
                       Error *error) {
    if (!step->module)
        return batcher_flush(client->batcher, true, error) &&
               transfer_queue(&step->transfer, stream, error);
    Launch launch = step->launch;
    if (step->updated)
        launch.parameters = step_update_block(step);
    launch_announce(client, &launch, step->module);
    return timeout_ms ? batcher_issue(client->batcher, &launch, stream, timeout_ms, error)
                      : batcher_add(client->batcher, &launch, stream, error);
}

bool handle_replay(Client *client, const ReplayRequest *request, Pack *result, Error *error) {
    (void)result;
    Object *object = NULL;
    Stream *stream = NULL;
    if (!object_find(client, request->graph, &graph_class, &object, error) ||
        !client_stream(client, request->has.stream, request->stream, &stream, error) ||
        !recording_refresh(client, object, error))
        return false;
    Recording *recording = object->recording;
    for (uint32_t i = 0; i < recording->count; i++)
        recording->steps[i].updated = false;
    for (uint32_t i = 0; i < request->updates.size; i++)
        if (!recording_update(client, recording, &request->updates.ptr[i], error))
            return fail_within(error, "update %u", i);
    if (!client_await_turn(client, stream, request->has.timeout_ms, request->timeout_ms, error))
        return false;
    for (uint32_t i = 0; i < recording->count; i++)
        if (!step_queue(client, &recording->steps[i], stream, request->timeout_ms, error))
            return fail_within(error, "step %u", i);
    return batcher_flush(client->batcher, true, error);
}
