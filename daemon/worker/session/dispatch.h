/* From one frame to its handler and its answer. */
#pragma once

#include "daemon/worker/session/orders.h"

/* `dropped` says that the quota had no room for the message, and the frame is only its head. */
Course client_serve(Client *client, Str frame, bool dropped);
