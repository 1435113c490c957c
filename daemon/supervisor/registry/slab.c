#include "daemon/supervisor/registry/slab.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>

#include "daemon/supervisor/registry/records.h"
#include "daemon/supervisor/registry/registry.h"

static Arena *slab_arena(const SlabRecord *slab) {
    return slab->host ? &slab->user->host_arena : &slab->user->device_arena;
}

/* A gap follows each slab, so that running off its end faults. */
static uint64_t slab_span_size(const SlabRecord *slab) {
    return round_up(slab->size, SLAB_ALIGNMENT) + SLAB_ALIGNMENT;
}

/* An `address` of 0 is any. */
static bool slab_enter(SlabRecord *slab, uint64_t address, Error *error) {
    if (address ? !arena_claim(slab_arena(slab), &slab->span, address, slab_span_size(slab))
                : !arena_place(slab_arena(slab), &slab->span, slab_span_size(slab)))
        return fail(error, ERR_OUT_OF_MEMORY, "this user's address range has no room for it");
    if (index_add(&slab->user->slabs, &slab->id)) {
        list_append(&slab->user->slab_list, &slab->link);
        return true;
    }
    arena_release(slab_arena(slab), &slab->span);
    return fail_memory(error);
}

/* A client may pass one memfd for two buffers, and systemd would store it under one name only. */
static void descriptor_make_distinct(int *fd) {
    char path[32];
    snprintf(path, sizeof path, "/proc/self/fd/%d", *fd);
    int distinct = open(path, (fcntl(*fd, F_GETFL) & O_ACCMODE) | O_CLOEXEC | O_NONBLOCK);
    if (distinct < 0)
        return;
    close(*fd);
    *fd = distinct;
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
    if (!(slab ? slab_enter(slab, 0, error) : fail_memory(error))) {
        user_refund(user, RESOURCE_SLABS, 1);
        free(slab);
        return NULL;
    }
    slab->fd = fd_take(fd);
    if (host && user->registry->store->capacity)
        descriptor_make_distinct(&slab->fd);
    if (!user_is_operator(user))
        store_keep(user->registry->store, &slab->kept, KEPT_SLAB, slab->id, slab->fd);
    record_slab(slab);
    return slab;
}

SlabRecord *slab_restore(const SlabRecord *draft, Error *error) {
    User *user = draft->user;
    SlabRecord *slab = malloc(sizeof *slab);
    if (slab)
        *slab = *draft;
    if (!(slab ? slab_enter(slab, draft->span.start, error) : fail_memory(error))) {
        free(slab);
        return NULL;
    }
    slab->references = 1;
    user_charge_forced(user, RESOURCE_SLABS, 1);
    user_charge_forced(user, slab_resource(slab->host), slab->size);
    if ((slab->fd = store_take(user->registry->store, &slab->kept, KEPT_SLAB, slab->id)) >= 0)
        return slab;
    error_set(error, ERR_INTERNAL, "its descriptor was not handed on");
    slab_release(slab);
    return NULL;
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
    list_remove(&slab->link);
    record_gone(slab->user->registry, "slab", slab->id);
    store_drop(slab->user->registry->store, &slab->kept);
    fd_close(&slab->fd);
    free(slab);
}
