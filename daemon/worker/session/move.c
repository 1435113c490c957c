#include "daemon/worker/session/move.h"

#include <inttypes.h>

#include "daemon/runtime/poller.h"
#include "daemon/worker/objects/module.h"
#include "daemon/worker/objects/stream.h"
#include "daemon/worker/session/connection.h"
#include "daemon/worker/session/restore.h"
#include "daemon/worker/session/roster.h"

/* Saving needs the device, where a kernel that fills it could make the client wait for ever. */
enum { SAVE_TIMEOUT_MS = 3000 };

bool client_can_move(const Client *client) {
    return !client->anchored_modules && client->request_fd < 0 && link_can_snapshot(&client->link);
}

static bool objects_save(Client *client, Error *error) {
    for (uint32_t slot = 0; slot < client->objects.count; slot++) {
        Object *object = client->objects.slots[slot];
        if (!object->entry.handle || !object->class->save)
            continue;
        task_set_timeout(&client->task, SAVE_TIMEOUT_MS);
        if (!object->class->save(client, object, error))
            return false;
    }
    return true;
}

static void objects_unsave(Client *client) {
    for (uint32_t slot = 0; slot < client->objects.count; slot++) {
        Object *object = client->objects.slots[slot];
        if (object->entry.handle && object->class->unsave)
            object->class->unsave(client, object);
    }
}

static bool client_save(Client *client, Str frame, Error *error) {
    Task *task = &client->task;
    objects_reap(client);
    pool_trim(&client->pool, NULL);
    client_drop_clock(client);
    task->restoring = task->winding_up = true;
    bool saved = objects_save(client, error) && connection_save(client, frame, error);
    task->restoring = task->winding_up = false;
    task_set_timeout(task, 0);
    slabs_disown(task);
    return saved;
}

static void move_warn(const Client *client, Error *error) {
    Packet warning = {.type = PACKET_WARNING};
    if (!error->code)
        return;
    error_prefix(error, "client %" PRIu64 " cannot leave its worker", client->id);
    packet_set_error(&warning, error);
    uplink_send(&warning, -1);
}

bool client_move_out(Client *client, MoveReason reason, Str frame) {
    Task *task = &client->task;
    CLEANUP(error_clear) Error error = {0};
    if (client->link.memory)
        atomic_store(&client->link.memory->polling, RING_ASLEEP);
    if (client_save(client, frame, &error) && roster_unsettle(client)) {
        Packet packet = {.type = PACKET_MOVE,
                         .client = client->id,
                         .flag = reason,
                         .size = client->ring_fd >= 0};
        if (uplink_call(task, &packet, client->ring_fd, NULL, &error)) {
            task_count(task, COUNTER_MOVES);
            task->moving = true;
            return true;
        }
        /* No answer came, so the client may already be another worker's. */
        if (ending_cause(&task->runtime->ending))
            roster_park(client);
        roster_settle(client);
    }
    ending_notice(&task->runtime->ending, &error);
    /* From a condemned worker the client will resume elsewhere, and what was saved then counts. */
    if (reason == MOVE_EVACUATE && atomic_load(&task->runtime->condemned))
        move_warn(client, &error);
    else
        objects_unsave(client);
    connection_forget(client);
    return false;
}

/* A module that loaded only at its next use might then have to wait for the client's own kernel. */
static void modules_reload(Client *client) {
    Task *task = &client->task;
    task->restoring = task->may_move = true;
    task->has_effects = false;
    CLEANUP(error_clear) Error error = {0};
    for (uint32_t slot = 0; slot < client->objects.count && !error.code; slot++) {
        Object *object = client->objects.slots[slot];
        if (object->entry.handle && object->class == &module_class && object->entry.loadable &&
            client_module(client, object->entry.handle, &object, &error))
            error_clear(&error);
    }
    task->restoring = task->may_move = task->wants_move = false;
}

bool client_move_in(Client *client, Error *error) {
    Task *task = &client->task;
    task->moving = true;
    if (!client_restore(client, error))
        return false;
    task->restoring = true;
    if (!connection_restore(client, error))
        return false;
    task->moving = false;
    uplink_send(&(Packet){.type = PACKET_GREETED, .client = client->id}, -1);
    connection_forget(client);
    roster_settle(client);
    modules_reload(client);
    return true;
}
