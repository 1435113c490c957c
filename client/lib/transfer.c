/*
 * Reads and writes of any size. Small ones travel inside their message. Large ones pass through
 * the two slots of a hidden host buffer, so that the device copies one chunk while this process
 * copies the next. If the daemon refuses that buffer they travel inline, chunk by chunk.
 */
#include <inttypes.h>

#include "client/lib/bulk.h"
#include "client/lib/state.h"

enum {
    INLINE_SIZE_MAX = 1 << 20,
    /* Pinning costs more than copying, so slots grow with the transfers that use them. */
    SLOT_SIZE_MIN = 512 << 10,
    SLOT_SIZE_MAX = 1 << 20,
    CHUNKS_WANTED = 8,
};

typedef struct {
    kiln_place place;
    char *data;
    size_t size;
    kiln_stream stream;
    uint32_t timeout_ms;
    bool write;
} Transfer;

/* The part of at most `most` bytes that begins at `at`. */
static Transfer transfer_part(const Transfer *whole, size_t at, size_t most) {
    Transfer part = *whole;
    part.place.offset += at;
    part.data += at;
    part.size = min_u64(most, whole->size - at);
    return part;
}

kiln_code connection_download(kiln *k, void *data, size_t size) {
    Value result = NULL;
    kiln_code code = connection_call(k, &result);
    Str bytes = map_str(result, "data");
    if (!code && bytes.size != size)
        return connection_fail(k, KILN_PROTOCOL, "%zu bytes came instead of %zu", bytes.size, size);
    if (!code && size)
        memcpy(data, bytes.data, size);
    return code;
}

static kiln_code transfer_inline(kiln *k, const Transfer *transfer) {
    Pack *pack = connection_request(k, transfer->write ? "write" : "read");
    pack_u64(pack, "buffer", transfer->place.buffer);
    pack_nonzero(pack, "offset", transfer->place.offset);
    pack_nonzero(pack, "stream", transfer->stream);
    pack_nonzero(pack, "timeout_ms", transfer->timeout_ms);
    if (transfer->write) {
        pack_bin(pack, "data", transfer->data, transfer->size);
        return connection_call(k, NULL);
    }
    pack_u64(pack, "size", transfer->size);
    return connection_download(k, transfer->data, transfer->size);
}

static kiln_code transfer_in_chunks(kiln *k, const Transfer *transfer) {
    kiln_code code = KILN_OK;
    for (size_t at = 0; at < transfer->size && !code; at += INLINE_SIZE_MAX) {
        Transfer part = transfer_part(transfer, at, INLINE_SIZE_MAX);
        code = transfer_inline(k, &part);
    }
    return code;
}

/* A transfer that would fail half-way must not start. */
static kiln_code range_check(kiln *k, const Transfer *transfer) {
    uint64_t offset = transfer->place.offset;
    const kiln_extent *extent = kiln_buffer_info(k, transfer->place.buffer);
    uint64_t room = extent ? extent->size : UINT64_MAX;
    if (offset > room || transfer->size > room - offset)
        return connection_fail(k, KILN_BAD_ARGUMENT,
                               "%zu bytes at offset %" PRIu64 " do not fit a buffer of %" PRIu64
                               " bytes",
                               transfer->size, offset, room);
    if (extent)
        return KILN_OK;
    /* Only the daemon knows a buffer made by kiln_call, so ask it for the last byte. */
    char byte;
    Transfer probe = transfer_part(transfer, transfer->size - 1, 1);
    probe.data = &byte;
    probe.write = false;
    return transfer_inline(k, &probe);
}

static kiln_code staging_wait(kiln *k, uint32_t timeout_ms) {
    kiln_code code = k->staging.busy ? kiln_sync_event(k, k->staging.event, timeout_ms) : KILN_OK;
    k->staging.busy = code != KILN_OK;
    return code;
}

static kiln_code staging_mark(kiln *k, kiln_stream stream) {
    k->staging.busy = true;
    return kiln_record(k, k->staging.event, stream);
}

/* A shortage is no failure: it leaves the smaller slots, or none. */
static kiln_code staging_grow(kiln *k, size_t transfer_size) {
    Staging *staging = &k->staging;
    size_t slot_size = SLOT_SIZE_MIN;
    while (slot_size < SLOT_SIZE_MAX && slot_size * CHUNKS_WANTED < transfer_size)
        slot_size *= 2;
    if (slot_size <= staging->slot_size)
        return KILN_OK;
    kiln_buffer buffer = 0;
    void *memory = NULL;
    kiln_code code = staging->event ? KILN_OK : kiln_create_event(k, &staging->event);
    if (!code)
        code = kiln_alloc_host(k, 2 * slot_size, &buffer, &memory);
    if (code_is_shortage(code))
        return KILN_OK;
    if (code)
        return code;
    kiln_buffer old = staging->buffer;
    *staging = (Staging){buffer, memory, slot_size, staging->event};
    return kiln_free(k, old);
}

