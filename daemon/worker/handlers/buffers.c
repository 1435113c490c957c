/* `alloc`, `export` and `free`. */
#include "daemon/worker/handlers.h"

#include <fcntl.h>
#include <inttypes.h>
#include <linux/magic.h>
#include <sys/stat.h>
#include <sys/vfs.h>

#include "daemon/common/instrumented.h"
#include "daemon/worker/objects/managed.h"

/* A file that could shrink would let the client crash the worker with SIGBUS. */
static bool memfd_check(int fd, uint64_t size, Error *error) {
    struct stat status;
    struct statfs filesystem;
    int seals = fcntl(fd, F_GET_SEALS);
    if (seals < 0 || fstatfs(fd, &filesystem) < 0 || filesystem.f_type != TMPFS_MAGIC)
        return fail(error, ERR_BAD_ARGUMENT, "the descriptor is not an ordinary memfd");
    if (!(seals & F_SEAL_SHRINK))
        return fail(error, ERR_BAD_ARGUMENT, "the memfd must be sealed with F_SEAL_SHRINK");
    if (fstat(fd, &status) < 0 || (uint64_t)status.st_size < size)
        return fail(error, ERR_BAD_ARGUMENT, "the memfd holds fewer than %" PRIu64 " bytes", size);
    return true;
}

static bool alloc_check(const Client *client, const AllocRequest *request, BufferKind kind,
                        Error *error) {
    if (!request->size)
        return fail(error, ERR_BAD_ARGUMENT, "size: expected at least 1 byte, got 0");
    if (request->exportable && kind != BUFFER_DEVICE && kind != BUFFER_HOST)
        return fail(error, ERR_BAD_ARGUMENT, "%s memory cannot be exportable", buffer_kinds[kind]);
    if (!request->fds)
        return true;
    if (request->fds > 1 || kind != BUFFER_HOST)
        return fail(error, ERR_BAD_ARGUMENT, "fds: only a host buffer takes a descriptor, and one");
    if (client->request_fd < 0 && client->link.fds.dropped)
        return fail(error, ERR_LIMIT, "the worker is out of file descriptors");
    if (client->request_fd < 0)
        return fail(error, ERR_BAD_ARGUMENT, "fds: no descriptor came with the message");
    return memfd_check(client->request_fd, request->size, error);
}

static bool buffer_alloc_shared(Client *client, Buffer *buffer, int fd, Error *error) {
    if (!slab_create_shared(&client->task, buffer->size, buffer->kind == BUFFER_HOST, fd,
                            &buffer->slab, error))
        return false;
    buffer->address = buffer->slab->address;
    return true;
}

static bool buffer_alloc_carved(Client *client, Buffer *buffer, Stream *stream, Error *error) {
    Slab *slab = NULL;
    uint64_t address = 0;
    if (!heap_alloc(client_heap(client, buffer), buffer->size, stream, &slab, &address, error))
        return false;
    buffer->slab = slab;
    buffer->address = address;
    if (buffer->kind == BUFFER_POOL)
        pool_count(&client->pool, (int64_t)buffer->size);
    return true;
}

static bool buffer_alloc(Client *client, Buffer *buffer, Error *error) {
    if (buffer->kind == BUFFER_HOST)
        return buffer_alloc_shared(client, buffer, client->request_fd, error);
    Stream *stream = NULL;
    if (!client_prepare_memory(client, &stream, error))
        return false;
    bool exact = buffer->kind == BUFFER_DEVICE && !buffer->exportable && wants_exact_buffers();
    bool allocated = buffer->kind == BUFFER_MANAGED || exact ? managed_alloc(stream, buffer, error)
                     : buffer->exportable ? buffer_alloc_shared(client, buffer, -1, error)
                                          : buffer_alloc_carved(client, buffer, stream, error);
    return allocated && stream_fill(stream, buffer->address, buffer->size, (Str){"", 1}, error) &&
           client_memory_prepared(client, error);
}

/* What the client has freed may still be waiting for its work, and holding the memory. */
static bool buffer_alloc_patiently(Client *client, Buffer *buffer, Error *error) {
    if (buffer_alloc(client, buffer, error))
        return true;
    if ((error->code != ERR_QUOTA && error->code != ERR_OUT_OF_MEMORY) ||
        list_is_empty(&client->objects.freed) || !client_wait(client, NULL, error))
        return false;
    objects_reap(client);
    return buffer_alloc(client, buffer, error);
}

