/* Which device and which worker a session gets. A user's clients share a worker on each device. */
#pragma once

#include "daemon/supervisor/clients/sessions.h"
#include "daemon/supervisor/workers/fleet.h"

/* Gives a worker, or a refusal, to each session that waits and can have one now. */
void placement_run(Sessions *sessions, Fleet *fleet);
/* Where a live session should move, or NULL with the reason why it should stay. */
Worker *placement_for_move(Fleet *fleet, const Session *session, MoveReason reason, Error *error);
