#include "daemon/supervisor/restart/restore.h"

#include <inttypes.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "daemon/common/state.h"
#include "daemon/supervisor/clients/access.h"
#include "daemon/supervisor/clients/moves.h"
#include "daemon/supervisor/log.h"
#include "daemon/supervisor/registry/names.h"
#include "daemon/supervisor/registry/records.h"

/* In the order in which they are restored. */
typedef enum { RECORD_DAEMON, RECORD_SLAB, RECORD_SESSION, RECORD_UNKNOWN } RecordKind;

typedef struct {
    RecordKind kind;
    uint64_t id;
    Str bytes;
} Record;

typedef struct {
    Registry *registry;
    Sessions *sessions;
    Peers *peers;
    Document document;
    bool same_kind_of_device, same_boards;
    Holds slabs; /* keeps them all until the sessions have taken theirs */
    unsigned name_count, session_count;
} Restore;

/* Among records of one object, the later one stands further on in the file. */
static int record_compare(const void *left, const void *right) {
    const Record *a = left;
    const Record *b = right;
    if (a->kind != b->kind)
        return (int)a->kind - (int)b->kind;
    if (a->id != b->id)
        return a->id > b->id ? 1 : -1;
    return (a->bytes.data > b->bytes.data) - (a->bytes.data < b->bytes.data);
}

/* Every record, sorted, for the caller to free; or NULL. */
static Record *records_index(Restore *restore, Str bytes, size_t *count, Error *error) {
    static const char *const kinds[] = {"daemon", "slab", "session"};
    *count = 0;
    for (Str rest = bytes, record; journal_next(&rest, &record);)
        ++*count;
    Record *records = calloc(*count + 1, sizeof *records);
    if (!records) {
        (void)fail_memory(error);
        return NULL;
    }
    for (Record *record = records; journal_next(&bytes, &record->bytes); record++) {
        if (!document_parse(&restore->document, record->bytes, error)) {
            error_prefix(error, "the registry is damaged");
            free(records);
            return NULL;
        }
        Str kind = map_str(&restore->document.root, "kind");
        while (record->kind < RECORD_UNKNOWN && !str_is(kind, kinds[record->kind]))
            record->kind++;
        record->id = map_u64(&restore->document.root, "id");
    }
    qsort(records, *count, sizeof *records, record_compare);
    return records;
}

static void daemon_restore(Restore *restore, Value record) {
    Registry *registry = restore->registry;
    registry->last_slab = map_u64(record, "last_slab");
    registry->last_session = map_u64(record, "last_session");
    registry->last_job = map_u64(record, "last_job");
    restore->same_kind_of_device = map_bool(record, "cpu") == registry->core->config.device.cpu;
    restore->same_boards = str_is(map_str(record, "release"), KILN_VERSION) &&
                           map_u64(record, "board_size") == sizeof(Board);
}

static User *owner_restore(Restore *restore, Value record, unsigned *device, Error *error) {
    const DeviceChoice *choice = &restore->registry->core->config.device;
    unsigned count = choice->count ? choice->count : DEVICES_MAX;
    for (*device = 0; *device < count && restore->same_kind_of_device; ++*device) {
        if (device_ordinal(choice, *device) != map_u64(record, "device"))
            continue;
        User *user = registry_user(restore->registry, (uid_t)map_u64(record, "uid"));
        if (!user)
            (void)fail_memory(error);
        return user;
    }
    error_set(error, ERR_NO_DEVICE, "its device is no longer among the daemon's");
    return NULL;
}

static bool slab_record_restore(Restore *restore, Value record, Error *error) {
    SlabRecord draft = {.id = map_u64(record, "id"),
                        .span.start = map_u64(record, "address"),
                        .size = min_u64(map_u64(record, "size"), ARENA_SIZE),
                        .host = map_bool(record, "host")};
    draft.user = owner_restore(restore, record, &draft.device, error);
    SlabRecord *slab = draft.user ? slab_restore(&draft, error) : NULL;
    if (!slab)
        return false;
    Str stored = map_str(record, "name");
    char name[NAME_SIZE_MAX + 1] = "";
    if (stored.size)
        memcpy(name, stored.data, min_u64(stored.size, NAME_SIZE_MAX));
    bool restored = holds_add(&restore->slabs, slab, error) &&
                    (!*name || name_publish(slab, name, map_u64(record, "named_size"),
                                            (unsigned)map_u64(record, "named_type"), error));
    restore->name_count += restored && *name;
    slab_release(slab);
    return restored;
}

typedef struct {
    Session *session;
    bool failed;
    Error *error;
} Holder;

static void slab_hold(void *context, uint64_t id) {
    Holder *holder = context;
    Session *session = holder->session;
    SlabRecord *slab = slab_find(session->user, session->device, id, holder->error);
    holder->failed |= !slab || !holds_add(&session->slabs, slab, holder->error);
}

/* A resume counts the holds anew, but a parked session's worker takes them as they are. */
static bool holds_restore(Session *session, Value record, Error *error) {
    Holder holder = {session, false, error};
    if (!map_bool(record, "parked"))
        return state_visit_slabs(session->state_fd, slab_hold, &holder, error) && !holder.failed;
    msgpack_object_array pairs = map_array(record, "holds");
    for (uint32_t i = 0; i + 1 < pairs.size; i += 2)
        for (uint64_t count = min_u64(pairs.ptr[i + 1].via.u64, 2 * HANDLES_MAX); count; count--)
            slab_hold(&holder, pairs.ptr[i].via.u64);
    return !holder.failed;
}

