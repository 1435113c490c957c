/*
 * The registry: the users, and through them all that must outlive a worker, which is slabs, their
 * names, sessions and what has been charged for them.
 */
#pragma once

#include "daemon/supervisor/registry/user.h"

struct Registry {
    Core *core;
    List users;
    User operator_user; /* owns what spare workers compile and hold; it is not in `users` */
    List sessions;
    Index session_index;
    uint64_t last_slab, last_session, last_job; /* numbers are never reused */
};

void registry_init(Registry *registry, Core *core);
/* NULL when memory runs out. A user, once seen, stays. */
User *registry_user(Registry *registry, uid_t uid);
