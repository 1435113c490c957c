/*
 * The supervisor's record of a slab: its descriptor, address, charge and name. It lives while a
 * worker maps it, a session holds it or it has a name. Addresses are unique within one user.
 */
#pragma once

#include "daemon/supervisor/registry/store.h"
#include "daemon/supervisor/registry/user.h"

typedef struct {
    uint64_t id;
    User *user;
    unsigned device;
    Span span; /* starts at its address, and takes in the unmapped gap that follows it */
    uint64_t size;
    bool host;
    int fd;
    Kept kept;
    List link;
    unsigned references, sessions;
    char *name;          /* NULL for none */
    uint64_t named_size; /* of the buffer that was published */
    unsigned named_type; /* of its elements, as an index of element_types */
    List name_link;
} SlabRecord;

/*
 * Takes over `*fd` and the caller's charge for `size` bytes, and gives the caller one reference.
 * After a failure both are still the caller's.
 */
SlabRecord *slab_create(User *user, unsigned device, uint64_t size, bool host, int *fd,
                        Error *error);
/*
 * Brings back an earlier supervisor's slab, from its number, user, device, address, size and kind,
 * and charges for it past any quota. The caller gets one reference.
 */
SlabRecord *slab_restore(const SlabRecord *draft, Error *error);
SlabRecord *slab_find(const User *user, unsigned device, uint64_t id, Error *error);
/* Gives up one reference. The last one frees the slab and refunds its charge. */
void slab_release(SlabRecord *slab);

static inline Resource slab_resource(bool host) {
    return host ? RESOURCE_PINNED_MEMORY : RESOURCE_DEVICE_MEMORY;
}
