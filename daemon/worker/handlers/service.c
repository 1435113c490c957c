/* Requests about the connection and the daemon rather than the device. */
#include "daemon/worker/handlers.h"

#include "daemon/common/memfile.h"
#include "daemon/runtime/uplink.h"

/* Adds the fields of the map that the supervisor answers with. */
static bool supervisor_report(Client *client, PacketType type, int fields_fd, Pack *result,
                              Error *error) {
    CLEANUP(fd_close) int fd = -1;
    CLEANUP(memfile_unmap) Str bytes = {0};
    CLEANUP(document_free) Document document = {0};
    if (!uplink_call(&client->task, &(Packet){.type = type}, fields_fd, &fd, error) ||
        !memfile_map(fd, FRAME_SIZE_MAX, &bytes, error) || !document_parse(&document, bytes, error))
        return false;
    msgpack_object_map map = document.root.via.map;
    for (uint32_t i = 0; i < map.size; i++) {
        pack_key(result, (Str){map.ptr[i].key.via.str.ptr, map.ptr[i].key.via.str.size});
        pack_object(result, NULL, &map.ptr[i].val);
    }
    return true;
}

bool handle_stats(Client *client, const StatsRequest *request, Pack *result, Error *error) {
    (void)request;
    size_t available = 0;
    size_t total = 0;
    if (!supervisor_report(client, PACKET_STATS, -1, result, error) ||
        !device_check(cu.cuMemGetInfo(&available, &total), "read the free memory", error))
        return false;
    pack_map(result, "self");
    pack_u64(result, "id", client->id);
    pack_i64(result, "worker", getpid());
    pack_u64(result, "memory_free", available);
    pack_end(result);
    return true;
}

bool handle_list(Client *client, const ListRequest *request, Pack *result, Error *error) {
    (void)request;
    return supervisor_report(client, PACKET_LIST, -1, result, error);
}

bool handle_clear_cache(Client *client, const ClearCacheRequest *request, Pack *result,
                        Error *error) {
    (void)request;
    return supervisor_report(client, PACKET_CLEAR_CACHE, -1, result, error);
}

bool handle_jobs(Client *client, const JobsRequest *request, Pack *result, Error *error) {
    (void)request;
    return supervisor_report(client, PACKET_JOBS, -1, result, error);
}

bool handle_cancel(Client *client, const CancelRequest *request, Pack *result, Error *error) {
    CLEANUP(pack_free) Pack fields = {0};
    pack_map(&fields, NULL);
    if (request->has.job)
        pack_u64(&fields, "job", request->job);
    if (request->has.client)
        pack_u64(&fields, "client", request->client);
    if (request->has.token)
        pack_str(&fields, "token", request->token);
    pack_finish(&fields);
    if (fields.failed)
        return fail_memory(error);
    CLEANUP(fd_close) int fd = memfile_from(pack_bytes(&fields), error);
    return fd >= 0 && supervisor_report(client, PACKET_CANCEL_JOB, fd, result, error);
}

bool handle_ping(Client *client, const PingRequest *request, Pack *result, Error *error) {
    (void)client;
    (void)request;
    (void)result;
    (void)error;
    return true;
}

bool handle_ring(Client *client, const RingRequest *request, Pack *result, Error *error) {
    (void)request;
    if (client->link.memory)
        return fail(error, ERR_BAD_ARGUMENT, "this connection already has its ring");
    if ((client->reply_fd = memfile_create("kiln-ring", sizeof(RingMemory), error)) < 0)
        return false;
    client->attach_ring = true;
    task_count(&client->task, COUNTER_RINGS);
    pack_u64(result, "fds", 1);
    pack_bool(result, "watch", true);
    return true;
}
