/* Buffers: allocating, finding, exporting and releasing them. */
#include "daemon/worker/client.h"

#include <fcntl.h>
#include <inttypes.h>
#include <linux/magic.h>
#include <sys/stat.h>
#include <sys/vfs.h>

static const char *const kinds[] = {"device", "host", "pool", "managed"};

const char *buffer_kind_name(BufferKind kind) {
    return kinds[kind];
}

bool client_buffer(Client *client, uint64_t handle, Buffer **buffer, Error *error) {
    Object *object = NULL;
    if (!object_find(client, handle, OBJECT_BUFFER, &object, error))
        return false;
    *buffer = &object->buffer;
    return !object->entry.lost ||
           fail(error, ERR_BAD_HANDLE,
                "%s buffer %" PRIu64 " was lost when its context ended; it can only be freed",
                kinds[object->buffer.kind], handle);
}

bool client_span(Client *client, uint64_t handle, uint64_t offset, bool has_size, uint64_t size,
                 Extent *span, Error *error) {
    Buffer *buffer = NULL;
    if (!client_buffer(client, handle, &buffer, error))
        return false;
    if (offset > buffer->size)
        return fail(error, ERR_BAD_ARGUMENT,
                    "offset %" PRIu64 " is past the end of the buffer, which holds %" PRIu64
                    " bytes",
                    offset, buffer->size);
    if (has_size && size > buffer->size - offset)
        return fail(error, ERR_BAD_ARGUMENT,
                    "%" PRIu64 " bytes at offset %" PRIu64
                    " do not fit in the buffer, which holds %" PRIu64 " bytes",
                    size, offset, buffer->size);
    *span = (Extent){buffer->address + offset, has_size ? size : buffer->size - offset};
    return true;
}

bool client_range(Client *client, uint64_t handle, uint64_t offset, uint64_t size,
                  CUdeviceptr *address, Error *error) {
    Extent span;
    if (!client_span(client, handle, offset, true, size, &span, error))
        return false;
    *address = span.start;
    return true;
}

bool client_place(Client *client, Value place, uint64_t size, CUdeviceptr *address, Error *error) {
    Place decoded;
    return place_decode(place, &decoded, error) &&
           client_range(client, decoded.buffer, decoded.offset, size, address, error);
}

void buffer_record(Object *object) {
    const Buffer *buffer = &object->buffer;
    object->entry.kind = (uint8_t)buffer->kind;
    object->entry.exportable = buffer->exportable;
    object->entry.shared = buffer->slab && buffer->slab->shared;
    object->entry.slab = buffer->slab ? buffer->slab->id : 0;
    object->entry.address = buffer->address;
    object->entry.size = buffer->size;
}

bool buffer_restore(Client *client, Object *object, Error *error) {
    const Entry *entry = &object->entry;
    Buffer *buffer = &object->buffer;
    if (entry->kind >= COUNT_OF(kinds) || !entry->size)
        return fail(error, ERR_INTERNAL, "the session's record of a buffer is damaged");
    *buffer = (Buffer){.kind = entry->kind, .size = entry->size, .exportable = entry->exportable};
    if (buffer->kind == BUFFER_POOL || buffer->kind == BUFFER_MANAGED)
        return true;
    Slab *slab = NULL;
    if (!(entry->shared ? slab_open(client->id, entry->slab, true, &slab, error)
                        : heap_restore(&client->heap, entry->slab,
                                       (Extent){entry->address, entry->size}, &slab, error)))
        return false;
    buffer->slab = slab;
    buffer->address = entry->address;
    return !entry->shared || (entry->address == slab->address && entry->size <= slab->size) ||
           fail(error, ERR_INTERNAL, "the session's record of a buffer does not match its memory");
}

void buffer_release(Client *client, Object *object, Stream *last) {
    const Buffer *buffer = &object->buffer;
    if (buffer->slab && buffer->slab->shared)
        slab_release(buffer->slab, client->id, last);
    else if (buffer->slab)
        heap_free(&client->heap, buffer->slab, (Extent){buffer->address, buffer->size}, last);
    else if (buffer->kind == BUFFER_POOL && buffer->address)
        pool_free(client, buffer, last);
    else if (buffer->managed)
        warm_put(buffer->managed, last);
}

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
        return fail(error, ERR_BAD_ARGUMENT, "%s memory cannot be exportable", kinds[kind]);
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
    if (!slab_create_shared(client->id, buffer->size, buffer->kind == BUFFER_HOST, fd,
                            &buffer->slab, error))
        return false;
    buffer->address = buffer->slab->address;
    return true;
}

static bool buffer_alloc_carved(Client *client, Buffer *buffer, Stream *stream, Error *error) {
    Slab *slab = NULL;
    uint64_t address = 0;
    if (!heap_alloc(&client->heap, buffer->size, stream, &slab, &address, error))
        return false;
    buffer->slab = slab;
    buffer->address = address;
    return true;
}

static bool buffer_alloc(Client *client, Buffer *buffer, Error *error) {
    if (buffer->kind == BUFFER_HOST)
        return buffer_alloc_shared(client, buffer, client->request_fd, error);
    Stream *stream = NULL;
    if (!client_prepare_memory(client, &stream, error))
        return false;
    bool allocated = buffer->kind == BUFFER_POOL      ? pool_alloc(client, buffer, stream, error)
                     : buffer->kind == BUFFER_MANAGED ? managed_alloc(buffer, error)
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
    if ((request->has.kind &&
         !value_choose(request->kind, "kind", kinds, COUNT_OF(kinds), &kind, error)) ||
        !alloc_check(client, request, kind, error))
        return false;
    if (kind != BUFFER_HOST && request->size > device.memory)
        return fail(error, ERR_OUT_OF_MEMORY,
                    "%" PRIu64 " bytes are more than the device's %" PRIu64, request->size,
                    device.memory);
    Object *object = object_new(client, OBJECT_BUFFER, error);
    if (!object)
        return false;
    object->buffer =
        (Buffer){.kind = kind, .size = request->size, .exportable = request->exportable};
    if (!buffer_alloc_patiently(client, &object->buffer, error)) {
        object_discard(client, object);
        return false;
    }
    buffer_record(object);
    object_publish(client, object, result, "buffer");
    pack_u64(result, "address", object->buffer.address);
    return true;
}

bool handle_export(Client *client, const ExportRequest *request, Pack *result, Error *error) {
    Buffer *buffer = NULL;
    if (!client_buffer(client, request->buffer, &buffer, error))
        return false;
    if (request->has.type && !str_is(request->type, "posix_fd"))
        return fail(error, ERR_UNSUPPORTED, "handle type '%.*s' is not offered; only posix_fd is",
                    STR_ARG(request->type));
    if (buffer->kind != BUFFER_HOST && !buffer->exportable)
        return fail(error, ERR_BAD_ARGUMENT, "the buffer was not allocated as exportable");
    if ((client->reply_fd = slab_export(buffer->slab, error)) < 0)
        return false;
    pack_u64(result, "fds", 1);
    pack_u64(result, "size", buffer->kind == BUFFER_HOST ? buffer->size : buffer->slab->size);
    return true;
}