static Transfer chunk_part(const kiln *k, const Transfer *transfer, size_t chunk) {
    return transfer_part(transfer, chunk * k->staging.slot_size, k->staging.slot_size);
}

static size_t slot_offset(const kiln *k, size_t chunk) {
    return chunk % 2 * k->staging.slot_size;
}

/* Queues the device's half of a chunk. */
static kiln_code chunk_queue(kiln *k, const Transfer *transfer, size_t chunk) {
    Transfer part = chunk_part(k, transfer, chunk);
    kiln_place slot = {k->staging.buffer, slot_offset(k, chunk)};
    kiln_place to = part.write ? part.place : slot;
    kiln_place from = part.write ? slot : part.place;
    kiln_code code =
        kiln_copy(k, to.buffer, to.offset, from.buffer, from.offset, part.size, part.stream);
    return code ? code : staging_mark(k, part.stream);
}

static kiln_code write_staged(kiln *k, const Transfer *transfer, size_t chunks) {
    /* With the stream's earlier work out of the way, a timeout comes before any byte changes. */
    kiln_code code = staging_mark(k, transfer->stream);
    for (size_t chunk = 0; chunk < chunks && !code; chunk++) {
        Transfer part = chunk_part(k, transfer, chunk);
        bulk_copy(k->staging.memory + slot_offset(k, chunk), part.data, part.size);
        code = staging_wait(k, transfer->timeout_ms);
        if (!code)
            code = chunk_queue(k, transfer, chunk);
    }
    return code ? code : staging_wait(k, transfer->timeout_ms);
}

static kiln_code read_staged(kiln *k, const Transfer *transfer, size_t chunks) {
    kiln_code code = chunk_queue(k, transfer, 0);
    for (size_t chunk = 0; chunk < chunks && !code; chunk++) {
        code = staging_wait(k, transfer->timeout_ms);
        if (!code && chunk + 1 < chunks)
            code = chunk_queue(k, transfer, chunk + 1);
        Transfer part = chunk_part(k, transfer, chunk);
        if (!code)
            bulk_copy(part.data, k->staging.memory + slot_offset(k, chunk), part.size);
    }
    return code;
}

static kiln_code transfer_run(kiln *k, const Transfer *transfer) {
    if (transfer->size && connection_lacks(k, transfer->data, "data"))
        return KILN_BAD_ARGUMENT;
    if (transfer->size < INLINE_SIZE_MAX)
        return transfer_inline(k, transfer);
    if (k->recording)
        return transfer_in_chunks(k, transfer); /* which is refused by name */
    /* Either call also collects an earlier refusal, which staging_grow would take for its own. */
    kiln_code code = transfer->write ? kiln_ping(k)
                                     : kiln_sync_stream(k, transfer->stream, transfer->timeout_ms);
    if (!code)
        code = range_check(k, transfer);
    if (!code)
        code = staging_wait(k, transfer->timeout_ms);
    if (!code)
        code = staging_grow(k, transfer->size);
    if (code || !k->staging.buffer)
        return code ? code : transfer_in_chunks(k, transfer);
    size_t chunks = (transfer->size - 1) / k->staging.slot_size + 1;
    return transfer->write ? write_staged(k, transfer, chunks) : read_staged(k, transfer, chunks);
}

kiln_code kiln_write_on(kiln *k, kiln_buffer buffer, uint64_t offset, const void *data, size_t size,
                        kiln_stream stream, uint32_t timeout_ms) {
    Transfer transfer = {{buffer, offset}, (char *)data, size, stream, timeout_ms, true};
    return transfer_run(k, &transfer);
}

kiln_code kiln_read_on(kiln *k, kiln_buffer buffer, uint64_t offset, void *data, size_t size,
                       kiln_stream stream, uint32_t timeout_ms) {
    Transfer transfer = {{buffer, offset}, data, size, stream, timeout_ms, false};
    return transfer_run(k, &transfer);
}

kiln_code kiln_write(kiln *k, kiln_buffer buffer, uint64_t offset, const void *data, size_t size) {
    return kiln_write_on(k, buffer, offset, data, size, 0, 0);
}

kiln_code kiln_read(kiln *k, kiln_buffer buffer, uint64_t offset, void *data, size_t size) {
    return kiln_read_on(k, buffer, offset, data, size, 0, 0);
}
