#include "daemon/worker/objects/managed.h"

#include <inttypes.h>

#include "daemon/common/instrumented.h"
#include "daemon/worker/objects/stream.h"

/* cuMemFree is a quiet call, so the memory is a warm object that is never handed out again. */
typedef struct {
    Warm warm;
    Runtime *runtime;
    CUdeviceptr address;
    uint64_t size;
} Managed;

static void managed_destroy(Warm *warm) {
    Managed *managed = CONTAINER_OF(warm, Managed, warm);
    if (managed->address)
        cu.cuMemFree(managed->address);
    atomic_fetch_sub(&managed->runtime->managed_bytes, managed->size);
    free(managed);
}

static const WarmKind managed_kind = {managed_destroy};

static bool managed_fill(Task *task, Managed *managed, Error *error) {
    size_t available = 0;
    size_t total = 0;
    if (!device_check(cu.cuMemGetInfo(&available, &total), "read the free memory", error))
        return false;
    if (managed->size > available || atomic_load(&managed->runtime->managed_bytes) > total)
        return fail(error, ERR_OUT_OF_MEMORY,
                    "%" PRIu64 " bytes of managed memory are more than the %zu that are free",
                    managed->size, available);
    /* It gets the addresses of a whole slab, so that one can take its place. */
    uint64_t span = wants_exact_buffers() ? managed->size : round_up(managed->size, SLAB_ALIGNMENT);
    return charge_resize(task, &managed->warm.charge, RESOURCE_MANAGED_MEMORY, managed->size,
                         error) &&
           device_check(cu.cuMemAllocManaged(&managed->address, span, CU_MEM_ATTACH_GLOBAL),
                        "allocate managed memory", error);
}

bool managed_alloc(Stream *stream, Buffer *buffer, Error *error) {
    if (!device_require(cu.cuMemAllocManaged, "managed memory", error))
        return false;
    Managed *managed = calloc(1, sizeof *managed);
    if (!managed)
        return fail_memory(error);
    managed->runtime = stream_task(stream)->runtime;
    managed->size = buffer->size;
    atomic_fetch_add(&managed->runtime->managed_bytes, managed->size);
    if (!managed_fill(stream_task(stream), managed, error)) {
        charge_refund(&managed->warm.charge);
        managed_destroy(&managed->warm);
        return false;
    }
    warm_insert(&managed->warm, &managed_kind, NULL, 0, false, stream);
    buffer->managed = &managed->warm;
    buffer->address = managed->address;
    return true;
}

bool managed_save(Client *client, Object *object, Error *error) {
    Buffer *buffer = &object->buffer;
    Stream *stream = NULL;
    if (!buffer->managed)
        return true;
    if (!client_stream(client, false, 0, &stream, error) ||
        !slab_create_shared(&client->task, buffer->size, false, -1, &buffer->slab, error) ||
        !stream_copy(stream, buffer->slab->address, buffer->address, buffer->size, error) ||
        !stream_wait(stream, error))
        return false;
    object->entry.shared = true;
    object->entry.slab = buffer->slab->id;
    object_save(client, object);
    return true;
}

void managed_unsave(Client *client, Object *object) {
    Buffer *buffer = &object->buffer;
    if (!buffer->managed || !buffer->slab)
        return;
    object->entry.shared = false;
    object->entry.slab = 0;
    object_save(client, object);
    slab_release(&client->task, buffer->slab, client->stream);
    buffer->slab = NULL;
}

/* If its address is taken, a move is refused; a resume goes on and reports the loss. */
bool managed_restore(Client *client, Object *object, Error *error) {
    Entry *entry = &object->entry;
    Slab *slab = NULL;
    if (!entry->slab)
        return true;
    if (!slab_open_at(&client->task, entry->slab, entry->address, &slab, error)) {
        entry->slab = 0;
        return !client->adoption.moved && error->code == ERR_LIMIT;
    }
    object->buffer.slab = slab;
    object->buffer.address = slab->address;
    return entry->size <= slab->size ||
           fail(error, ERR_INTERNAL, "the session's record of a buffer does not match its memory");
}
