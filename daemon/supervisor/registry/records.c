#include "daemon/supervisor/registry/records.h"

#include "daemon/supervisor/registry/registry.h"

/* False if there is no file to write to. */
static bool record_begin(const Registry *registry, Pack *record, const char *kind, uint64_t id) {
    if (!registry->journal->is_open)
        return false;
    pack_map(record, NULL);
    pack_text(record, "kind", kind);
    pack_u64(record, "id", id);
    return true;
}

/* `release` and `board_size` say who can read the boards, which are not a stored format. */
void record_daemon(Registry *registry) {
    Pack record = {0};
    if (!record_begin(registry, &record, "daemon", 0))
        return;
    pack_bool(&record, "cpu", registry->core->config.device.cpu);
    pack_u64(&record, "last_slab", registry->last_slab);
    pack_u64(&record, "last_session", registry->last_session);
    pack_u64(&record, "last_job", registry->last_job);
    pack_text(&record, "release", KILN_VERSION);
    pack_u64(&record, "board_size", sizeof(Board));
    journal_append(registry->journal, &record);
}

static void owner_pack(Pack *record, const User *user, unsigned device) {
    pack_u64(record, "uid", user->uid);
    pack_u64(record, "device", device_ordinal(&user->core->config.device, device));
}

void record_slab(const SlabRecord *slab) {
    Registry *registry = slab->user->registry;
    Pack record = {0};
    if (user_is_operator(slab->user) || !record_begin(registry, &record, "slab", slab->id))
        return;
    owner_pack(&record, slab->user, slab->device);
    pack_u64(&record, "address", slab->span.start);
    pack_u64(&record, "size", slab->size);
    pack_bool(&record, "host", slab->host);
    if (slab->name) {
        pack_bin(&record, "name", slab->name, strlen(slab->name));
        pack_u64(&record, "named_size", slab->named_size);
        pack_u64(&record, "named_type", slab->named_type);
    }
    journal_append(registry->journal, &record);
}

static void verdict_pack(Pack *record, const Verdict *verdict) {
    pack_map(record, "verdict");
    pack_text(record, "code", error_code_name(verdict->code));
    pack_bool(record, "in_flight", verdict->in_flight);
    pack_text(record, "kernels", verdict->kernels);
    pack_text(record, "message", verdict->message);
    pack_end(record);
}

Verdict record_verdict(Value session) {
    Value map = map_get(session, "verdict");
    if (!map)
        return (Verdict){0};
    Verdict verdict = {error_code_parse(map_str(map, "code")), map_bool(map, "in_flight")};
    Str kernels = map_str(map, "kernels");
    Str message = map_str(map, "message");
    if (kernels.size)
        memcpy(verdict.kernels, kernels.data, min_u64(kernels.size, sizeof verdict.kernels - 1));
    if (message.size)
        memcpy(verdict.message, message.data, min_u64(message.size, sizeof verdict.message - 1));
    return verdict;
}

/*
 * Only a parked session's holds are stored, as pairs of a slab and a count. Any other's change too
 * often, and its state names the slabs too.
 */
void record_session(const Session *session) {
    Registry *registry = session->user->registry;
    Pack record = {0};
    if (!record_begin(registry, &record, "session", session->id))
        return;
    owner_pack(&record, session->user, session->device);
    pack_text(&record, "token", session->token);
    pack_text(&record, "name", session->name);
    pack_u64(&record, "pid", (uint64_t)session->pid);
    pack_bool(&record, "isolated", session->isolated);
    pack_bool(&record, "dumps", session->dumps);
    pack_bool(&record, "lingers", session->lingers);
    pack_u64(&record, "faults", session->faults);
    pack_u64(&record, "strikes", session->strikes);
    pack_bool(&record, "served", session->worker || session->move.target);
    if (session->verdict.code)
        verdict_pack(&record, &session->verdict);
    if (session->phase == SESSION_PARKED) {
        pack_bool(&record, "parked", true);
        pack_bool(&record, "ring", session->move.ring_fd >= 0);
        pack_array(&record, "holds");
        list_for_each(Hold, hold, &session->slabs.list, link) {
            pack_u64(&record, NULL, hold->id);
            pack_u64(&record, NULL, hold->count);
        }
    }
    journal_append(registry->journal, &record);
}

void record_gone(Registry *registry, const char *kind, uint64_t id) {
    Pack record = {0};
    if (!record_begin(registry, &record, kind, id))
        return;
    pack_bool(&record, "gone", true);
    journal_append(registry->journal, &record);
}
