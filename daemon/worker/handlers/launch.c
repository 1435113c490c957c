#include "daemon/worker/handlers/launch.h"

#include <inttypes.h>

enum { PORTABLE_CLUSTER_SIZE = 8, CLUSTER_SIZE_MAX = 16 };

static bool dimensions_decode(Value value, const char *field, const int most[3], uint32_t out[3],
                              Error *error) {
    bool is_array = value->type == MSGPACK_OBJECT_ARRAY;
    uint32_t count = is_array ? value->via.array.size : 1;
    if (count < 1 || count > 3)
        return fail(error, ERR_BAD_ARGUMENT, "%s: expected 1 to 3 numbers, got %u", field, count);
    for (uint32_t i = 0; i < 3; i++) {
        int64_t size = 1;
        if (i < count &&
            !value_decode(is_array ? &value->via.array.ptr[i] : value, FIELD_I64, &size, error))
            return fail_within(error, "%s", field);
        if (size < 1 || size > most[i])
            return fail(error, ERR_BAD_ARGUMENT, "%s.%c: expected 1 to %d, got %" PRId64, field,
                        "xyz"[i], most[i], size);
        out[i] = (uint32_t)size;
    }
    return true;
}

static uint64_t volume(const uint32_t size[3]) {
    return (uint64_t)size[0] * size[1] * size[2];
}

static bool cluster_check(Launch *launch, Value cluster, Error *error) {
    static const int most[3] = {CLUSTER_SIZE_MAX, CLUSTER_SIZE_MAX, CLUSTER_SIZE_MAX};
    if (!dimensions_decode(cluster, "cluster", most, launch->cluster, error) ||
        !device_require(cu.cuLaunchKernelEx && launch->kernel->device->major >= 9,
                        "cluster launches", error))
        return false;
    for (int i = 0; i < 3; i++)
        if (launch->grid[i] % launch->cluster[i])
            return fail(error, ERR_BAD_ARGUMENT,
                        "grid.%c: expected a multiple of the cluster's %u, got %u", "xyz"[i],
                        launch -> cluster[i], launch -> grid[i]);
    uint64_t blocks = volume(launch->cluster);
    if (blocks > CLUSTER_SIZE_MAX)
        return fail(error, ERR_BAD_ARGUMENT, "cluster: expected at most %d blocks, got %" PRIu64,
                    CLUSTER_SIZE_MAX, blocks);
    return blocks <= PORTABLE_CLUSTER_SIZE ||
           device_check(cu.cuFuncSetAttribute(launch->kernel->function,
                                              CU_FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED,
                                              1),
                        "allow so large a cluster", error);
}

static bool cooperative_check(const Launch *launch, Error *error) {
    int resident = 0;
    if (!device_require(cu.cuLaunchKernelEx && cu.cuOccupancyMaxActiveBlocksPerMultiprocessor,
                        "cooperative launches", error) ||
        !device_check(
            cu.cuOccupancyMaxActiveBlocksPerMultiprocessor(
                &resident, launch->kernel->function, (int)volume(launch->block), launch->shared),
            "count resident blocks", error))
        return false;
    resident *= launch->kernel->device->multiprocessors;
    return volume(launch->grid) <= (uint64_t)resident ||
           fail(error, ERR_BAD_ARGUMENT,
                "grid: a cooperative launch holds at most %d such blocks, got %" PRIu64, resident,
                volume(launch->grid));
}

static bool shape_check(const LaunchRequest *request, Launch *launch, Error *error) {
    if (!dimensions_decode(request->grid, "grid", launch->kernel->device->grid, launch->grid,
                           error) ||
        !dimensions_decode(request->block, "block", launch->kernel->device->block, launch->block,
                           error))
        return false;
    if (volume(launch->block) > (uint64_t)launch->kernel->max_threads)
        return fail(error, ERR_BAD_ARGUMENT, "block: expected at most %d threads, got %" PRIu64,
                    launch->kernel->max_threads, volume(launch->block));
    return kernel_allow_shared(launch->kernel, launch->shared, error) &&
           (!request->cluster || cluster_check(launch, request->cluster, error)) &&
           (!launch->cooperative || cooperative_check(launch, error));
}

bool launch_prepare(Client *client, const LaunchRequest *request, Launch *launch, Object **module,
                    Error *error) {
    if ((!client->parameters && !(client->parameters = calloc(1, PARAMETER_BYTES_MAX))) ||
        (!client->batcher && !(client->batcher = batcher_new())))
        return fail_memory(error);
    *launch = (Launch){.shared = request->shared,
                       .cooperative = request->cooperative,
                       .parameters = client->parameters};
    if (!client_module(client, request->module, module, error) ||
        !module_select_kernel((*module)->module, request->kernel, &launch->kernel, error))
        return false;
    return (shape_check(request, launch, error) &&
            arguments_pack(client, launch->kernel, request->args, launch->parameters, error)) ||
           fail_within(error, "kernel '%s'", launch->kernel->name);
}

void launch_announce(Client *client, const Launch *launch, Object *module) {
    module_object_touch(client, module);
    if (launch->kernel->prints)
        atomic_store(&client->listener.listening, true);
}

bool handle_launch(Client *client, const LaunchRequest *request, Pack *result, Error *error) {
    (void)result;
    Launch launch;
    Object *module = NULL;
    Stream *stream = NULL;
    if (!launch_prepare(client, request, &launch, &module, error) ||
        !client_stream(client, request->has.stream, request->stream, &stream, error))
        return false;
    if (!request->has.timeout_ms) {
        launch_announce(client, &launch, module);
        if (!batcher_is_empty(client->batcher) || !fence_passed(stream_fence(stream)))
            return batcher_add(client->batcher, &launch, stream, error);
        return batcher_issue_alone(client->batcher, &launch, stream, error);
    }
    if (!batcher_flush(client->batcher, false, error))
        return false;
    if (!client_await_turn(client, stream, true, request->timeout_ms, error))
        return fail_within(error, "kernel '%s'", launch.kernel->name);
    launch_announce(client, &launch, module);
    return batcher_issue(client->batcher, &launch, stream, request->timeout_ms, error);
}
