#include "daemon/supervisor/registry/user.h"

#include <inttypes.h>

List users = LIST_INIT(users);

static void user_init(User *user, uid_t uid) {
    user->uid = uid;
    list_init(&user->slabs);
    list_init(&user->cache.entries);
}

User *user_get(uid_t uid) {
    list_for_each(User, user, &users, link)
        if (user->uid == uid)
            return user;
    User *user = calloc(1, sizeof *user);
    if (user) {
        user_init(user, uid);
        list_append(&users, &user->link);
    }
    return user;
}

User *user_operator(void) {
    static User user;
    if (!user.uid)
        user_init(&user, (uid_t)-1);
    return &user;
}

#define RESOURCE_NAME(NAME, name) #name,

const char *resource_name(Resource resource) {
    static const char *const names[] = {RESOURCES(RESOURCE_NAME)};
    return names[resource];
}

uint64_t quota_limit(Resource resource) {
    if (kilnd.config.quota[resource])
        return kilnd.config.quota[resource];
    uint64_t memory = 0;
    for (unsigned i = 0; i < kilnd.device_count; i++)
        memory += kilnd.devices[i].info.memory;
    switch (resource) {
    case RESOURCE_DEVICE_MEMORY:
        return memory / 4 * 3;
    case RESOURCE_MANAGED_MEMORY:
        return memory / 4;
    case RESOURCE_PINNED_MEMORY:
        return uv_get_total_memory() / 4;
    default:
        return 0;
    }
}

uint64_t user_room(const User *user, Resource resource) {
    uint64_t limit = quota_limit(resource);
    return limit > user->used[resource] ? limit - user->used[resource] : 0;
}

bool user_charge(User *user, Resource resource, uint64_t amount, Error *error) {
    if (user != user_operator() && amount > user_room(user, resource))
        return fail(error, ERR_QUOTA,
                    "the %s quota is %" PRIu64 "; uid %u has %" PRIu64
                    " in use and asks for %" PRIu64 " more",
                    resource_name(resource), quota_limit(resource), user->uid, user->used[resource],
                    amount);
    user->used[resource] += amount;
    return true;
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
