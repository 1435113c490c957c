/* `advise` and `prefetch`, for managed memory. */
#include "daemon/worker/handlers.h"

/* Both requests are hints, and mean nothing to a buffer that no longer `migrates`. */
static bool managed_check(Client *client, uint64_t handle, Str name, CUmemLocation *location,
                          bool *migrates, Error *error) {
    static const char *const locations[] = {"device", "host"};
    Buffer *buffer = NULL;
    unsigned on_host = 0;
    if (!client_buffer(client, handle, &buffer, error) ||
        (name.data && !value_choose(name, "location", locations, 2, &on_host, error)))
        return false;
    *location =
        on_host ? (CUmemLocation){CU_MEM_LOCATION_TYPE_HOST, 0}
                : (CUmemLocation){CU_MEM_LOCATION_TYPE_DEVICE, task_device(&client->task)->handle};
    *migrates = buffer->managed != NULL;
    return buffer->kind == BUFFER_MANAGED ||
           fail(error, ERR_BAD_ARGUMENT, "expected a managed buffer, got a %s one",
                buffer_kinds[buffer->kind]);
}

bool handle_advise(Client *client, const AdviseRequest *request, Pack *result, Error *error) {
    (void)result;
    /* In the order of CUmem_advise, which starts at 1. */
    static const char *const names[] = {"read_mostly",        "unset_read_mostly",
                                        "preferred_location", "unset_preferred_location",
                                        "accessed_by",        "unset_accessed_by"};
    CUmemLocation location;
    bool migrates = false;
    Extent span;
    unsigned advice = 0;
    return managed_check(client, request->buffer, request->location, &location, &migrates, error) &&
           client_span(client, request->buffer, request->offset, request->has.size, request->size,
                       &span, error) &&
           value_choose(request->advice, "advice", names, COUNT_OF(names), &advice, error) &&
           device_require(cu.cuMemAdvise, "memory advice", error) &&
           (!span.size || !migrates ||
            device_check(cu.cuMemAdvise(span.start, span.size,
                                        CU_MEM_ADVISE_SET_READ_MOSTLY + advice, location),
                         "advise", error));
}

bool handle_prefetch(Client *client, const PrefetchRequest *request, Pack *result, Error *error) {
    (void)result;
    CUmemLocation location;
    bool migrates = false;
    Extent span;
    Stream *stream = NULL;
    return managed_check(client, request->buffer, request->location, &location, &migrates, error) &&
           client_span(client, request->buffer, request->offset, request->has.size, request->size,
                       &span, error) &&
           client_stream(client, request->has.stream, request->stream, &stream, error) &&
           device_require(cu.cuMemPrefetchAsync, "prefetching", error) &&
           (!span.size || !migrates ||
            (stream_begin(stream, NULL, error) &&
             device_check(
                 cu.cuMemPrefetchAsync(span.start, span.size, location, 0, stream_handle(stream)),
                 "prefetch", error)));
}
