#include "daemon/worker/session/dispatch.h"

#include <stdio.h>

#include "daemon/runtime/wait.h"
#include "daemon/worker/handlers.h"
#include "daemon/worker/session/greeting.h"
#include "daemon/worker/session/ledger.h"
#include "daemon/worker/session/roster.h"

#define REPLY_KEPT_MAX (2 * MIB)

#define HANDLER_CASE(method, Type, LIST) \
    case METHOD_##method:                \
        return handle_##method(client, &request->method, &client->reply, error);

static bool handler_run(Client *client, Method method, const Request *request, Error *error) {
    switch (method) {
        REQUESTS(HANDLER_CASE)
    default:
        return fail(error, ERR_INTERNAL, "method %d has no handler", method);
    }
}

static void method_tally(Client *client, Method method, bool succeeded, uint64_t nanoseconds) {
    MethodTally *tally = &task_device(&client->task)->board->tally.methods[method];
    unsigned bucket = 0;
    for (uint64_t bound = NS_PER_US; nanoseconds > bound && bucket < LATENCY_BUCKETS - 1;
         bound *= 4)
        bucket++;
    atomic_fetch_add_explicit(&tally->buckets[bucket], 1, memory_order_relaxed);
    atomic_fetch_add_explicit(&tally->nanoseconds, nanoseconds, memory_order_relaxed);
    if (!succeeded)
        atomic_fetch_add_explicit(&tally->errors, 1, memory_order_relaxed);
}

/* Takes over the error, log and all. */
static void client_defer(Client *client, Str method, Error *error) {
    client->deferred = *error;
    error->log = NULL;
    snprintf(client->deferred_method, sizeof client->deferred_method, "%.*s", STR_ARG(method));
}

static void client_issue_held(Client *client) {
    Error error;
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

/* The error's context is the method, so that it still makes sense when it is told later. */
static bool message_run(Client *client, const Message *message, Method method, Error *error) {
    if (method != METHOD_launch) {
        client_issue_held(client);
        if (client->deferred.code)
            return false;
    }
    uint64_t start = now_ns();
    task_begin(&client->task, method, start);
    Request request;
    bool succeeded =
        request_decode(method, message->fields, &request, error) &&
        handler_run(client, method, &request, error) &&
        (link_has_input(&client->link) || batcher_flush(client->batcher, false, error));
    task_end(&client->task);
    method_tally(client, method, succeeded, now_ns() - start);
    return succeeded || fail_within(error, "%s", method_name(method));
}

static bool reply_send(Client *client, uint32_t id) {
    Pack *reply = &client->reply;
    if (reply->failed) {
        Error error = {0};
        (void)fail_memory(&error);
        pack_reset(reply);
        message_failure(reply, id, &error);
        message_failure_finish(reply);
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
    if (reply->capacity > REPLY_KEPT_MAX)
        pack_free(reply);
    Error ignored;
    if (sent && client->attach_ring && client->reply_fd >= 0)
        sent = link_attach_ring(&client->link, client->reply_fd, true, &ignored);
    return sent;
}

static void reply_failure(Client *client, uint32_t id, const Error *error, const char *method) {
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

/*
 * The worker is ending. A client that it harms hears so in the answer to each request that is
 * pending; any other hears nothing, and sends its message again once it has resumed.
 */
static _Noreturn void client_end(Client *client, Message *message, bool begun) {
    Verdict verdict;
    roster_judge(client, &verdict);
    if (begun || verdict.in_flight || atomic_load(&client->state.memory->unsettled)) {
        atomic_store(&client->state.memory->unsettled, true);
        Error error = {0};
        Str frame;
        do
            reply_verdict(client, message, &verdict);
        while (link_receive(&client->link, &frame, &error) == LINK_OK &&
               document_unpack(&client->document, frame, &error) &&
               message_decode(&client->document.root, message, &error));
    }
    link_flush(&client->link);
    atomic_store(&client->busy, false);
    ending_park();
}

/* False if the connection must close. A sound envelope around a bad call only sets the error. */
static bool message_read(Client *client, Str frame, Message *message, Error *error) {
    FdQueue *fds = &client->link.fds;
    if (!document_unpack(&client->document, frame, error) ||
        (!message_decode(&client->document.root, message, error) && !message->has_envelope))
        return false;
    if (message->type == MESSAGE_REPLY)
        return fail(error, ERR_PROTOCOL, "the daemon asks nothing, so it takes no replies");
    if (fds->dropped && fds->count >= FRAME_FDS_MAX) {
        message->id = 0;
        return fail(error, ERR_LIMIT, "too many descriptors were sent");
    }
    if (fds->count && map_u64(message->fields, "fds"))
        client->request_fd = fd_queue_take(fds);
    return true;
}

static bool message_answer(Client *client, const Message *message, bool succeeded, size_t result_at,
                           Error *error) {
    if (message->type == MESSAGE_NOTIFICATION) {
        if (!succeeded && !client->deferred.code)
            client_defer(client, message->method, error);
        ledger_commit(client, message, (Str){0});
        return true;
    }
    if (client->deferred.code)
        reply_failure(client, message->id, &client->deferred, client->deferred_method);
    else if (!succeeded)
        reply_failure(client, message->id, error, NULL);
    else
        pack_finish(&client->reply);
    bool answered = succeeded && !client->deferred.code && !client->reply.failed;
    Str result = {client->reply.data + result_at, client->reply.size - result_at};
    error_clear(&client->deferred);
    ledger_commit(client, message, answered ? result : (Str){0});
    return reply_send(client, message->id);
}

bool client_serve(Client *client, Str frame) {
    Error error;
    error.code = ERR_NONE;
    error.log = NULL;
    Message message = {0};
    if (!message_read(client, frame, &message, &error)) {
        client_refuse(client, message.id, &error);
        return false;
    }
    /* The main thread begins the end and then looks at `busy`; this does the reverse. */
    atomic_store(&client->busy, true);
    if (ending_cause(&client->worker->runtime.ending))
        client_end(client, &message, false);
    Method method = METHOD_COUNT;
    if (!error.code && !method_parse(message.method, &method, &error))
        method = METHOD_COUNT;
    ledger_begin(client, &message, method);

    objects_reap(client);
    pack_reset(&client->reply);
    message_reply(&client->reply, message.id);
    size_t result_at = client->reply.open[1].header;
    bool succeeded =
        !client->deferred.code && !error.code && message_run(client, &message, method, &error);
    if (!succeeded) {
        ending_notice(&client->worker->runtime.ending, &error);
        /* Launches from before the failure were accepted, so they run. */
        client_issue_held(client);
        if (ending_cause(&client->worker->runtime.ending))
            client_end(client, &message, ledger_counts(client));
    }
    bool open = message_answer(client, &message, succeeded, result_at, &error);
    free(error.log);
    fd_close(&client->request_fd);
    fd_close(&client->reply_fd);
    client->attach_ring = false;
    atomic_store_explicit(&client->busy, false, memory_order_release);
    return open;
}
