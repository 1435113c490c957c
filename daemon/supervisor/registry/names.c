#include "daemon/supervisor/registry/names.h"

#include "daemon/supervisor/registry/records.h"
#include "proto/param.h"

static int name_compare(const void *left, const void *right) {
    const SlabRecord *a = left;
    const SlabRecord *b = right;
    return a->device != b->device ? (a->device > b->device ? 1 : -1) : strcmp(a->name, b->name);
}

SlabRecord *name_find(const User *user, unsigned device, const char *name, Error *error) {
    SlabRecord **node =
        tfind(&(SlabRecord){.device = device, .name = (char *)name}, &user->names, name_compare);
    if (!node)
        error_set(error, ERR_BAD_ARGUMENT, "no buffer is named '%s' on device %u", name, device);
    return node ? *node : NULL;
}

bool name_publish(SlabRecord *slab, const char *name, uint64_t size, unsigned type, Error *error) {
    User *user = slab->user;
    if (name_find(user, slab->device, name, error))
        return fail(error, ERR_BAD_ARGUMENT, "the name '%s' is taken; remove it first", name);
    if (slab->name)
        return fail(error, ERR_BAD_ARGUMENT, "the buffer is already named '%s'", slab->name);
    if (!(slab->name = strdup(name)) || !tsearch(slab, &user->names, name_compare)) {
        free(slab->name);
        slab->name = NULL;
        return fail_memory(error);
    }
    slab->named_size = min_u64(size, slab->size);
    slab->named_type = type < ELEMENT_TYPE_COUNT ? type : 0;
    slab->references++;
    list_append(&user->named, &slab->name_link);
    user->name_counts[slab->device]++;
    record_slab(slab);
    return true;
}

void name_remove(SlabRecord *slab) {
    tdelete(slab, &slab->user->names, name_compare);
    list_remove(&slab->name_link);
    slab->user->name_counts[slab->device]--;
    free(slab->name);
    slab->name = NULL;
    record_slab(slab);
    slab_release(slab);
}

void names_pack(const User *user, int device, Pack *pack) {
    pack_array(pack, "names");
    list_for_each(SlabRecord, slab, &user->named, name_link) {
        if (device >= 0 && slab->device != (unsigned)device)
            continue;
        pack_map(pack, NULL);
        pack_text(pack, "name", slab->name);
        pack_u64(pack, "device", slab->device);
        pack_text(pack, "kind", slab->host ? "host" : "device");
        pack_u64(pack, "size", slab->named_size);
        if (slab->named_type)
            pack_text(pack, "type", element_types[slab->named_type]);
        pack_u64(pack, "clients", slab->sessions);
        pack_end(pack);
    }
    pack_end(pack);
}
