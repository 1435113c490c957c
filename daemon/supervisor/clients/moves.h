/*
 * Moves: a live connection passes from one worker to another, and its client notices nothing.
 *
 * The old worker saves the client's state and calls PACKET_MOVE. It keeps everything until that is
 * answered, which happens once the new worker has taken the client or has failed to. A session can
 * also be parked: its connection then rests with the supervisor until a worker is found for it.
 */
#pragma once

#include "daemon/supervisor/clients/sessions.h"

/* Offers a live or parked session to `target`. A live one's `move` must hold its call and ring. */
void move_begin(Session *session, Worker *target);
/* The target has taken it. */
void move_finish(Session *session);
/*
 * The target has refused it or, with `may_retry`, has ended. The session stays in its old worker if
 * that still exists.
 */
void move_fail(Sessions *sessions, Session *session, const Error *error, bool may_retry);

/* Takes a live session from its worker, as a move would, but gives it to no other yet. */
void move_park(Sessions *sessions, Session *session);
/* The same for a session that has a peer and no worker. */
void session_park(Sessions *sessions, Session *session);
/* No worker will take a parked session, so its client must resume by hello. */
void move_give_up(Sessions *sessions, Session *session, const Error *error);
