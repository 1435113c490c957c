/* From one frame to its handler and its answer. */
#pragma once

#include "daemon/worker/client.h"

/* Serves one frame; false if the connection must close. */
bool client_serve(Client *client, Str frame);
/* Issues launches that are held. A failure is told with the next request. */
void client_flush(Client *client);
/* Tells the client why its connection is about to close. */
void client_refuse(Client *client, uint32_t id, const Error *error);
