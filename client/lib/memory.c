/* Buffers, and the library's record of their extents and mappings. */
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <search.h>
#include <sys/mman.h>

#include "client/lib/state.h"

static const char *const kind_names[] = {"device", "host", "pool", "managed"};

typedef struct {
    kiln_buffer handle;
    kiln_extent extent;
    void *mapping; /* of extent.size bytes, or NULL */
} Buffer;

int handle_compare(const void *a, const void *b) {
    kiln_handle left = *(const kiln_handle *)a;
    kiln_handle right = *(const kiln_handle *)b;
    return (left > right) - (left < right);
}

void *handle_find(void *const *tree, kiln_handle handle) {
    void **node = (void **)tfind(&handle, tree, handle_compare);
    return node ? *node : NULL;
}

static void buffer_free(void *record) {
    Buffer *buffer = record;
    if (buffer->mapping)
        munmap(buffer->mapping, buffer->extent.size);
    free(buffer);
}

void buffers_forget(kiln *k, kiln_handle handle) {
    Buffer *buffer = handle_find(&k->buffers, handle);
    if (!buffer)
        return;
    tdelete(buffer, &k->buffers, handle_compare);
    buffer_free(buffer);
}

void buffers_free(kiln *k) {
    tdestroy(k->buffers, buffer_free);
}

/* Records the buffer that `result` announces, or frees it again. */
static kiln_code buffer_add(kiln *k, Value result, uint64_t size, kiln_memory kind,
                            kiln_buffer *handle) {
    Buffer made = {map_u64(result, "buffer"), {map_u64(result, "address"), size, kind}};
    Buffer *buffer = malloc(sizeof *buffer);
    if (buffer)
        *buffer = made;
    if (buffer && tsearch(buffer, &k->buffers, handle_compare)) {
        *handle = made.handle;
        return KILN_OK;
    }
    free(buffer);
    kiln_free(k, made.handle);
    return report_no_memory(k);
}

static kiln_code fail_system(kiln *k, const char *action) {
    Error error;
    error_set_errno(&error, action);
    return report_error(k, &error);
}

