#include "daemon/supervisor/restart/snapshot.h"

#include "daemon/supervisor/registry/records.h"

#define GROWTH_MAX MIB

bool snapshot_write(Registry *registry, Error *error) {
    Journal *old = registry->journal;
    Journal *fresh = &registry->journals[old == registry->journals];
    if (!journal_create(fresh, error))
        return false;
    registry->journal = fresh;
    record_daemon(registry);
    list_for_each(User, user, &registry->users, link)
        list_for_each(SlabRecord, slab, &user->slab_list, link)
            record_slab(slab);
    list_for_each(Session, session, &registry->sessions, link)
        if (session->resumable && session->phase != SESSION_LEAVING)
            record_session(session);
    if (fresh->failed) {
        journal_close(fresh, registry->store);
        registry->journal = old;
        return fail(error, ERR_OUT_OF_MEMORY, "there is no memory to write the registry to");
    }
    store_keep(registry->store, &fresh->kept, KEPT_JOURNAL, ++registry->generation, fresh->fd);
    journal_close(old, registry->store);
    registry->snapshot_size = fresh->size;
    return true;
}

void snapshot_renew(Registry *registry) {
    const Journal *journal = registry->journal;
    Error ignored;
    if (journal->failed || journal->size > 2 * registry->snapshot_size + GROWTH_MAX)
        snapshot_write(registry, &ignored);
}
