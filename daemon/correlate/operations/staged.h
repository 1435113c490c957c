/* Gathers the small arrays that a request's kernels read, and sends them to the device in one copy.
 */
#pragma once

#include "daemon/correlate/kernels/params.h"
#include "daemon/runtime/scratch.h"

/* Start it as {0}. */
typedef struct {
    char *bytes;
    size_t size;
    u64 **pointers;
    size_t pointer_count;
    Scratch scratch;
} Staged;

/*
 * Gives room for an array, which the caller fills before asking for more. staged_send makes
 * `*pointer`, which must last until then, the array's address on the device.
 */
bool staged_add(Staged *staged, size_t size, u64 *pointer, void **room, Error *error);
/* The same for an array that exists already. */
bool staged_copy(Staged *staged, const void *data, size_t size, u64 *pointer, Error *error);
/* Call it once. */
bool staged_send(Staged *staged, Stream *stream, Error *error);
void staged_free(Staged *staged);
