#include "daemon/worker/session/reply.h"

#include <stdio.h>

#include "daemon/runtime/poller.h"
#include "daemon/worker/session/greeting.h"
#include "daemon/worker/session/ledger.h"
#include "daemon/worker/session/roster.h"

#define REPLY_KEPT_MAX (2 * MIB)

void client_defer(Client *client, Str method, Error *error) {
    client->deferred = *error;
    error->log = NULL;
    snprintf(client->deferred_method, sizeof client->deferred_method, "%.*s", STR_ARG(method));
}

void client_issue_held(Client *client) {
    Error error;
    client->served_at = 0;
    if (batcher_is_empty(client->batcher) || batcher_flush(client->batcher, false, &error))
        return;
    ending_notice(&client->worker->runtime.ending, &error);
    error.log = NULL;
    error_prefix(&error, "launch");
    client_defer(client, str_from("launch"), &error);
}

void client_flush(Client *client) {
    if (batcher_is_empty(client->batcher))
        return;
    client_issue_held(client);
    ledger_settle(client);
}

bool reply_send(Client *client, uint32_t id) {
    Pack *reply = &client->reply;
    if (reply->failed) {
        Error error = {0};
        (void)fail_memory(&error);
        reply_failure(client, id, &error, NULL);
    }
    if (link_is_congested(&client->link, reply->size)) {
        client_flush(client);
        poller_release(&client->task);
    }
    task_flush(&client->task);
    bool sent =
        !reply->failed &&
        (client->reply_fd >= 0 ? link_send(&client->link, pack_bytes(reply), client->reply_fd)
                               : link_post(&client->link, pack_bytes(reply)));
    if (reply->size > REPLY_KEPT_MAX)
        pack_free(reply);
    charge_refund(&client->reply_charge);
    Error ignored;
    if (sent && client->attach_ring && client->reply_fd >= 0) {
        client->ring_fd = fd_take(&client->reply_fd);
        sent = link_attach_ring(&client->link, client->ring_fd, true, &ignored);
    }
    return sent;
}

void reply_failure(Client *client, uint32_t id, const Error *error, const char *method) {
    fd_close(&client->reply_fd);
    pack_reset(&client->reply);
    message_failure(&client->reply, id, error);
    if (method)
        pack_text(&client->reply, "method", method);
    message_failure_finish(&client->reply);
}

void client_refuse(Client *client, uint32_t id, const Error *error) {
    reply_failure(client, id, error, NULL);
    reply_send(client, id);
}

static void reply_verdict(Client *client, const Message *message, const Verdict *verdict) {
    if (message->type != MESSAGE_REQUEST)
        return;
    Pack *reply = &client->reply;
    pack_reset(reply);
    pack_array(reply, NULL);
    pack_u64(reply, NULL, MESSAGE_REPLY);
    pack_u64(reply, NULL, message->id);
    pack_map(reply, NULL);
    client_pack_loss(client, verdict, true, reply);
    pack_bool(reply, "resume", true);
    message_failure_finish(reply);
    fd_close(&client->reply_fd);
    reply_send(client, message->id);
}

void client_end(Client *client, const Message *message, bool begun) {
    Verdict verdict;
    roster_judge(client, &verdict);
    batcher_drop(client->batcher);
    if (!begun && !verdict.in_flight && !atomic_load(&client->state.memory->unsettled)) {
        link_flush(&client->link);
        roster_park(client);
    }
    atomic_store(&client->state.memory->unsettled, true);
    task_flush(&client->task);
    poller_release(&client->task);
    if (message)
        reply_verdict(client, message, &verdict);
    /* While the neighbours drain, the socket stays open, and later requests must not go unheard. */
    for (;;) {
        Error error = {0};
        Str frame;
        Message next;
        LinkStatus status = link_receive(&client->link, &frame, &error);
        if (status == LINK_EMPTY) {
            link_flush(&client->link);
            atomic_store(&client->busy, false);
            link_sleep(&client->link, -1);
            continue;
        }
        bool is_call = status == LINK_DROPPED
                           ? message_decode_head(frame, &next)
                           : status == LINK_OK &&
                                 document_unpack(&client->document, frame, &error) &&
                                 message_decode(&client->document.root, &next, &error);
        if (!is_call)
            roster_park(client);
        reply_verdict(client, &next, &verdict);
    }
}