static kiln_code buffer_map(kiln *k, Buffer *buffer, int fd) {
    void *mapping = mmap(NULL, buffer->extent.size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (mapping == MAP_FAILED)
        return fail_system(k, "map a host buffer");
    buffer->mapping = mapping;
    return KILN_OK;
}

/* Whole pages, because the daemon pins whole pages. A size that no file can have is left to it. */
static kiln_code memfd_make(kiln *k, uint64_t size, int *fd) {
    if (!size || size > INT64_MAX / 2)
        return KILN_OK;
    *fd = memfd_create("kiln-host", MFD_CLOEXEC | MFD_ALLOW_SEALING);
    if (*fd < 0 || ftruncate(*fd, (off_t)round_up(size, (uint64_t)getpagesize())) < 0 ||
        fcntl(*fd, F_ADD_SEALS, F_SEAL_SHRINK) < 0)
        return fail_system(k, "create a host buffer");
    return KILN_OK;
}

kiln_code kiln_alloc_with(kiln *k, uint64_t size, const kiln_alloc_options *options,
                          kiln_buffer *buffer) {
    if (LACKS(k, buffer))
        return KILN_BAD_ARGUMENT;
    *buffer = 0;
    kiln_alloc_options own;
    kiln_code code = options_copy(k, &own, sizeof own, options);
    if (!code && (unsigned)own.kind >= COUNT_OF(kind_names))
        code = connection_fail(k, KILN_BAD_ARGUMENT, "%d is no kiln_memory", (int)own.kind);
    CLEANUP(fd_close) int fd = -1;
    if (!code && own.kind == KILN_MEMORY_HOST)
        code = memfd_make(k, size, &fd);
    if (code)
        return code;
    Pack *pack = connection_request(k, "alloc");
    pack_u64(pack, "size", size);
    if (own.kind)
        pack_text(pack, "kind", kind_names[own.kind]);
    if (own.exportable)
        pack_bool(pack, "exportable", true);
    pack_nonzero(pack, "fds", fd >= 0);
    Value result = NULL;
    code = connection_call_passing(k, fd, &result);
    if (!code)
        code = buffer_add(k, result, size, own.kind, buffer);
    /* Should this fail, kiln_map tries again and reports it. */
    if (!code && fd >= 0)
        buffer_map(k, handle_find(&k->buffers, *buffer), fd);
    return code;
}

kiln_code kiln_alloc(kiln *k, uint64_t size, kiln_buffer *buffer) {
    return kiln_alloc_with(k, size, NULL, buffer);
}

kiln_code kiln_alloc_host(kiln *k, uint64_t size, kiln_buffer *buffer, void **pointer) {
    if (LACKS(k, (void *)pointer))
        return KILN_BAD_ARGUMENT;
    *pointer = NULL;
    kiln_alloc_options options = {sizeof options, KILN_MEMORY_HOST};
    kiln_code code = kiln_alloc_with(k, size, &options, buffer);
    if (code)
        return code;
    code = kiln_map(k, *buffer, pointer);
    if (code) {
        kiln_free(k, *buffer);
        *buffer = 0;
    }
    return code;
}

kiln_code kiln_map(kiln *k, kiln_buffer buffer, void **pointer) {
    if (LACKS(k, (void *)pointer))
        return KILN_BAD_ARGUMENT;
    *pointer = NULL;
    Buffer *record = handle_find(&k->buffers, buffer);
    if (!record)
        return connection_fail(k, KILN_BAD_HANDLE, "%" PRIu64 " is no buffer of this connection",
                               buffer);
    if (record->extent.kind != KILN_MEMORY_HOST)
        return connection_fail(k, KILN_BAD_ARGUMENT, "only host buffers can be mapped, not %s ones",
                               kind_names[record->extent.kind]);
    kiln_code code = KILN_OK;
    if (!record->mapping) {
        CLEANUP(fd_close) int fd = -1;
        code = kiln_export(k, buffer, &fd, NULL);
        if (!code)
            code = buffer_map(k, record, fd);
    }
    *pointer = record->mapping;
    return code;
}

const kiln_extent *kiln_buffer_info(const kiln *k, kiln_buffer buffer) {
    const Buffer *record = handle_find(&k->buffers, buffer);
    return record ? &record->extent : NULL;
}

kiln_code kiln_free(kiln *k, kiln_handle handle) {
    if (!handle)
        return KILN_OK;
    pack_u64(connection_request(k, "free"), "handle", handle);
    kiln_code code = connection_call(k, NULL);
    if (!code) {
        buffers_forget(k, handle);
        modules_forget(k, handle);
    }
    return code;
}

static void pack_range(Pack *pack, kiln_buffer buffer, uint64_t offset, uint64_t size) {
    pack_u64(pack, "buffer", buffer);
    pack_nonzero(pack, "offset", offset);
    pack_u64(pack, "size", size);
}

kiln_code kiln_fill(kiln *k, kiln_buffer buffer, uint64_t offset, uint64_t size,
                    const void *pattern, size_t pattern_size, kiln_stream stream) {
    Pack *pack = connection_notice(k, "fill");
    pack_range(pack, buffer, offset, size);
    if (pattern)
        pack_bin(pack, "pattern", pattern, pattern_size);
    pack_nonzero(pack, "stream", stream);
    return connection_post(k);
}

kiln_code kiln_copy(kiln *k, kiln_buffer to, uint64_t to_offset, kiln_buffer from,
                    uint64_t from_offset, uint64_t size, kiln_stream stream) {
    Pack *pack = connection_notice(k, "copy");
    pack_place(pack, "to", (kiln_place){to, to_offset});
    pack_place(pack, "from", (kiln_place){from, from_offset});
    pack_u64(pack, "size", size);
    pack_nonzero(pack, "stream", stream);
    return connection_post(k);
}

/* Sends the `export` request that has been begun, and takes the descriptor that answers it. */
static kiln_code export_finish(kiln *k, int *fd, uint64_t *size, Value *result) {
    if (LACKS(k, fd))
        return KILN_BAD_ARGUMENT;
    kiln_code code = connection_call(k, result);
    *fd = code ? -1 : fd_take(&k->received_fd);
    if (size)
        *size = map_u64(*result, "size");
    if (!code && *fd < 0)
        return connection_fail(k, KILN_LIMIT, "this process has no room for another descriptor");
    return code;
}

kiln_code kiln_export(kiln *k, kiln_buffer buffer, int *fd, uint64_t *size) {
    pack_u64(connection_request(k, "export"), "buffer", buffer);
    Value result = NULL;
    return export_finish(k, fd, size, &result);
}

kiln_code kiln_export_slab(kiln *k, kiln_buffer buffer, int *fd, uint64_t *size, uint64_t *offset,
                           uint64_t *slab) {
    if (LACKS(k, offset) || LACKS(k, slab))
        return KILN_BAD_ARGUMENT;
    Pack *pack = connection_request(k, "export");
    pack_u64(pack, "buffer", buffer);
    pack_bool(pack, "slab", true);
    Value result = NULL;
    kiln_code code = export_finish(k, fd, size, &result);
    *offset = map_u64(result, "offset");
    *slab = map_u64(result, "slab");
    return code;
}

static Pack *managed_request(kiln *k, const char *method, kiln_place place, uint64_t size,
                             kiln_location location) {
    Pack *pack = connection_request(k, method);
    pack_range(pack, place.buffer, place.offset, size);
    pack_text(pack, "location", location == KILN_ON_HOST ? "host" : "device");
    return pack;
}

kiln_code kiln_advise(kiln *k, kiln_buffer buffer, uint64_t offset, uint64_t size,
                      const char *advice, kiln_location location) {
    if (LACKS(k, advice))
        return KILN_BAD_ARGUMENT;
    Pack *pack = managed_request(k, "advise", (kiln_place){buffer, offset}, size, location);
    pack_text(pack, "advice", advice);
    return connection_call(k, NULL);
}

kiln_code kiln_prefetch(kiln *k, kiln_buffer buffer, uint64_t offset, uint64_t size,
                        kiln_location location, kiln_stream stream) {
    Pack *pack = managed_request(k, "prefetch", (kiln_place){buffer, offset}, size, location);
    pack_nonzero(pack, "stream", stream);
    return connection_call(k, NULL);
}

static Pack *name_request(kiln *k, const char *method, const char *name) {
    Pack *pack = connection_request(k, method);
    pack_text(pack, "name", name);
    return pack;
}

kiln_code kiln_publish(kiln *k, kiln_buffer buffer, const char *name) {
    if (LACKS(k, name))
        return KILN_BAD_ARGUMENT;
    pack_u64(name_request(k, "publish", name), "buffer", buffer);
    Value result = NULL;
    kiln_code code = connection_call(k, &result);
    Buffer *record = handle_find(&k->buffers, buffer);
    if (!code && record)
        record->extent.address = map_u64(result, "address");
    return code;
}

kiln_code kiln_open(kiln *k, const char *name, kiln_buffer *buffer) {
    if (LACKS(k, name) || LACKS(k, buffer))
        return KILN_BAD_ARGUMENT;
    *buffer = 0;
    name_request(k, "open", name);
    Value result = NULL;
    kiln_code code = connection_call(k, &result);
    if (code)
        return code;
    bool host = str_is(map_str(result, "kind"), kind_names[KILN_MEMORY_HOST]);
    return buffer_add(k, result, map_u64(result, "size"),
                      host ? KILN_MEMORY_HOST : KILN_MEMORY_DEVICE, buffer);
}

kiln_code kiln_remove(kiln *k, const char *name) {
    if (LACKS(k, name))
        return KILN_BAD_ARGUMENT;
    name_request(k, "remove", name);
    return connection_call(k, NULL);
}
