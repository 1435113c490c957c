/* Rebuilds a client's handles from the state that another worker left. */
#pragma once

#include "daemon/worker/client.h"

bool client_restore(Client *client, Error *error);
