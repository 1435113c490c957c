/* What a client is told: answers, failures that wait for its next request, and last words. */
#pragma once

#include "daemon/worker/client.h"

/* Keeps a failure for the next request. Takes over the error, log and all. */
void client_defer(Client *client, Str method, Error *error);
/* Issues launches that are held. A failure is deferred. Only the second updates the ledger. */
void client_issue_held(Client *client);
void client_flush(Client *client);

/* Replaces the reply by a failure. `method` names the notification that failed, or is NULL. */
void reply_failure(Client *client, uint32_t id, const Error *error, const char *method);
/* False if the connection must close. */
bool reply_send(Client *client, uint32_t id);
/* Tells the client why its connection is about to close. */
void client_refuse(Client *client, uint32_t id, const Error *error);

/* Whether the client is doomed or the worker's end has begun. */
static inline bool client_is_ending(const Client *client) {
    return atomic_load(&client->task.doomed) || ending_cause(&client->worker->runtime.ending);
}

/*
 * Once that is so: a client that is harmed hears it in the answer to `message` (NULL for none) and
 * to each later request. Any other hears nothing, and sends its message again once it has resumed.
 * `begun` says that the message counts as served.
 */
_Noreturn void client_end(Client *client, const Message *message, bool begun);
