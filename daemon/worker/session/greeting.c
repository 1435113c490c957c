#include "daemon/worker/session/greeting.h"

#include <stdio.h>

#include "daemon/worker/process/setup.h"
#include "daemon/worker/session/connection.h"
#include "daemon/worker/session/ledger.h"
#include "daemon/worker/session/restore.h"
#include "daemon/worker/session/roster.h"

typedef enum { LOST_WORK, LOST_GLOBALS, LOST_MANAGED, LOST_COUNT } Loss;

static const struct {
    const char *key, *phrase;
} losses[LOST_COUNT] = {
    {"work", "work in flight"},
    {"globals", "module globals"},
    {"managed", "managed memory"},
};

/* The Loss that a new context means for an entry, or LOST_COUNT for none. */
static Loss entry_loss(const Entry *entry) {
    if (entry->handle && entry->type == OBJECT_MODULE && entry->has_state && !entry->carried.size)
        return LOST_GLOBALS;
    if (!entry->handle || entry->type != OBJECT_BUFFER || entry->lost)
        return LOST_COUNT;
    return entry->kind == BUFFER_MANAGED && !entry->slab ? LOST_MANAGED : LOST_COUNT;
}

static unsigned client_losses(const Client *client, bool work_lost) {
    unsigned lost = work_lost ? 1U << LOST_WORK : 0;
    for (uint32_t slot = 0; slot < client->objects.count; slot++)
        lost |= 1U << entry_loss(&client->objects.slots[slot]->entry);
    return lost & ~(1U << LOST_COUNT);
}

void client_pack_loss(Client *client, const Verdict *verdict, bool work_lost, Pack *pack) {
    unsigned lost = client_losses(client, work_lost);
    Error error = {0};
    error_set(&error, verdict->code, "%s", verdict->message);
    const char *separator = "; lost: ";
    for (Loss loss = 0; loss < LOST_COUNT; loss++) {
        size_t used = strlen(error.message);
        if (lost & 1U << loss) {
            snprintf(error.message + used, sizeof error.message - used, "%s%s", separator,
                     losses[loss].phrase);
            separator = ", ";
        }
    }
    pack_text(pack, "code", error_code_name(error.code));
    pack_text(pack, "message", error.message);
    pack_array(pack, "lost");
    for (Loss loss = 0; loss < LOST_COUNT; loss++)
        if (lost & 1U << loss)
            pack_text(pack, NULL, losses[loss].key);
    pack_end(pack);
    pack_array(pack, "kernels");
    const char *names = verdict->kernels;
    for (Str name; names_next(&names, &name);)
        pack_str(pack, NULL, name);
    pack_end(pack);
    const StateMemory *memory = client->state.memory;
    if (memory->output_size)
        pack_str(pack, "output", (Str){memory->output, memory->output_size});
}

static void resumed_pack(Client *client, Pack *pack) {
    const StateMemory *memory = client->state.memory;
    const Verdict *verdict = &client->adoption.verdict;
    bool unsure = atomic_load(&memory->greeting);
    bool work_lost = verdict->in_flight || atomic_load(&memory->unsettled) || unsure;
    pack_map(pack, "resumed");
    ledger_pack(client, pack);
    if (client_losses(client, work_lost)) {
        pack_map(pack, "error");
        client_pack_loss(client, verdict, work_lost, pack);
        pack_end(pack);
    } else {
        pack_nil(pack, "error");
    }
    pack_end(pack);
}

/* Once the client has been told, the old connection's losses and counts are over. */
static void resumed_commit(Client *client) {
    for (uint32_t slot = 0; slot < client->objects.count; slot++) {
        Object *object = client->objects.slots[slot];
        if (entry_loss(&object->entry) == LOST_COUNT)
            continue;
        object->entry.has_state = false;
        object->entry.lost = object->entry.type == OBJECT_BUFFER;
        object_save(client, object);
    }
    client->state.memory->output_size = 0;
    connection_forget(client);
    ledger_restart(client);
}

static void triple_pack(Pack *pack, const char *key, const int values[3]) {
    pack_array(pack, key);
    for (int i = 0; i < 3; i++)
        pack_i64(pack, NULL, values[i]);
    pack_end(pack);
}

static void limits_pack(const Device *device, Pack *pack) {
    pack_map(pack, "limits");
    pack_u64(pack, "message_size", FRAME_SIZE_MAX);
    pack_u64(pack, "data_size", DATA_SIZE_MAX);
    pack_u64(pack, "depth", FRAME_DEPTH_MAX);
    pack_u64(pack, "elements", FRAME_ELEMENTS_MAX);
    pack_u64(pack, "handles", HANDLES_MAX);
    pack_u64(pack, "streams", STREAMS_MAX);
    pack_u64(pack, "parameter_size", PARAMETER_BYTES_MAX);
    pack_i64(pack, "threads_per_block", device->threads_per_block);
    triple_pack(pack, "block", device->block);
    triple_pack(pack, "grid", device->grid);
    pack_i64(pack, "shared", device->shared_max);
    pack_u64(pack, "default_timeout_ms", atomic_load(&device->board->default_timeout_ms));
    pack_u64(pack, "max_timeout_ms", atomic_load(&device->board->max_timeout_ms));
    pack_end(pack);
}

bool client_greet(Client *client, Error *error) {
    bool resumed = client->adoption.resumed;
    if (!(resumed ? client_restore(client, error)
                  : state_create(&client->state, &client->task, error)))
        return false;
    DeviceInfo info;
    worker_describe(client->worker, &info);
    Pack *reply = &client->reply;
    message_reply(reply, client->adoption.hello_id);
    pack_u64(reply, "version", PROTOCOL_VERSION);
    pack_text(reply, "token", client->adoption.token);
    pack_map(reply, "device");
    device_info_pack(reply, &info, client->worker->setup.index, client->worker->setup.cpu);
    pack_end(reply);
    limits_pack(task_device(&client->task), reply);
    if (resumed)
        resumed_pack(client, reply);
    pack_finish(reply);
    if (reply->failed)
        return fail_memory(error);

    atomic_store(&client->state.memory->greeting, resumed);
    uplink_send(&(Packet){.type = PACKET_GREETED, .client = client->id},
                resumed ? -1 : client->state.fd);
    link_send(&client->link, pack_bytes(reply), -1);
    if (resumed)
        resumed_commit(client);
    roster_settle(client);
    return true;
}
