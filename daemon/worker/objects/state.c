#include "daemon/worker/objects/state.h"

#include <fcntl.h>
#include <inttypes.h>
#include <sys/mman.h>
#include <sys/random.h>

#include "daemon/common/memfile.h"

#define BLOB_ALIGNMENT (4 * KIB)
#define SERIAL_START_BITS 36

bool state_create(State *state, Task *task, Error *error) {
    *state = (State){task, memfile_create("kiln-state", sizeof(StateMemory), error)};
    if (state->fd < 0)
        return false;
    /* A random start makes one client's handles meaningless to another. */
    uint64_t random = 0;
    if (getrandom(&random, sizeof random, 0) != sizeof random)
        return fail_errno(error, "draw random bytes");
    StateMemory *memory =
        mmap(NULL, sizeof *memory, PROT_READ | PROT_WRITE, MAP_SHARED, state->fd, 0);
    if (memory == MAP_FAILED)
        return fail_errno(error, "map the session's state");
    memory->magic = STATE_MAGIC;
    memory->version = STATE_VERSION;
    memory->next_serial = 1 + (random >> (64 - SERIAL_START_BITS));
    memory->blob_end = round_up(sizeof *memory, BLOB_ALIGNMENT);
    state->memory = memory;
    return true;
}

bool state_open(State *state, Task *task, int fd, Error *error) {
    *state = (State){task, fd, state_map(fd, error)};
    return state->memory != NULL;
}

void state_close(State *state) {
    state_unmap(state->memory);
    state->memory = NULL;
    charge_refund(&state->charge);
    fd_close(&state->fd);
}

Blob state_reserve(State *state, uint64_t size) {
    Blob blob = {state->memory->blob_end, size};
    state->memory->blob_end += round_up(size, BLOB_ALIGNMENT);
    return blob;
}

bool state_write(const State *state, uint64_t offset, Str bytes, Error *error) {
    return file_write_at(state->fd, bytes, offset) || fail_errno(error, "record it for recovery");
}

bool state_read(const State *state, uint64_t offset, void *data, size_t size, Error *error) {
    return pread(state->fd, data, size, (off_t)offset) == (ssize_t)size ||
           fail(error, ERR_INTERNAL, "cannot read the session's state");
}

char *state_load(const State *state, Blob blob, Error *error) {
    char *bytes = blob.size <= STATE_BLOB_BYTES_MAX ? malloc(blob.size + 1) : NULL;
    if (bytes ? state_read(state, blob.offset, bytes, blob.size, error) : fail_memory(error))
        return bytes;
    free(bytes);
    return NULL;
}

void state_erase(const State *state, Blob blob) {
    if (blob.size && blob.offset >= sizeof(StateMemory))
        fallocate(state->fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, (off_t)blob.offset,
                  (off_t)round_up(blob.size, BLOB_ALIGNMENT));
}

bool state_adopt_blob(State *state, const Entry *entry, Error *error) {
    uint64_t total = state->blob_bytes + round_up(entry->size, BLOB_ALIGNMENT);
    if (total > STATE_BLOB_BYTES_MAX)
        return fail(error, ERR_LIMIT,
                    "this client's modules and graphs would pass %" PRIu64 " MiB; free some",
                    STATE_BLOB_BYTES_MAX / MIB);
    if (!charge_host(state->task, &state->charge, total, error))
        return false;
    state->blob_bytes = total;
    return true;
}

bool state_put_blob(State *state, Entry *entry, Str head, Str body, Error *error) {
    entry->size = head.size + body.size;
    if (!state_adopt_blob(state, entry, error))
        return false;
    entry->address = state_reserve(state, entry->size).offset;
    if (state_write(state, entry->address, head, error) &&
        state_write(state, entry->address + head.size, body, error))
        return true;
    state_drop_blob(state, entry);
    return false;
}

char *state_get_blob(const State *state, const Entry *entry, Error *error) {
    return state_load(state, (Blob){entry->address, entry->size}, error);
}

void state_drop_blob(State *state, const Entry *entry) {
    state_erase(state, (Blob){entry->address, entry->size});
    state->blob_bytes -= round_up(entry->size, BLOB_ALIGNMENT);
    charge_host(state->task, &state->charge, state->blob_bytes, &(Error){0});
}
