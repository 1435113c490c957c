#include "daemon/common/state.h"

#include <sys/mman.h>
#include <sys/stat.h>

static bool state_check(const StateMemory *memory, Error *error) {
    if (memory->magic == STATE_MAGIC && memory->version != STATE_VERSION)
        return fail(error, ERR_UNSUPPORTED, "the session's state is of version %u, not %d",
                    memory->version, STATE_VERSION);
    return (memory->magic == STATE_MAGIC && memory->entry_count <= HANDLES_MAX &&
            memory->output_size <= STATE_OUTPUT_SIZE && memory->result_size <= STATE_RESULT_SIZE &&
            memory->blob_end >= sizeof *memory) ||
           fail(error, ERR_INTERNAL, "the session's state is damaged");
}

StateMemory *state_map(int fd, Error *error) {
    struct stat status;
    if (fstat(fd, &status) < 0 || (size_t)status.st_size < sizeof(StateMemory)) {
        error_set(error, ERR_INTERNAL, "the session's state is cut short");
        return NULL;
    }
    StateMemory *memory = mmap(NULL, sizeof *memory, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (memory == MAP_FAILED) {
        error_set_errno(error, "map the session's state");
        return NULL;
    }
    if (state_check(memory, error))
        return memory;
    state_unmap(memory);
    return NULL;
}

void state_unmap(StateMemory *memory) {
    if (memory)
        munmap(memory, sizeof *memory);
}

bool state_visit_slabs(int fd, void (*visit)(void *context, uint64_t slab), void *context,
                       Error *error) {
    StateMemory *memory = state_map(fd, error);
    if (!memory)
        return false;
    for (uint64_t slot = 0, count = min_u64(memory->entry_count, HANDLES_MAX); slot < count; slot++)
        if (memory->entries[slot].handle && memory->entries[slot].slab)
            visit(context, memory->entries[slot].slab);
    if (memory->publication.handle)
        visit(context, memory->publication.slab);
    state_unmap(memory);
    return true;
}