bool handle_alloc(Client *client, const AllocRequest *request, Pack *result, Error *error) {
    unsigned kind = BUFFER_DEVICE;
    if ((request->has.kind && !value_choose(request->kind, "kind", buffer_kinds,
                                            COUNT_OF(buffer_kinds), &kind, error)) ||
        !alloc_check(client, request, kind, error))
        return false;
    if (kind != BUFFER_HOST && request->size > task_device(&client->task)->memory)
        return fail(error, ERR_OUT_OF_MEMORY,
                    "%" PRIu64 " bytes are more than the device's %" PRIu64, request->size,
                    task_device(&client->task)->memory);
    Object *object = object_new(client, &buffer_class, error);
    if (!object)
        return false;
    object->buffer =
        (Buffer){.kind = kind, .size = request->size, .exportable = request->exportable};
    if (!buffer_alloc_patiently(client, &object->buffer, error)) {
        object_discard(client, object);
        return false;
    }
    if (kind != BUFFER_HOST)
        buffer_note_zeroing(client, object);
    else
        client_shun_congestion(client);
    buffer_record(object);
    object_publish(client, object, result, "buffer");
    pack_u64(result, "address", object->buffer.address);
    return true;
}

/* The buffer stays where it is, among the client's others, and the client maps them all. */
static void buffer_lend(Client *client, Object *object, Pack *result) {
    Slab *slab = object->buffer.slab;
    if (!slab->shared)
        slab->lent = true;
    object->entry.lent = true;
    object_save(client, object);
    pack_u64(result, "slab", slab->id);
    pack_u64(result, "offset", object->buffer.address - slab->address);
}

bool handle_export(Client *client, const ExportRequest *request, Pack *result, Error *error) {
    Buffer *buffer = NULL;
    if (!client_buffer(client, request->buffer, &buffer, error))
        return false;
    if (request->has.type && !str_is(request->type, "posix_fd"))
        return fail(error, ERR_UNSUPPORTED, "handle type '%.*s' is not offered; only posix_fd is",
                    STR_ARG(request->type));
    if (request->slab && buffer->kind != BUFFER_DEVICE && buffer->kind != BUFFER_POOL)
        return fail(error, ERR_BAD_ARGUMENT, "slab: expected a device or pool buffer, got a %s one",
                    buffer_kinds[buffer->kind]);
    if (!request->slab && buffer->kind != BUFFER_HOST && !buffer->exportable)
        return fail(error, ERR_BAD_ARGUMENT, "the buffer was not allocated as exportable");
    if (!buffer->slab)
        return fail(error, ERR_UNSUPPORTED,
                    "under compute-sanitizer, only an exportable buffer can be shared with CUDA "
                    "in the client, unless KILN_EXACT_BUFFERS is 0");
    if ((client->reply_fd = slab_export(&client->task, buffer->slab, error)) < 0)
        return false;
    /* A plain host buffer is exported so that the client itself can map it. */
    if (buffer->exportable) {
        Object *object = CONTAINER_OF(buffer, Object, buffer);
        buffer_make_visible(client, object);
        object_save(client, object);
    }
    if (request->slab)
        buffer_lend(client, CONTAINER_OF(buffer, Object, buffer), result);
    pack_u64(result, "fds", 1);
    pack_u64(result, "size", buffer->kind == BUFFER_HOST ? buffer->size : buffer->slab->size);
    return true;
}

/*
 * With one stream, stream order protects what is freed. With several, or if others may share the
 * memory, the object waits out of sight until the work that is in flight now has finished.
 */
bool handle_free(Client *client, const FreeRequest *request, Pack *result, Error *error) {
    (void)result;
    Object *object = NULL;
    if (!object_lookup(client, request->handle, &object, error))
        return false;
    Fence fences[STREAMS_MAX + 1];
    bool ordered = !client->has_several_streams && !object->entry.shared;
    size_t busy = ordered ? 0 : client_busy_streams(client, fences);
    return object_free(client, object, fences, busy, error);
}
