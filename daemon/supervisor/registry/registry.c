#include "daemon/supervisor/registry/registry.h"

void registry_init(Registry *registry, Core *core, Store *store) {
    *registry = (Registry){.core = core, .store = store, .journal = registry->journals};
    list_init(&registry->users);
    list_init(&registry->sessions);
    user_init(&registry->operator_user, registry, core, OPERATOR_UID);
}

User *registry_user(Registry *registry, uid_t uid) {
    list_for_each(User, user, &registry->users, link)
        if (user->uid == uid)
            return user;
    User *user = malloc(sizeof *user);
    if (user) {
        user_init(user, registry, registry->core, uid);
        list_append(&registry->users, &user->link);
    }
    return user;
}
