#include "daemon/worker/session/connection.h"

#include <stdio.h>

#include "daemon/worker/objects/stream.h"

// clang-format off
#define CONNECTION_FIELDS(F) \
    F(frame, BIN, REQUIRED) F(input, BIN, REQUIRED) F(backlog, BIN, REQUIRED) \
    F(consumed, U32, REQUIRED) F(written, U32, REQUIRED) F(marked, BOOL, REQUIRED) \
    F(task, U64, REQUIRED) F(hops, U32, REQUIRED) F(compiled_anew, BOOL, REQUIRED) \
    F(pool, ARRAY, REQUIRED) F(failure, MAP, OPTIONAL) F(failed_method, STR, OPTIONAL) \
    F(output, STR, OPTIONAL)
// clang-format on
FIELDS(Connection, connection, CONNECTION_FIELDS)

static void connection_pack(Client *client, Str frame, Pack *pack) {
    LinkSnapshot link = link_snapshot(&client->link);
    pack_map(pack, NULL);
    pack_bin(pack, "frame", frame.data, frame.size);
    pack_bin(pack, "input", link.input.data, link.input.size);
    pack_bin(pack, "backlog", link.backlog.data, link.backlog.size);
    pack_u64(pack, "consumed", link.consumed);
    pack_u64(pack, "written", link.written);
    pack_bool(pack, "marked", link.marked);
    pack_u64(pack, "task", client->task.id);
    pack_u64(pack, "hops", client->hops);
    pack_bool(pack, "compiled_anew", client->compiled_anew);
    pack_array(pack, "pool");
    for (size_t key = 0; key < POOL_ATTRIBUTE_END; key++)
        pack_u64(pack, NULL, client->pool.attributes[key]);
    pack_end(pack);
    if (client->deferred.code) {
        pack_error(pack, "failure", &client->deferred);
        pack_end(pack);
        pack_text(pack, "failed_method", client->deferred_method);
    }
    if (client_collect_output(client))
        listener_show(&client->listener, pack);
    pack_finish(pack);
}

bool connection_save(Client *client, Str frame, Error *error) {
    CLEANUP(pack_free) Pack pack = {0};
    connection_pack(client, frame, &pack);
    if (pack.failed)
        return fail_memory(error);
    Blob blob = client->state.memory->connection = state_reserve(&client->state, pack.size);
    return state_write(&client->state, blob.offset, pack_bytes(&pack), error);
}

static bool ring_restore(Client *client, Error *error) {
    Packet packet = {.type = PACKET_RING, .client = client->id};
    return !client->adoption.has_ring ||
           (uplink_call(&client->task, &packet, -1, &client->ring_fd, error) &&
            link_attach_ring(&client->link, client->ring_fd, true, error));
}

static bool connection_apply(Client *client, const Connection *saved, Error *error) {
    LinkSnapshot link = {saved->input, saved->backlog, saved->consumed, saved->written,
                         saved->marked};
    if (!ring_restore(client, error) || !link_restore(&client->link, &link, error))
        return false;
    if (saved->frame.size) {
        if (!(client->first_frame = malloc(saved->frame.size)))
            return fail_memory(error);
        memcpy(client->first_frame, saved->frame.data,
               client->first_frame_size = saved->frame.size);
    }
    client->task.id = saved->task;
    client->hops = saved->hops;
    client->compiled_anew = saved->compiled_anew;
    for (size_t key = 0; key < min_u64(saved->pool.size, POOL_ATTRIBUTE_END); key++)
        client->pool.attributes[key] = saved->pool.ptr[key].via.u64;
    pool_count(&client->pool, 0);
    if (saved->failure)
        map_error(saved->failure, &client->deferred);
    snprintf(client->deferred_method, sizeof client->deferred_method, "%.*s",
             STR_ARG(saved->failed_method));
    if (saved->output.size)
        listener_put(&client->listener, saved->output);
    return true;
}

bool connection_restore(Client *client, Error *error) {
    Blob blob = client->state.memory->connection;
    CLEANUP(pointer_free) char *bytes = state_load(&client->state, blob, error);
    CLEANUP(document_free) Document document = {0};
    Connection saved;
    return bytes && document_parse(&document, (Str){bytes, blob.size}, error) &&
           connection_decode(&document.root, &saved, error) &&
           connection_apply(client, &saved, error);
}

void connection_forget(Client *client) {
    state_erase(&client->state, client->state.memory->connection);
    client->state.memory->connection = (Blob){0};
}
