/* The worker's clients, as the main thread sees them, and how they all come to an end. */
#pragma once

#include "daemon/worker/client.h"

void roster_add(Client *client);
void roster_remove(Client *client);
bool roster_is_empty(Roster *roster);
/* Whether any client is being served. */
bool roster_is_busy(Roster *roster);

/* Once the end has begun: what it means for this client. Its output is gathered by then. */
void roster_judge(const Client *client, Verdict *verdict);
/* Leaves each client's last output in its state, and holds everyone else up for good. */
void roster_close(Worker *worker);
