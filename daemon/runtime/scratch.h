/* Device memory for the length of one request, charged to the user and kept warm afterwards. */
#pragma once

#include "daemon/runtime/stream.h"

typedef struct {
    CUdeviceptr address; /* aligned to 2 MiB; the contents are arbitrary */
    struct Slab *slab;
    Stream *stream;
} Scratch;

/* The memory may be used in `stream` at once. A size seen before costs no system call. */
bool scratch_acquire(Scratch *scratch, uint64_t size, Stream *stream, Error *error);
/* Call once the work is queued; it need not have finished. Accepts {0}. */
void scratch_release(Scratch *scratch);
