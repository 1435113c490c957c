/* Streams and events. */
#include "client/lib/state.h"

kiln_code kiln_ping(kiln *k) {
    connection_request(k, "ping");
    return connection_call(k, NULL);
}

kiln_code kiln_sync(kiln *k) {
    return kiln_sync_stream(k, 0, 0);
}

/* `key` names the handle, or is NULL for all of the client's work. */
static Pack *sync_begin(kiln *k, const char *key, kiln_handle handle, uint32_t timeout_ms) {
    Pack *pack = connection_request(k, "sync");
    if (key)
        pack_u64(pack, key, handle);
    pack_nonzero(pack, "timeout_ms", timeout_ms);
    return pack;
}

static kiln_code sync_run(kiln *k, const char *key, kiln_handle handle, uint32_t timeout_ms) {
    Value result = NULL;
    watch_ask(k, sync_begin(k, key, handle, timeout_ms));
    kiln_code code = connection_call(k, &result);
    if (code || watch_finish(k, result))
        return code;
    sync_begin(k, key, handle, timeout_ms);
    return connection_call(k, NULL);
}

kiln_code kiln_sync_stream(kiln *k, kiln_stream stream, uint32_t timeout_ms) {
    return sync_run(k, stream ? "stream" : NULL, stream, timeout_ms);
}

kiln_code kiln_sync_event(kiln *k, kiln_event event, uint32_t timeout_ms) {
    return sync_run(k, "event", event, timeout_ms);
}

static kiln_code query_finish(kiln *k, bool *done) {
    if (LACKS(k, done))
        return KILN_BAD_ARGUMENT;
    Value result = NULL;
    kiln_code code = connection_call(k, &result);
    *done = map_bool(result, "done");
    return code;
}

kiln_code kiln_query_stream(kiln *k, kiln_stream stream, bool *done) {
    pack_nonzero(connection_request(k, "query"), "stream", stream);
    return query_finish(k, done);
}

kiln_code kiln_query_event(kiln *k, kiln_event event, bool *done) {
    pack_u64(connection_request(k, "query"), "event", event);
    return query_finish(k, done);
}

kiln_code kiln_create_stream(kiln *k, int priority, kiln_stream *stream) {
    pack_i64(connection_request(k, "stream"), "priority", priority);
    return connection_create(k, "stream", stream);
}

kiln_code kiln_create_event(kiln *k, kiln_event *event) {
    connection_request(k, "event");
    return connection_create(k, "event", event);
}

static kiln_code event_post(kiln *k, const char *method, kiln_event event, kiln_stream stream) {
    Pack *pack = connection_notice(k, method);
    pack_u64(pack, "event", event);
    pack_nonzero(pack, "stream", stream);
    return connection_post(k);
}

kiln_code kiln_record(kiln *k, kiln_event event, kiln_stream stream) {
    return event_post(k, "record", event, stream);
}

kiln_code kiln_wait(kiln *k, kiln_event event, kiln_stream stream) {
    return event_post(k, "wait", event, stream);
}

kiln_code kiln_elapsed(kiln *k, kiln_event start, kiln_event stop, double *ms) {
    if (LACKS(k, ms))
        return KILN_BAD_ARGUMENT;
    Pack *pack = connection_request(k, "elapsed");
    pack_u64(pack, "start", start);
    pack_u64(pack, "stop", stop);
    Value result = NULL;
    kiln_code code = connection_call(k, &result);
    *ms = map_f64(result, "ms");
    return code;
}
