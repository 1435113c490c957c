#include "daemon/runtime/scratch.h"

#include "daemon/runtime/slab.h"

bool scratch_acquire(Scratch *scratch, uint64_t size, Stream *stream, Error *error) {
    *scratch = (Scratch){0};
    Slab *slab = NULL;
    if (!slab_acquire(0, max_u64(size, 1), stream, &slab, error))
        return false;
    *scratch = (Scratch){slab->address, slab, stream};
    return true;
}

void scratch_release(Scratch *scratch) {
    if (scratch->slab)
        slab_release(stream_task(scratch->stream), scratch->slab, scratch->stream);
    *scratch = (Scratch){0};
}
