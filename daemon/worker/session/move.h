/*
 * Moving a client to another worker while both live. The client keeps its socket and its ring, and
 * notices nothing.
 *
 * With none of the client's work in flight, this worker saves in the state all that only it holds,
 * and asks the supervisor to move the session. The next worker rebuilds the client from the state
 * and reports that it is ready. Only then does this one let go, so a move that fails at any step
 * leaves the client where it was.
 */
#pragma once

#include "daemon/worker/client.h"

/* Whether anything but work in flight keeps the client here for now. */
bool client_can_move(const Client *client);
/*
 * `frame` is the message to serve next, or empty. After a success the client's state, socket and
 * memory are another worker's, and the client must only be freed.
 */
bool client_move_out(Client *client, MoveReason reason, Str frame);
/* The counterpart, which takes the place of the answer to hello. */
bool client_move_in(Client *client, Error *error);
