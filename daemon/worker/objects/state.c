#include "daemon/worker/objects/state.h"

#include <fcntl.h>
#include <inttypes.h>
#include <sys/mman.h>
#include <sys/random.h>
#include <sys/stat.h>

#include "daemon/common/memfile.h"

#define STATE_MAGIC (UINT64_C(0x6b696c6e00000000) + sizeof(StateMemory))
#define BLOB_ALIGNMENT (4 * KIB)
#define SERIAL_START_BITS 36

static bool state_map(State *state, Error *error) {
    void *memory =
        mmap(NULL, sizeof(StateMemory), PROT_READ | PROT_WRITE, MAP_SHARED, state->fd, 0);
    if (memory == MAP_FAILED)
        return fail_errno(error, "map the client's state");
    state->memory = memory;
    return true;
}

bool state_create(State *state, Error *error) {
    *state = (State){.fd = memfile_create("kiln-state", sizeof(StateMemory), error)};
    if (state->fd < 0 || !state_map(state, error))
        return false;
    /* A random start makes one client's handles meaningless to another. */
    uint64_t random = 0;
    if (getrandom(&random, sizeof random, 0) != sizeof random)
        return fail_errno(error, "draw random bytes");
    state->memory->next_serial = 1 + (random >> (64 - SERIAL_START_BITS));
    state->memory->blob_end = round_up(sizeof(StateMemory), BLOB_ALIGNMENT);
    state->memory->magic = STATE_MAGIC;
    return true;
}

bool state_open(State *state, int fd, Error *error) {
    *state = (State){.fd = fd};
    struct stat status;
    bool whole = fstat(fd, &status) == 0 && (size_t)status.st_size >= sizeof(StateMemory);
    if (whole && !state_map(state, error))
        return false;
    const StateMemory *memory = state->memory;
    if (!whole || memory->magic != STATE_MAGIC || memory->entry_count > HANDLES_MAX ||
        memory->output_size > STATE_OUTPUT_SIZE || memory->blob_end < sizeof(StateMemory))
        return fail(error, ERR_INTERNAL, "the session's state is damaged");
    return true;
}

void state_close(State *state) {
    if (state->memory)
        munmap(state->memory, sizeof *state->memory);
    state->memory = NULL;
    fd_close(&state->fd);
}

bool state_put_blob(State *state, Entry *entry, Str head, Str body, Error *error) {
    entry->address = state->memory->blob_end;
    entry->size = head.size + body.size;
    if (state->blob_bytes + entry->size > STATE_BLOB_BYTES_MAX)
        return fail(error, ERR_LIMIT,
                    "this client's modules and graphs would pass %" PRIu64 " MiB; free some",
                    STATE_BLOB_BYTES_MAX / MIB);
    if (!file_write_at(state->fd, head, entry->address) ||
        !file_write_at(state->fd, body, entry->address + head.size))
        return fail_errno(error, "record it for recovery");
    state->memory->blob_end += round_up(entry->size, BLOB_ALIGNMENT);
    state->blob_bytes += entry->size;
    return true;
}

char *state_get_blob(const State *state, const Entry *entry, Error *error) {
    char *blob = entry->size <= STATE_BLOB_BYTES_MAX ? malloc(entry->size + 1) : NULL;
    if (blob && pread(state->fd, blob, entry->size, (off_t)entry->address) == (ssize_t)entry->size)
        return blob;
    error_set(error, blob ? ERR_INTERNAL : ERR_OUT_OF_MEMORY, "cannot read the client's state");
    free(blob);
    return NULL;
}

void state_drop_blob(State *state, const Entry *entry) {
    fallocate(state->fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, (off_t)entry->address,
              (off_t)round_up(entry->size, BLOB_ALIGNMENT));
    state->blob_bytes -= entry->size;
}
