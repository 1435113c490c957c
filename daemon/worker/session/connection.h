/*
 * The part of a moving client that is no object: its half-read messages and unsent replies, the
 * message that is to be served next, an untold failure, and so on. It travels in the state, as a
 * msgpack map that may gain optional fields.
 */
#pragma once

#include "daemon/worker/client.h"

/* `frame` has been received and not served; it may be empty. */
bool connection_save(Client *client, Str frame, Error *error);
/* In the next worker. */
bool connection_restore(Client *client, Error *error);
/* Removes the record, once one worker or the other serves the client again. */
void connection_forget(Client *client);
