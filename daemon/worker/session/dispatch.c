#include "daemon/worker/session/dispatch.h"

#include "daemon/worker/handlers.h"
#include "daemon/worker/session/ledger.h"
#include "daemon/worker/session/move.h"
#include "daemon/worker/session/reply.h"

/* Decoding a larger message may take megabytes, which are not kept for the next. */
#define DOCUMENT_KEPT_MAX (64 * KIB)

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

/* The error's context is the method, so that it still makes sense when it is told later. */
static bool message_run(Client *client, const Message *message, Method method, Error *error) {
    if (method != METHOD_launch) {
        client_issue_held(client);
        if (client->deferred.code)
            return false;
    }
    uint64_t start = client->served_at ? client->served_at : now_ns();
    client->served_at = 0;
    Task *task = &client->task;
    task_begin(task, method, start);
    task->may_move =
        client->hops < HOPS_MAX && !client_is_isolated(client) && client_can_move(client);
    /* What is posted may be meant for a later message that writes a buffer which others read. */
    task->lasting = message->type == MESSAGE_NOTIFICATION && task->visible_buffers;
    Request request;
    bool succeeded =
        request_decode(method, message->fields, &request, error) &&
        handler_run(client, method, &request, error) &&
        charge_host(task, &client->reply_charge, client->reply.size, error) &&
        (link_has_input(&client->link) || batcher_flush(client->batcher, false, error));
    task_end(task);
    if (!succeeded && task->wants_move)
        return false;
    uint64_t end = now_ns();
    method_tally(client, method, succeeded, end - start);
    /* Posted launches come back to back, where a second look at the clock would show. */
    if (message->type == MESSAGE_NOTIFICATION && !batcher_is_empty(client->batcher))
        client->served_at = end;
    return succeeded || fail_within(error, "%s", method_name(method));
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
    Str result =
        answered ? (Str){client->reply.data + result_at, client->reply.size - result_at} : (Str){0};
    error_clear(&client->deferred);
    ledger_commit(client, message, result);
    return reply_send(client, message->id);
}

static bool message_read_head(Client *client, Str head, Message *message, Error *error) {
    fd_queue_clear(&client->link.fds);
    if (!message_decode_head(head, message))
        return fail(error, ERR_PROTOCOL, "a large message is not a call");
    error_set(error, ERR_QUOTA,
              "%.*s: this user's host_memory quota has no room for so large a message",
              STR_ARG(message->method));
    return true;
}

static bool method_adds_work(Method method) {
    return method != METHOD_sync && method != METHOD_query && method != METHOD_read &&
           method != METHOD_ping && method != METHOD_stats;
}

/* Runs and answers a message. False if it was taken back, to be run in another worker. */
static bool message_serve(Client *client, const Message *message, Method method, Error *error,
                          Course *course) {
    Task *task = &client->task;
    ledger_begin(client, message, method);
    objects_reap(client);
    pack_reset(&client->reply);
    if (message->type == MESSAGE_REQUEST)
        message_reply(&client->reply, message->id);
    else
        pack_map(&client->reply, NULL);
    size_t result_at = client->reply.open[1].header;
    task->wants_move = false;
    bool succeeded =
        !client->deferred.code && !error->code && message_run(client, message, method, error);
    if (!succeeded) {
        ending_notice(&task->runtime->ending, error);
        if (task->cancelled)
            client_stop_work(client);
        /* Launches from before the failure were accepted, so they run. */
        client_issue_held(client);
        if (client_is_ending(client))
            client_end(client, message, ledger_counts(client));
    }
    if (!succeeded && task->wants_move && error->code == ERR_INTERRUPTED) {
        error_clear(error);
        ledger_retract(client);
        return false;
    }
    *course =
        message_answer(client, message, succeeded, result_at, error) ? COURSE_STAY : COURSE_CLOSE;
    return true;
}

Course client_serve(Client *client, Str frame, bool dropped) {
    Error error;
    error.code = ERR_NONE;
    error.log = NULL;
    Message message = {0};
    if (!(dropped ? message_read_head : message_read)(client, frame, &message, &error)) {
        client_refuse(client, message.id, &error);
        return COURSE_CLOSE;
    }
    Method method = METHOD_COUNT;
    if (!error.code && !method_parse(message.method, &method, &error))
        method = METHOD_COUNT;
    /* The main thread begins the end and then looks at `busy`; this does the reverse. */
    atomic_store(&client->busy, true);
    Course course = client_has_orders(client) && !dropped
                        ? client_attend(client, frame, method_adds_work(method))
                        : COURSE_STAY;
    while (course == COURSE_STAY) {
        if (client_is_ending(client))
            client_end(client, &message, false);
        if (message_serve(client, &message, method, &error, &course))
            break;
        course = client_move_on(client, frame);
    }
    free(error.log);
    fd_close(&client->request_fd);
    fd_close(&client->reply_fd);
    client->attach_ring = client->compiled_anew = false;
    client->hops = 0;
    if (frame.size > DOCUMENT_KEPT_MAX || dropped) {
        document_free(&client->document);
        link_trim(&client->link);
    }
    atomic_store_explicit(&client->busy, false, memory_order_release);
    return course;
}
