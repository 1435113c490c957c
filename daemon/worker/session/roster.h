/*
 * The worker's clients as other threads see them, and how they all come to an end.
 *
 * A kernel can be stopped only by ending the process. When one must be, its client is doomed and
 * the worker condemned. The other clients move out as their work drains, and the end begins once
 * all who are left are doomed or parked.
 */
#pragma once

#include "daemon/worker/client.h"

/* Call it before any client's thread starts. */
void roster_open(Worker *worker);
void roster_add(Client *client);
void roster_remove(Client *client);
bool roster_is_empty(Roster *roster);
/* Whether any client is being served. */
bool roster_is_busy(Roster *roster);
/* Whether ending the worker would cost a client other than this one more than a move. */
bool roster_has_anchored(const Client *except);

/* For the client's thread: its state is this worker's to write from now on, or no longer. */
void roster_settle(Client *client);
/* False once the worker's end has begun. */
bool roster_unsettle(Client *client);
/* For the client's thread, when it can do no more here. */
_Noreturn void roster_park(Client *client);

/* These pass the supervisor's orders on. A client that is not here is ignored. */
void roster_cancel(Worker *worker, uint64_t id, uint64_t task);
void roster_gather(Worker *worker, uint64_t id);
void roster_evacuate(Worker *worker);
/* Dooms the client that the End names, and condemns the worker. */
void roster_condemn(Worker *worker, const End *end);

/* What it means for this client that it is doomed, or that the end has begun. */
void roster_judge(const Client *client, Verdict *verdict);
/* Leaves each client's last output in its state, and holds everyone else up for good. */
void roster_close(Worker *worker);
