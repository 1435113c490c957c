#include "daemon/supervisor/registry/slab.h"

#include <inttypes.h>

#include "daemon/supervisor/registry/registry.h"

static Arena *slab_arena(const SlabRecord *slab) {
    return slab->host ? &slab->user->host_arena : &slab->user->device_arena;
}

/* A gap follows each slab, so that running off its end faults. */
static uint64_t slab_span_size(const SlabRecord *slab) {
    return round_up(slab->size, SLAB_ALIGNMENT) + SLAB_ALIGNMENT;
}

static bool slab_enter(SlabRecord *slab, Error *error) {
    if (!arena_place(slab_arena(slab), &slab->span, slab_span_size(slab)))
        return fail(error, ERR_OUT_OF_MEMORY, "this user's address range is full");
    if (index_add(&slab->user->slabs, &slab->id))
        return true;
    arena_release(slab_arena(slab), &slab->span);
    return fail_memory(error);
}

SlabRecord *slab_create(User *user, unsigned device, uint64_t size, bool host, int *fd,
                        Error *error) {
    if (!user_charge(user, RESOURCE_SLABS, 1, error))
        return NULL;
    SlabRecord *slab = malloc(sizeof *slab);
    if (slab)
        *slab = (SlabRecord){.id = ++user->registry->last_slab,
                             .user = user,
                             .device = device,
                             .size = size,
                             .host = host,
                             .references = 1};
    if (!(slab ? slab_enter(slab, error) : fail_memory(error))) {
        user_refund(user, RESOURCE_SLABS, 1);
        free(slab);
        return NULL;
    }
    slab->fd = fd_take(fd);
    return slab;
}

SlabRecord *slab_find(const User *user, unsigned device, uint64_t id, Error *error) {
    SlabRecord *slab = index_find(&user->slabs, id, SlabRecord);
    if (slab && slab->device == device)
        return slab;
    error_set(error, ERR_INTERNAL, "the supervisor has no slab %" PRIu64, id);
    return NULL;
}

void slab_release(SlabRecord *slab) {
    if (--slab->references)
        return;
    user_refund(slab->user, slab_resource(slab->host), slab->size);
    user_refund(slab->user, RESOURCE_SLABS, 1);
    index_remove(&slab->user->slabs, &slab->id);
    arena_release(slab_arena(slab), &slab->span);
    close(slab->fd);
    free(slab);
}
