/* `managed` memory, its advice and its prefetches. */
#include "daemon/worker/client.h"

#include <inttypes.h>

/* cuMemFree is a quiet call, so the memory is a warm object that is never handed out again. */
typedef struct {
    Warm warm;
    CUdeviceptr address;
    uint64_t size;
} Managed;

/* Untouched managed memory does not show as used, so the worker counts what it has promised. */
static _Atomic uint64_t promised;

static void managed_destroy(Warm *warm) {
    Managed *managed = CONTAINER_OF(warm, Managed, warm);
    if (managed->address)
        cu.cuMemFree(managed->address);
    atomic_fetch_sub(&promised, managed->size);
    free(managed);
}

static const WarmKind managed_kind = {managed_destroy};

static bool managed_fill(Managed *managed, Error *error) {
    size_t available = 0;
    size_t total = 0;
    if (!device_check(cu.cuMemGetInfo(&available, &total), "read the free memory", error))
        return false;
    if (managed->size > available || atomic_load(&promised) > total)
        return fail(error, ERR_OUT_OF_MEMORY,
                    "%" PRIu64 " bytes of managed memory are more than the %zu that are free",
                    managed->size, available);
    return charge_set(&managed->warm.charge, RESOURCE_MANAGED_MEMORY, managed->size, error) &&
           device_check(
               cu.cuMemAllocManaged(&managed->address, managed->size, CU_MEM_ATTACH_GLOBAL),
               "allocate managed memory", error);
}

bool managed_alloc(Buffer *buffer, Error *error) {
    if (!device_require(cu.cuMemAllocManaged, "managed memory", error))
        return false;
    Managed *managed = calloc(1, sizeof *managed);
    if (!managed)
        return fail_memory(error);
    managed->size = buffer->size;
    atomic_fetch_add(&promised, managed->size);
    if (!managed_fill(managed, error)) {
        charge_refund(&managed->warm.charge);
        managed_destroy(&managed->warm);
        return false;
    }
    warm_add(&managed->warm, &managed_kind, NULL, 0, false);
    buffer->managed = &managed->warm;
    buffer->address = managed->address;
    return true;
}

static bool managed_check(Client *client, uint64_t handle, Str name, CUmemLocation *location,
                          Error *error) {
    static const char *const locations[] = {"device", "host"};
    Buffer *buffer = NULL;
    unsigned on_host = 0;
    if (!client_buffer(client, handle, &buffer, error) ||
        (name.data && !value_choose(name, "location", locations, 2, &on_host, error)))
        return false;
    *location = on_host ? (CUmemLocation){CU_MEM_LOCATION_TYPE_HOST, 0}
                        : (CUmemLocation){CU_MEM_LOCATION_TYPE_DEVICE, device.handle};
    return buffer->kind == BUFFER_MANAGED ||
           fail(error, ERR_BAD_ARGUMENT, "expected a managed buffer, got a %s one",
                buffer_kind_name(buffer->kind));
}

bool handle_advise(Client *client, const AdviseRequest *request, Pack *result, Error *error) {
    (void)result;
    /* In the order of CUmem_advise, which starts at 1. */
    static const char *const names[] = {"read_mostly",        "unset_read_mostly",
                                        "preferred_location", "unset_preferred_location",
                                        "accessed_by",        "unset_accessed_by"};
    CUmemLocation location;
    Extent span;
    unsigned advice = 0;
    return managed_check(client, request->buffer, request->location, &location, error) &&
           client_span(client, request->buffer, request->offset, request->has.size, request->size,
                       &span, error) &&
           value_choose(request->advice, "advice", names, COUNT_OF(names), &advice, error) &&
           device_require(cu.cuMemAdvise, "memory advice", error) &&
           (!span.size ||
            device_check(cu.cuMemAdvise(span.start, span.size,
                                        CU_MEM_ADVISE_SET_READ_MOSTLY + advice, location),
                         "advise", error));
}

bool handle_prefetch(Client *client, const PrefetchRequest *request, Pack *result, Error *error) {
    (void)result;
    CUmemLocation location;
    Extent span;
    Stream *stream = NULL;
    return managed_check(client, request->buffer, request->location, &location, error) &&
           client_span(client, request->buffer, request->offset, request->has.size, request->size,
                       &span, error) &&
           client_stream(client, request->has.stream, request->stream, &stream, error) &&
           device_require(cu.cuMemPrefetchAsync, "prefetching", error) &&
           (!span.size || (stream_begin(stream, NULL, error) &&
                           device_check(cu.cuMemPrefetchAsync(span.start, span.size, location, 0,
                                                              stream_handle(stream)),
                                        "prefetch", error)));
}
