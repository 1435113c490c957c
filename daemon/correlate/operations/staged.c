#include "daemon/correlate/operations/staged.h"

enum {
    STAGED_ALIGNMENT = 16,
    PLACEHOLDER = 1, /* stands for the device's address, so that no array's pointer is null */
};

bool staged_add(Staged *staged, size_t size, u64 *pointer, void **room, Error *error) {
    size_t end = staged->size + round_up(max_u64(size, 1), STAGED_ALIGNMENT);
    u64 **pointers = reallocarray(staged->pointers, staged->pointer_count + 1, sizeof *pointers);
    if (!pointers)
        return fail_memory(error);
    staged->pointers = pointers;
    char *bytes = realloc(staged->bytes, end);
    if (!bytes)
        return fail_memory(error);
    staged->bytes = bytes;
    memset(bytes + end - STAGED_ALIGNMENT, 0, STAGED_ALIGNMENT);
    pointers[staged->pointer_count++] = pointer;
    *pointer = PLACEHOLDER + staged->size;
    *room = bytes + staged->size;
    staged->size = end;
    return true;
}

bool staged_copy(Staged *staged, const void *data, size_t size, u64 *pointer, Error *error) {
    void *room = NULL;
    if (!staged_add(staged, size, pointer, &room, error))
        return false;
    if (size)
        memcpy(room, data, size);
    return true;
}

bool staged_send(Staged *staged, Stream *stream, Error *error) {
    if (!staged->size)
        return true;
    if (!scratch_acquire(&staged->scratch, staged->size, stream, error))
        return false;
    for (size_t i = 0; i < staged->pointer_count; i++)
        *staged->pointers[i] += staged->scratch.address - PLACEHOLDER;
    return stream_upload(stream, staged->scratch.address, staged->bytes, staged->size, error);
}

void staged_free(Staged *staged) {
    free(staged->bytes);
    free(staged->pointers);
    scratch_release(&staged->scratch);
}
