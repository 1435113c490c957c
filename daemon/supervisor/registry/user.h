/* A user: what they have charged against their quotas, and their statistics. */
#pragma once

#include "daemon/supervisor/core.h"
#include "daemon/supervisor/registry/arena.h"
#include "daemon/supervisor/registry/index.h"

/* The owner of the operator's warm list, who has no quota. No real user has this uid. */
#define OPERATOR_UID ((uid_t)-1)

typedef struct Registry Registry;

typedef struct {
    uint64_t errors, nanoseconds, buckets[LATENCY_BUCKETS];
} MethodTotals;

typedef struct {
    MethodTotals methods[METHOD_COUNT];
    uint64_t counters[COUNTER_COUNT];
} Totals;

typedef struct User {
    List link;
    Registry *registry;
    const Core *core;
    uid_t uid;
    uint64_t used[RESOURCE_COUNT];
    unsigned sockets;

    Arena device_arena, host_arena;
    Index slabs;
    List slab_list;
    List named;           /* the slabs that have a name, oldest name first */
    void *names, *tokens; /* search trees of slabs and of sessions */
    unsigned name_counts[DEVICES_MAX];

    struct {
        bool scanned;
        void *tree;
        List entries; /* the least recently used first */
        uint64_t count, memory_hits, disk_hits, misses, merged;
    } cache;

    Totals totals;                                      /* of workers that are gone */
    uint64_t device_faults, timeouts, cancels, crashes; /* workers ended, by cause */
    uint64_t device_ms; /* the time for which their workers have had work on a device */

    /* The client that most likely caused their last fault; see clients/blame.h. */
    struct {
        char name[64];
        pid_t pid;
        uint64_t until; /* 0: there is none */
    } offender;
} User;

void user_init(User *user, Registry *registry, const Core *core, uid_t uid);

static inline bool user_is_operator(const User *user) {
    return user->uid == OPERATOR_UID;
}

/* A user sees and cancels what is their own, and root everybody's. */
static inline bool user_may_see(const User *asker, const User *user) {
    return !user_is_operator(user) && (asker == user || asker->uid == 0);
}

const char *resource_name(Resource resource);
uint64_t quota_limit(const Core *core, Resource resource);
uint64_t user_room(const User *user, Resource resource);
bool user_charge(User *user, Resource resource, uint64_t amount, Error *error);
/* Charges even past the quota. */
void user_charge_forced(User *user, Resource resource, uint64_t amount);
void user_refund(User *user, Resource resource, uint64_t amount);

void totals_add(Totals *totals, const Tally *tally);
