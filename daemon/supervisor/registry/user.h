/* A user: what they have charged against their quotas, and their statistics. */
#pragma once

#include "daemon/supervisor/daemon.h"

typedef struct {
    uint64_t errors, nanoseconds, buckets[LATENCY_BUCKETS];
} MethodTotals;

typedef struct {
    MethodTotals methods[METHOD_COUNT];
    uint64_t counters[COUNTER_COUNT];
} Totals;

typedef struct User {
    List link;
    uid_t uid;
    uint64_t used[RESOURCE_COUNT];
    unsigned sockets;
    List slabs; /* by address */

    struct {
        bool scanned;
        void *tree;
        List entries; /* the least recently used first */
        uint64_t count, memory_hits, disk_hits, misses, merged;
    } cache;

    Totals totals; /* of workers that are gone */
    uint64_t device_faults, timeouts, crashes;
} User;

extern List users;

/* NULL when memory runs out. A user, once seen, stays. */
User *user_get(uid_t uid);
/* Owns what spare workers compile and hold for the operator's warm list. It is not in `users`. */
User *user_operator(void);

const char *resource_name(Resource resource);
uint64_t quota_limit(Resource resource);
uint64_t user_room(const User *user, Resource resource);
bool user_charge(User *user, Resource resource, uint64_t amount, Error *error);
void user_refund(User *user, Resource resource, uint64_t amount);

void totals_add(Totals *totals, const Tally *tally);
