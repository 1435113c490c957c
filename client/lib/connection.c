/*
 * Sending. Nothing is sent while a request is outstanding, even one whose caller was interrupted,
 * so the two ends can never both block on full queues.
 */
#include <errno.h>
#include <fcntl.h>

#include "client/lib/state.h"

enum {
    RING_AFTER = 12, /* messages; a process that sends fewer is better off without a ring */
    LOG_SIZE_MAX = 1 << 20,
    PACK_KEPT_MAX = 4 << 20,
};

/* Awaits the outstanding request's reply. If the link ends instead, it sets k->ended. */
static kiln_code reply_receive(kiln *k, Message *reply) {
    kiln_code code = wait_message(k, &k->link, 0, k->awaited != AWAIT_NONE, reply);
    if (code == KILN_CANCELLED)
        return code;
    if (code == KILN_DISCONNECTED)
        *reply = (Message){0};
    else if (code)
        return session_abandon(k, code);
    k->ended = code || map_bool(reply->error, "resume");
    if (k->ended)
        return KILN_OK;
    if (!reply->id && reply->error)
        return session_abandon(k, report_wire_error(k, reply->error));
    if (!k->awaited || reply->id != k->last_id)
        return session_abandon(k, connection_fail(k, KILN_PROTOCOL, "a reply answers no request"));
    k->awaited = AWAIT_NONE;
    log_restart(&k->log, k->log.first + k->log.count + 1);
    fd_close(&k->received_fd);
    if (map_u64(reply->fields, "fds")) {
        k->received_fd = fd_queue_take(&k->link.fds);
        fd_queue_clear(&k->link.fds);
    }
    report_output(k, map_str(reply->fields, "output"));
    return KILN_OK;
}

/* A peer that is gone is no failure here: what it said last is still to be read. */
static kiln_code message_send(kiln *k, Str message, int fd, bool *delivered) {
    *delivered = link_send(&k->link, message, fd);
    if (*delivered || k->link.closed || errno == EPIPE || errno == ECONNRESET)
        return KILN_OK;
    connection_fail(k, KILN_DISCONNECTED, "cannot send to kilnd: %s", strerror(errno));
    return session_abandon(k, KILN_DISCONNECTED);
}

static kiln_code request_send(kiln *k, Awaited purpose, uint32_t id, Str message, int fd) {
    bool delivered;
    k->awaited = purpose;
    k->last_id = id;
    atomic_store_explicit(&k->cancel_asked, false, memory_order_relaxed);
    return message_send(k, message, fd, &delivered);
}

static uint32_t id_next(const kiln *k) {
    return k->last_id == UINT32_MAX ? 1 : k->last_id + 1;
}

/* A request of the library's own. */
static kiln_code own_request_send(kiln *k, Awaited purpose, const char *method) {
    CLEANUP(pack_free) Pack pack = {0};
    message_request(&pack, id_next(k), method);
    pack_finish(&pack);
    if (pack.failed)
        return report_no_memory(k);
    return request_send(k, purpose, id_next(k), pack_bytes(&pack), -1);
}

static kiln_code ring_attach(kiln *k) {
    CLEANUP(fd_close) int fd = fd_take(&k->received_fd);
    Error error;
    if (link_attach_ring(&k->link, fd, false, &error))
        return KILN_OK;
    return session_abandon(k, report_error(k, &error));
}

/* Whether an answer only says that kiln_cancel has stopped a call that the caller had given up. */
static bool cancel_is_known(const kiln *k, Awaited purpose, Value error) {
    return purpose == AWAIT_CALL && atomic_load(&k->cancel_asked) &&
           error_code_parse(map_str(error, "code")) == ERR_CANCELLED &&
           !(report_losses(error) & ~(unsigned)KILN_LOST_WORK);
}

/*
 * Receives a reply that no caller awaits. A sync that was answered early cannot tell of the cancel
 * that followed it, so a plain one takes its place.
 */
