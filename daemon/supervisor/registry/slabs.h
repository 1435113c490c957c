/*
 * The supervisor's side of a slab: its descriptor, address, charge and names. It lives while a
 * worker maps it, a session holds it or it has a name. Addresses are unique within one user.
 */
#pragma once

#include "daemon/supervisor/registry/user.h"

typedef struct {
    List link;
    User *user;
    unsigned device;
    uint64_t id, address, size;
    bool host;
    int fd;
    unsigned references, sessions;
    char *name;          /* NULL for none */
    uint64_t named_size; /* of the buffer that was published */
} Slab;

/* The slabs that one session or worker holds. */
typedef struct {
    List list;
    bool of_session;
    bool recounting; /* a resume is under way, and nothing may be let go yet */
} Holds;

/* Takes over `*fd` and the caller's charge for `size` bytes; `holds` gets the first reference. */
bool slab_create(User *user, unsigned device, const Packet *request, int *fd, Holds *holds,
                 Slab **slab, Error *error);
bool slab_find(const User *user, unsigned device, uint64_t id, Slab **slab, Error *error);

void holds_init(Holds *holds, bool of_session);
/* A session's holds on a slab are counted; a worker has one or none. */
bool holds_add(Holds *holds, Slab *slab, Error *error);
void holds_remove(Holds *holds, uint64_t id);
void holds_clear(Holds *holds);
/* Between these a resuming client says again what it holds; the rest is then let go. */
void holds_begin_recount(Holds *holds);
void holds_end_recount(Holds *holds);

bool name_publish(Slab *slab, const char *name, uint64_t size, Error *error);
bool name_find(const User *user, unsigned device, const char *name, Slab **slab, Error *error);
void name_remove(Slab *slab);
bool names_on_device(const User *user, unsigned device);
/* Adds `names`, for one device or, with -1, for all. */
void names_pack(const User *user, int device, Pack *pack);
