#include "daemon/supervisor/registry/user.h"

#include <inttypes.h>

void user_init(User *user, Registry *registry, const Core *core, uid_t uid) {
    *user = (User){.registry = registry, .core = core, .uid = uid};
    /* A spare may get its user while it warms, so the operator's slabs keep out of the way. */
    uint64_t offset = user_is_operator(user) ? ARENA_SIZE / 2 : SLAB_ALIGNMENT;
    arena_init(&user->device_arena, ARENA_BASE + offset, ARENA_BASE + ARENA_SIZE);
    arena_init(&user->host_arena, HOST_ARENA_BASE + offset, HOST_ARENA_BASE + ARENA_SIZE);
    list_init(&user->slab_list);
    list_init(&user->named);
    list_init(&user->cache.entries);
}

#define RESOURCE_NAME(NAME, name) #name,

const char *resource_name(Resource resource) {
    static const char *const names[] = {RESOURCES(RESOURCE_NAME)};
    return names[resource];
}

uint64_t quota_limit(const Core *core, Resource resource) {
    if (core->config.quota[resource])
        return core->config.quota[resource];
    uint64_t memory = 0;
    for (unsigned i = 0; i < core->device_count; i++)
        memory += core->devices[i].info.memory;
    switch (resource) {
    case RESOURCE_DEVICE_MEMORY:
        return memory / 4 * 3;
    case RESOURCE_MANAGED_MEMORY:
        return memory / 4;
    case RESOURCE_PINNED_MEMORY:
        return core->host_memory / 4;
    case RESOURCE_HOST_MEMORY:
        return core->host_memory / 8;
    default:
        return 0;
    }
}

uint64_t user_room(const User *user, Resource resource) {
    uint64_t limit = quota_limit(user->core, resource);
    return limit > user->used[resource] ? limit - user->used[resource] : 0;
}

bool user_charge(User *user, Resource resource, uint64_t amount, Error *error) {
    if (!user_is_operator(user) && amount > user_room(user, resource))
        return fail(error, ERR_QUOTA,
                    "the %s quota is %" PRIu64 "; uid %u has %" PRIu64
                    " in use and asks for %" PRIu64 " more",
                    resource_name(resource), quota_limit(user->core, resource), user->uid,
                    user->used[resource], amount);
    user->used[resource] += amount;
    return true;
}

void user_charge_forced(User *user, Resource resource, uint64_t amount) {
    user->used[resource] += amount;
}

void user_refund(User *user, Resource resource, uint64_t amount) {
    user->used[resource] -= amount;
}

void totals_add(Totals *totals, const Tally *tally) {
    for (size_t method = 0; method < METHOD_COUNT; method++) {
        MethodTotals *sum = &totals->methods[method];
        sum->errors += atomic_load(&tally->methods[method].errors);
        sum->nanoseconds += atomic_load(&tally->methods[method].nanoseconds);
        for (size_t i = 0; i < LATENCY_BUCKETS; i++)
            sum->buckets[i] += atomic_load(&tally->methods[method].buckets[i]);
    }
    for (size_t i = 0; i < COUNTER_COUNT; i++)
        totals->counters[i] += atomic_load(&tally->counters[i]);
}
