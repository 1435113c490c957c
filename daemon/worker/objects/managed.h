/*
 * `managed` memory. The driver chooses its address, and no other worker can ask for the same. So
 * when the client moves, the bytes go into a slab, which the next worker maps at the old address.
 * From then on the buffer stays on the device.
 */
#pragma once

#include "daemon/worker/client.h"

bool managed_alloc(Stream *stream, Buffer *buffer, Error *error);

/* As in ObjectClass. The first two accept a buffer of any kind. */
bool managed_save(Client *client, Object *object, Error *error);
void managed_unsave(Client *client, Object *object);
bool managed_restore(Client *client, Object *object, Error *error);