static kiln_code reply_collect(kiln *k, Message *reply) {
    kiln_code code = reply_receive(k, reply);
    if (code || !atomic_load(&k->cancel_asked) || !watch_is_offered(reply->fields))
        return code;
    code = own_request_send(k, AWAIT_CALL, "sync");
    atomic_store(&k->cancel_asked, true);
    return code ? code : reply_receive(k, reply);
}

/* Brings the link to rest: alive, with no request outstanding. No caller awaits this reply. */
static kiln_code settle(kiln *k) {
    Awaited purpose = k->awaited;
    Message reply = {0};
    kiln_code code = purpose && !k->ended ? reply_collect(k, &reply) : KILN_OK;
    if (code)
        return code;
    bool known = cancel_is_known(k, purpose, reply.error);
    if (recovery_can_wait(reply.error)) {
        code = recovery_postpone(k, reply.error);
        if (!known)
            return code;
    }
    if (k->ended)
        return recovery_run(k, &(Fate){0});
    if (known)
        return KILN_OK;
    if (map_get(reply.error, "method")) {
        map_error(reply.error, &k->refusal);
        report_origin(&k->refusal, map_str(reply.error, "method"));
    } else if (purpose == AWAIT_RING) {
        k->options.no_ring = reply.error != NULL;
        k->watch.offered = map_bool(reply.fields, "watch");
        return reply.error ? KILN_OK : ring_attach(k);
    }
    return KILN_OK;
}

static kiln_code own_request(kiln *k, Awaited purpose, const char *method) {
    kiln_code code = own_request_send(k, purpose, method);
    return code ? code : settle(k);
}

/* Once granted, a ring is the only way to the worker, so there must be room for its descriptor. */
static bool ring_is_due(kiln *k) {
    if (k->link.memory || k->options.no_ring || k->log.first + k->log.count < RING_AFTER)
        return false;
    CLEANUP(fd_close) int spare = fcntl(k->link.socket, F_DUPFD_CLOEXEC, 0);
    k->options.no_ring = spare < 0;
    return spare >= 0;
}

kiln_code connection_check(kiln *k) {
    if (k->generation != process_generation)
        return connection_fail(k, KILN_FORKED,
                               "this connection belongs to the parent process; "
                               "connect again after fork");
    if (k->closed.code)
        return connection_fail(k, KILN_DISCONNECTED, "not connected: %s", k->closed.message);
    return KILN_OK;
}

/* Ends the message being built. One past the limits would cost the connection, so it stays here. */
static kiln_code message_finish(kiln *k) {
    pack_finish(&k->pack);
    if (k->pack.failed)
        return report_no_memory(k);
    FrameScanner scanner = {0};
    Error error;
    if (k->pack.size > FRAME_ELEMENTS_MAX &&
        frame_scan(&scanner, pack_bytes(&k->pack), FRAME_SIZE_MAX, &error) == FRAME_REFUSED)
        return report_error(k, &error);
    return connection_check(k);
}

/* All that must happen before the finished message may go out. */
static kiln_code send_prepare(kiln *k) {
    kiln_code code = k->awaited || k->ended ? settle(k) : KILN_OK;
    if (!code && k->held_loss.size)
        code = recovery_report_held(k);
    if (!code && k->options.interrupt)
        code = wait_room(k, k->pack.size);
    if (!code && !k->refusal.code && ring_is_due(k))
        code = own_request(k, AWAIT_RING, "ring");
    if (!code && k->log.messages.size > LOG_SIZE_MAX)
        code = own_request(k, AWAIT_PING, "ping");
    return code;
}

static Pack *message_begin(kiln *k, const char *method) {
    if (k->pack.capacity > PACK_KEPT_MAX)
        pack_free(&k->pack);
    pack_reset(&k->pack);
    k->method = method;
    return &k->pack;
}

/* As no two requests are ever outstanding, one of the library's own may use the same id. */
Pack *connection_request(kiln *k, const char *method) {
    k->request_id = id_next(k);
    message_request(message_begin(k, method), k->request_id, method);
    return &k->pack;
}

Pack *connection_notice(kiln *k, const char *method) {
    if (k->options.checked && !k->recording)
        return connection_request(k, method);
    Pack *pack = message_begin(k, method);
    if (k->recording) {
        pack_array(pack, NULL);
        pack_text(pack, NULL, method);
        pack_map(pack, NULL);
    } else {
        message_notification(pack, method);
    }
    return pack;
}

