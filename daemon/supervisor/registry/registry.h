/*
 * The registry: the users, and through them all that must outlive a worker, which is slabs, their
 * names, sessions and what has been charged for them. So that these also outlive the supervisor,
 * their descriptors are kept in the store, and their records can be written to a journal.
 */
#pragma once

#include "daemon/supervisor/registry/journal.h"
#include "daemon/supervisor/registry/user.h"

struct Registry {
    Core *core;
    Store *store;
    Journal *journal; /* one of the next two, so that a new one is whole before the old one goes */
    Journal journals[2];
    uint64_t generation;    /* of the journal */
    uint64_t snapshot_size; /* how large it was when it was new */
    List users;
    User operator_user; /* owns what spare workers compile and hold; it is not in `users` */
    List sessions;
    Index session_index;
    uint64_t last_slab, last_session, last_job; /* numbers are never reused */
};

void registry_init(Registry *registry, Core *core, Store *store);
/* NULL when memory runs out. A user, once seen, stays. */
User *registry_user(Registry *registry, uid_t uid);
