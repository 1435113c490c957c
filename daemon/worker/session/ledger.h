/*
 * What the state says about the client's messages, so that after a worker's end none is lost or
 * run twice. Most messages count as served once they have begun. Those that only make a handle or
 * a name count once they are complete: an unfinished one is undone, and the client sends it again.
 */
#pragma once

#include "daemon/worker/client.h"

/* `method` is METHOD_COUNT if the message names none. */
void ledger_begin(Client *client, const Message *message, Method method);
/* Whether the message under way counts as served already. */
bool ledger_counts(const Client *client);
/* Takes back a message that has had no effect. */
void ledger_retract(Client *client);
/* Call it before the answer goes out. `result` is its map if the message succeeded. */
void ledger_commit(Client *client, const Message *message, Str result);
/* Notes whether launches are held back or a failure is untold. */
void ledger_settle(Client *client);

/* In the next worker, before the handles are restored: finishes or undoes the last message. */
bool ledger_recover(Client *client, Error *error);
/* Adds `received`, `last_id` and any `result` to `resumed`. */
void ledger_pack(const Client *client, Pack *pack);
/* Starts counting anew, for a new connection. */
void ledger_restart(Client *client);
