#include "daemon/worker/session/ledger.h"

#include "daemon/worker/objects/buffer.h"

static const bool counts_when_complete[METHOD_COUNT + 1] = {
    [METHOD_alloc] = true,   [METHOD_open] = true,     [METHOD_publish] = true,
    [METHOD_compile] = true, [METHOD_link] = true,     [METHOD_load] = true,
    [METHOD_kernel] = true,  [METHOD_describe] = true, [METHOD_stream] = true,
    [METHOD_event] = true,   [METHOD_graph] = true,
};

void ledger_begin(Client *client, const Message *message, Method method) {
    StateMemory *memory = client->state.memory;
    uint64_t number = atomic_load(&memory->received) + 1;
    if (!counts_when_complete[method]) {
        atomic_store_explicit(&memory->unsettled, true, memory_order_relaxed);
        atomic_store_explicit(&memory->received, number, memory_order_release);
        return;
    }
    atomic_store(&memory->pending_number, 0);
    atomic_store(&memory->publication.handle, 0);
    memory->pending_serial = memory->next_serial;
    memory->pending_id = message->id;
    memory->pending_is_request = message->type == MESSAGE_REQUEST;
    memory->result_size = 0;
    atomic_store(&memory->pending_number, number);
}

static bool is_pending(const StateMemory *memory) {
    return atomic_load(&memory->pending_number) > atomic_load(&memory->received);
}

bool ledger_counts(const Client *client) {
    return !is_pending(client->state.memory);
}

void ledger_settle(Client *client) {
    client_count_zeroings(client);
    atomic_store_explicit(&client->state.memory->unsettled,
                          client->deferred.code || !batcher_is_empty(client->batcher),
                          memory_order_release);
}

void ledger_retract(Client *client) {
    StateMemory *memory = client->state.memory;
    if (is_pending(memory))
        atomic_store(&memory->pending_number, 0);
    else
        atomic_fetch_sub(&memory->received, 1);
    ledger_settle(client);
}

static void pending_commit(StateMemory *memory, Str result) {
    if (result.size && result.size <= sizeof memory->result) {
        memcpy(memory->result, result.data, result.size);
        memory->result_size = (uint32_t)result.size;
    }
    atomic_store(&memory->received, atomic_load(&memory->pending_number));
    atomic_store(&memory->publication.handle, 0);
}

void ledger_commit(Client *client, const Message *message, Str result) {
    StateMemory *memory = client->state.memory;
    bool pending = is_pending(memory);
    if (pending) {
        ledger_settle(client);
        pending_commit(memory, result);
    }
    if (message->type == MESSAGE_REQUEST) {
        memory->last_id = message->id;
        memory->has_last_id = true;
    }
    if (!pending)
        ledger_settle(client);
}

/* Whether the supervisor has given the name to the slab that was meant for it. */
static bool publication_check(Client *client, const Publication *publication, bool *named,
                              Error *error) {
    Packet packet = {.type = PACKET_OPEN, .client = client->id};
    memcpy(packet.text, publication->name, NAME_SIZE_MAX);
    *named = false;
    if (!uplink_call(&client->task, &packet, -1, NULL, error))
        return error->code == ERR_BAD_ARGUMENT;
    uplink_send(&(Packet){.type = PACKET_SLAB_UNHOLD, .slab = packet.slab, .client = client->id},
                -1);
    *named = packet.slab == publication->slab;
    return true;
}

/* Once the name exists others may have opened it, so the `publish` is finished and not undone. */
static bool publication_recover(Client *client, Error *error) {
    StateMemory *memory = client->state.memory;
    const Publication *publication = &memory->publication;
    Entry *entry = &memory->entries[publication->handle % HANDLES_MAX];
    bool named = entry->slab != publication->old_slab;
    if (!named && !publication_check(client, publication, &named, error))
        return false;
    if (!named)
        return true;
    CLEANUP(pack_free) Pack result = {0};
    pack_map(&result, NULL);
    pack_u64(&result, "address", publication->address);
    pack_finish(&result);
    if (result.failed)
        return fail_memory(error);
    entry->slab = publication->slab;
    entry->address = publication->address;
    entry->shared = entry->visible = true;
    pending_commit(memory, pack_bytes(&result));
    return true;
}

bool ledger_recover(Client *client, Error *error) {
    StateMemory *memory = client->state.memory;
    if (is_pending(memory) && memory->publication.handle && !publication_recover(client, error))
        return false;
    if (!is_pending(memory))
        return true;
    for (uint32_t slot = 0; slot < memory->entry_count; slot++) {
        Entry *entry = &memory->entries[slot];
        if (entry->handle / HANDLES_MAX < memory->pending_serial)
            continue;
        entry->handle = 0;
        if (entry->type == OBJECT_MODULE || entry->type == OBJECT_GRAPH ||
            entry->type == OBJECT_TEXTURE)
            state_erase(&client->state, (Blob){entry->address, entry->size});
    }
    atomic_store(&memory->pending_number, 0);
    return true;
}

void ledger_pack(const Client *client, Pack *pack) {
    const StateMemory *memory = client->state.memory;
    uint64_t received = atomic_load(&memory->greeting) ? 0 : atomic_load(&memory->received);
    bool completed =
        received && received == atomic_load(&memory->pending_number) && memory->pending_is_request;
    pack_u64(pack, "received", received);
    if (completed || memory->has_last_id)
        pack_u64(pack, "last_id", completed ? memory->pending_id : memory->last_id);
    else
        pack_nil(pack, "last_id");
    if (completed && memory->result_size)
        pack_encoded(pack, "result", (Str){memory->result, memory->result_size});
}

void ledger_restart(Client *client) {
    StateMemory *memory = client->state.memory;
    atomic_store(&memory->pending_number, 0);
    atomic_store(&memory->received, 0);
    atomic_store(&memory->unsettled, false);
    atomic_store(&memory->greeting, false);
}
