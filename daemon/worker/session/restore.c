#include "daemon/worker/session/restore.h"

#include "daemon/worker/handlers.h"
#include "daemon/worker/handlers/graphs.h"

static const ObjectClass *const classes[OBJECT_TYPE_COUNT] = {
    [OBJECT_BUFFER] = &buffer_class, [OBJECT_MODULE] = &module_class,
    [OBJECT_STREAM] = &stream_class, [OBJECT_EVENT] = &event_class,
    [OBJECT_GRAPH] = &graph_class,
};

bool client_restore(Client *client, Error *error) {
    int fd = -1;
    return uplink_call(&client->task, &(Packet){.type = PACKET_STATE, .client = client->id}, -1,
                       &fd, error) &&
           state_open(&client->state, fd, error) && objects_restore(client, classes, error);
}