/* A board that cannot be read counts as showing work. */
static bool board_shows_work(int fd, uint64_t client) {
    struct stat status;
    const Board *board = fstat(fd, &status) == 0 && (size_t)status.st_size >= sizeof *board
                             ? mmap(NULL, sizeof *board, PROT_READ, MAP_SHARED, fd, 0)
                             : MAP_FAILED;
    if (board == MAP_FAILED)
        return true;
    Verdict verdict;
    verdict_make(board, &(End){.kind = END_KILLED}, client, &verdict);
    munmap((void *)board, sizeof *board);
    return verdict.in_flight;
}

/* The session was in a worker when the supervisor died, and that worker died with it. */
static void session_judge_crash(const Restore *restore, Session *session) {
    Verdict *verdict = &session->verdict;
    if (verdict->in_flight)
        return;
    size_t count = 0;
    const Kept *boards = store_inherited(restore->registry->store, KEPT_BOARD, &count);
    *verdict = (Verdict){ERR_INTERRUPTED, .in_flight = !restore->same_boards || !count,
                         .message = "kilnd crashed and was restarted"};
    for (size_t i = 0; i < count && !verdict->in_flight; i++)
        verdict->in_flight = board_shows_work(boards[i].fd, session->id);
}

static void session_reconnect(Restore *restore, Session *session, Value record) {
    Move *move = &session->move;
    bool served = map_bool(record, "served");
    session->peer = peer_restore(restore->peers, session->user, session->id);
    if (map_bool(record, "ring"))
        move->ring_fd =
            store_take(restore->registry->store, &move->kept_ring, KEPT_RING, session->id);
    if (!map_bool(record, "parked")) {
        if (served)
            session_judge_crash(restore, session);
        /* The client may have closed this socket for a newer one that was never recorded. */
        session->lingers |= served && session->peer && peer_has_closed(session->peer);
        session_orphan(restore->sessions, session);
    } else if (session->peer && map_bool(record, "ring") == (move->ring_fd >= 0)) {
        session_park(restore->sessions, session);
    } else {
        move_give_up(restore->sessions, session,
                     &(Error){.message = "its connection was not handed on in a restart"});
    }
}

static bool session_record_restore(Restore *restore, Value record, Error *error) {
    unsigned device = 0;
    User *user = owner_restore(restore, record, &device, error);
    /* A parked client says no hello, and the new settings may not admit its user. */
    if (user && !access_check(&user->core->config, user->uid, error))
        return false;
    Session *session =
        user ? session_restore(user, map_u64(record, "id"), map_str(record, "token"), error) : NULL;
    if (!session)
        return false;
    session->device = device;
    session->pid = (pid_t)map_u64(record, "pid");
    snprintf(session->name, sizeof session->name, "%.*s", STR_ARG(map_str(record, "name")));
    session->isolated = map_bool(record, "isolated");
    session->dumps = map_bool(record, "dumps");
    session->lingers = map_bool(record, "lingers");
    session->faults = (unsigned)map_u64(record, "faults");
    session->strikes = (unsigned)map_u64(record, "strikes");
    session->verdict = record_verdict(record);
    if (!holds_restore(session, record, error)) {
        session_destroy(session);
        return false;
    }
    session_set_worker(session, NULL);
    session_reconnect(restore, session, record);
    restore->session_count++;
    return true;
}

static void record_restore(Restore *restore, const Record *record) {
    Registry *registry = restore->registry;
    Error error = {0};
    if (record->kind == RECORD_UNKNOWN ||
        !document_parse(&restore->document, record->bytes, &error))
        return;
    Value map = &restore->document.root;
    if (record->kind == RECORD_DAEMON) {
        daemon_restore(restore, map);
        return;
    }
    bool is_slab = record->kind == RECORD_SLAB;
    uint64_t *last = is_slab ? &registry->last_slab : &registry->last_session;
    *last = max_u64(*last, record->id);
    if (!map_bool(map, "gone") &&
        !(is_slab ? slab_record_restore : session_record_restore)(restore, map, &error))
        log_line(LEVEL_WARNING, "dropping %s %" PRIu64 " '%.*s' of uid %" PRIu64 ": %s",
                 is_slab ? "slab" : "client", record->id, STR_ARG(map_str(map, "name")),
                 map_u64(map, "uid"), error.message);
}

static bool journal_restore(Restore *restore, int fd, Error *error) {
    Str bytes;
    size_t count = 0;
    CLEANUP(pointer_free) char *copy = journal_read(fd, &bytes, error);
    CLEANUP(pointer_free)
    Record *records = copy ? records_index(restore, bytes, &count, error) : NULL;
    for (size_t i = 0; records && i < count; i++)
        if (i + 1 == count || records[i + 1].kind != records[i].kind ||
            records[i + 1].id != records[i].id)
            record_restore(restore, &records[i]);
    return records != NULL;
}

void restore_run(Sessions *sessions, Peers *peers) {
    Restore restore = {sessions->registry, sessions, peers};
    size_t count = 0;
    const Kept *journals = store_inherited(restore.registry->store, KEPT_JOURNAL, &count);
    if (!count)
        return;
    /* There are two if the last supervisor died while it replaced the older one. */
    const Kept *newest = &journals[count - 1];
    restore.registry->generation = newest->id;
    holds_init(&restore.slabs, false);
    Error error = {0};
    if (journal_restore(&restore, newest->fd, &error))
        log_line(LEVEL_INFO, "restored the registry (clients: %u, named buffers: %u)",
                 restore.session_count, restore.name_count);
    else
        log_line(LEVEL_ERROR, "%s; starting with no client and no named buffer", error.message);
    holds_clear(&restore.slabs);
    document_free(&restore.document);
}
