/*
 * Who most likely caused a worker's end. The driver does not say which kernel faulted, so every
 * client with a kernel in flight is a suspect, but only the likeliest of them gets a strike.
 *
 * A client with two strikes resumes in a worker of its own. One that reconnects instead would start
 * clean, so for a while newcomers that resemble it are put on probation: they share a second
 * worker, away from the user's other clients.
 */
#pragma once

#include "daemon/supervisor/workers/worker.h"

/* Call for a worker that has ended, while it still lists its sessions. */
void blame_lay(const Worker *worker);
bool session_is_incorrigible(const Session *session);
/* Whether a newcomer resembles the user's last culprit in a way that no client of `home` does. */
bool session_needs_probation(const Session *session, const Worker *home);
/* Whether the user's last culprit is still remembered. */
bool user_has_offender(const User *user);
