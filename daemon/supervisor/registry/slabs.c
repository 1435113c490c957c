#include "daemon/supervisor/registry/slabs.h"

#include <inttypes.h>

typedef struct {
    List link;
    Slab *slab;
    uint64_t count;
} Hold;

static void slab_unreference(Slab *slab) {
    if (--slab->references)
        return;
    user_refund(slab->user, slab->host ? RESOURCE_PINNED_MEMORY : RESOURCE_DEVICE_MEMORY,
                slab->size);
    user_refund(slab->user, RESOURCE_SLABS, 1);
    list_remove(&slab->link);
    close(slab->fd);
    free(slab);
}

/* Finds the lowest free address. A gap follows each slab, so that running off its end faults. */
static List *slab_place(Slab *slab) {
    uint64_t base = slab->host ? HOST_ARENA_BASE : ARENA_BASE;
    uint64_t span = round_up(slab->size, SLAB_ALIGNMENT) + SLAB_ALIGNMENT;
    List *before = &slab->user->slabs;
    /* A spare may get its user while it warms, so the operator's slabs keep out of the way. */
    slab->address = base + (slab->user == user_operator() ? ARENA_SIZE / 2 : SLAB_ALIGNMENT);
    list_for_each(Slab, other, &slab->user->slabs, link) {
        if (other->address >= slab->address + span) {
            before = &other->link;
            break;
        }
        if (other->address >= base)
            slab->address = other->address + round_up(other->size, SLAB_ALIGNMENT) + SLAB_ALIGNMENT;
    }
    return slab->address + span <= base + ARENA_SIZE ? before : NULL;
}

bool slab_create(User *user, unsigned device, const Packet *request, int *fd, Holds *holds,
                 Slab **slab, Error *error) {
    static uint64_t last_id;
    Slab draft = {.user = user,
                  .device = device,
                  .id = ++last_id,
                  .size = request->size,
                  .host = request->flag};
    List *before = slab_place(&draft);
    if (!before)
        return fail(error, ERR_OUT_OF_MEMORY, "this user's address range is full");
    if (!user_charge(user, RESOURCE_SLABS, 1, error))
        return false;
    Slab *made = malloc(sizeof *made);
    if (made)
        *made = draft;
    if (!made || !holds_add(holds, made, error)) {
        user_refund(user, RESOURCE_SLABS, 1);
        free(made);
        return fail_memory(error);
    }
    made->fd = fd_take(fd);
    list_append(before, &made->link);
    *slab = made;
    return true;
}

bool slab_find(const User *user, unsigned device, uint64_t id, Slab **slab, Error *error) {
    list_for_each(Slab, candidate, &user->slabs, link) {
        if (candidate->id == id && candidate->device == device) {
            *slab = candidate;
            return true;
        }
    }
    return fail(error, ERR_INTERNAL, "the supervisor has no slab %" PRIu64, id);
}

void holds_init(Holds *holds, bool of_session) {
    *holds = (Holds){.of_session = of_session};
    list_init(&holds->list);
}

static Hold *holds_find(const Holds *holds, uint64_t id) {
    list_for_each(Hold, hold, &holds->list, link)
        if (hold->slab->id == id)
            return hold;
    return NULL;
}

static void hold_free(const Holds *holds, Hold *hold) {
    hold->slab->sessions -= holds->of_session;
    slab_unreference(hold->slab);
    list_remove(&hold->link);
    free(hold);
}

bool holds_add(Holds *holds, Slab *slab, Error *error) {
    Hold *hold = holds_find(holds, slab->id);
    if (!hold) {
        if (!(hold = calloc(1, sizeof *hold)))
            return fail_memory(error);
        hold->slab = slab;
        slab->references++;
        slab->sessions += holds->of_session;
        list_prepend(&holds->list, &hold->link);
    }
    hold->count = holds->of_session ? hold->count + 1 : 1;
    return true;
}

void holds_remove(Holds *holds, uint64_t id) {
    Hold *hold = holds_find(holds, id);
    if (hold && hold->count && --hold->count == 0 && !holds->recounting)
        hold_free(holds, hold);
}

void holds_clear(Holds *holds) {
    list_for_each(Hold, hold, &holds->list, link)
        hold_free(holds, hold);
}

void holds_begin_recount(Holds *holds) {
    holds->recounting = true;
    list_for_each(Hold, hold, &holds->list, link)
        hold->count = 0;
}

void holds_end_recount(Holds *holds) {
    holds->recounting = false;
    list_for_each(Hold, hold, &holds->list, link)
        if (!hold->count)
            hold_free(holds, hold);
}

bool name_find(const User *user, unsigned device, const char *name, Slab **slab, Error *error) {
    list_for_each(Slab, candidate, &user->slabs, link) {
        if (candidate->name && candidate->device == device && strcmp(candidate->name, name) == 0) {
            *slab = candidate;
            return true;
        }
    }
    return fail(error, ERR_BAD_ARGUMENT, "no buffer is named '%s' on device %u", name, device);
}

bool name_publish(Slab *slab, const char *name, uint64_t size, Error *error) {
    Slab *other = NULL;
    if (name_find(slab->user, slab->device, name, &other, error))
        return fail(error, ERR_BAD_ARGUMENT, "the name '%s' is taken; remove it first", name);
    if (slab->name)
        return fail(error, ERR_BAD_ARGUMENT, "the buffer is already named '%s'", slab->name);
    if (!(slab->name = strdup(name)))
        return fail_memory(error);
    slab->named_size = min_u64(size, slab->size);
    slab->references++;
    return true;
}

void name_remove(Slab *slab) {
    free(slab->name);
    slab->name = NULL;
    slab_unreference(slab);
}

bool names_on_device(const User *user, unsigned device) {
    list_for_each(Slab, slab, &user->slabs, link)
        if (slab->name && slab->device == device)
            return true;
    return false;
}

void names_pack(const User *user, int device, Pack *pack) {
    pack_array(pack, "names");
    list_for_each(Slab, slab, &user->slabs, link) {
        if (!slab->name || (device >= 0 && slab->device != (unsigned)device))
            continue;
        pack_map(pack, NULL);
        pack_text(pack, "name", slab->name);
        pack_u64(pack, "device", slab->device);
        pack_text(pack, "kind", slab->host ? "host" : "device");
        pack_u64(pack, "size", slab->named_size);
        pack_u64(pack, "clients", slab->sessions);
        pack_end(pack);
    }
    pack_end(pack);
}