/* Sends the request until some worker begins it. */
static kiln_code request_exchange(kiln *k, int fd, Message *reply) {
    for (int round = 0; round < RECOVERIES_MAX; round++) {
        kiln_code code = request_send(k, AWAIT_CALL, k->request_id, pack_bytes(&k->pack), fd);
        if (!code)
            code = reply_receive(k, reply);
        if (code || !k->ended)
            return code;
        if (recovery_can_wait(reply->error))
            return recovery_postpone(k, reply->error);
        CLEANUP(error_clear) Error cause = {0};
        if (reply->error)
            map_error(reply->error, &cause);
        else
            error_set(&cause, ERR_INTERRUPTED,
                      "the worker ended during %s, which may or may not have taken effect",
                      k->method);
        Fate fate = {0};
        code = recovery_run(k, &fate);
        *reply = (Message){.fields = fate.result};
        if (code || fate.result)
            return code;
        if (fate.begun)
            return report_error(k, &cause);
    }
    return recovery_give_up(k);
}

static bool method_is_among(const char *method, const char *const *methods) {
    while (*methods && strcmp(*methods, method) != 0)
        methods++;
    return *methods;
}

static kiln_code fail_recording(kiln *k) {
    return connection_fail(k, KILN_BAD_ARGUMENT,
                           "%s cannot be part of a graph; end the graph first", k->method);
}

kiln_code connection_call_passing(kiln *k, int fd, Value *result) {
    static const char *const unordered[] = {
        "alloc", "open",     "export", "compile",       "link",  "load",
        "fetch", "describe", "kernel", "stream",        "event", "ping",
        "list",  "stats",    "jobs",   "get_attribute", NULL};
    if (k->recording && !method_is_among(k->method, unordered))
        return fail_recording(k);
    kiln_code code = message_finish(k);
    if (!code)
        code = send_prepare(k);
    if (!code && k->refusal.code) {
        code = report_error(k, &k->refusal);
        error_clear(&k->refusal);
    }
    Message reply = {0};
    if (!code)
        code = request_exchange(k, fd, &reply);
    if (!code && reply.error)
        code = report_wire_error(k, reply.error);
    if (result)
        *result = code ? NULL : reply.fields;
    return code;
}

kiln_code connection_call(kiln *k, Value *result) {
    return connection_call_passing(k, -1, result);
}

kiln_code connection_create(kiln *k, const char *key, kiln_handle *handle) {
    if (connection_lacks(k, handle, key))
        return KILN_BAD_ARGUMENT;
    Value result = NULL;
    kiln_code code = connection_call(k, &result);
    *handle = map_u64(result, key);
    return code;
}

static kiln_code step_record(kiln *k) {
    static const char *const recordable[] = {"launch", "copy", "fill", NULL};
    if (!method_is_among(k->method, recordable))
        return fail_recording(k);
    pack_encoded(&k->steps, NULL, pack_bytes(&k->pack));
    return k->steps.failed ? report_no_memory(k) : KILN_OK;
}

static kiln_code notice_send(kiln *k) {
    pack_encoded(&k->log.messages, NULL, pack_bytes(&k->pack));
    if (k->log.messages.failed) {
        k->log.messages.failed = false;
        return report_no_memory(k);
    }
    k->log.count++;
    bool delivered;
    kiln_code code = message_send(k, pack_bytes(&k->pack), -1, &delivered);
    if (code || delivered)
        return code;
    Message last_words;
    code = reply_receive(k, &last_words);
    return code ? code : settle(k);
}

kiln_code connection_post(kiln *k) {
    if (k->options.checked && !k->recording)
        return connection_call(k, NULL);
    kiln_code code = message_finish(k);
    if (code || k->recording)
        return code ? code : step_record(k);
    code = send_prepare(k);
    /* A refusal that one of the library's own requests collected drops later posted calls, as it
     * would in the daemon. */
    return code || k->refusal.code ? code : notice_send(k);
}
