#include "daemon/supervisor/greeting.h"

#include "daemon/supervisor/clients/access.h"
#include "daemon/supervisor/reports/stats.h"
#include "daemon/supervisor/workers/jobs.h"

static bool hello_read(const Message *request, HelloRequest *hello, Error *error) {
    /* The version goes first, since another one may have other fields. */
    if (map_get(request->fields, "version") &&
        map_u64(request->fields, "version") != PROTOCOL_VERSION)
        return fail(error, ERR_PROTOCOL, "hello: this daemon speaks protocol version %d",
                    PROTOCOL_VERSION);
    return hello_request_decode(request->fields, hello, error) || fail_within(error, "hello");
}

/* Packs the answer to a request that opens no session. Root may ask even where it may not work. */
static bool question_answer(Supervisor *supervisor, Peer *peer, const Message *request,
                            Error *error) {
    const User *asker = peer->user;
    Pack *reply = &peer->reply;
    if (asker->uid != 0 && !access_check(&supervisor->core.config, asker->uid, error))
        return false;
    /* A client that gave up on cancelling its own work may have started other work since. */
    if (map_get(request->fields, "token") && peer_has_closed(peer))
        return fail(error, ERR_INTERRUPTED, "cancel: the client has stopped waiting");
    message_reply(reply, request->id);
    if (str_is(request->method, "cancel"))
        return jobs_cancel(&supervisor->fleet, asker, request->fields, reply, error) ||
               fail_within(error, "cancel");
    if (str_is(request->method, "jobs")) {
        jobs_pack(&supervisor->fleet, asker, reply);
        return jobs_request_decode(request->fields, &(JobsRequest){0}, error) ||
               fail_within(error, "jobs");
    }
    pack_u64(reply, "version", PROTOCOL_VERSION);
    pack_map(reply, "stats");
    stats_pack(supervisor, asker, reply);
    return true;
}

static bool request_check(const Message *request, HelloRequest *hello, Error *error) {
    bool is_request = request->type == MESSAGE_REQUEST;
    if (is_request && str_is(request->method, "hello"))
        return hello_read(request, hello, error);
    return (is_request && (str_is(request->method, "jobs") || str_is(request->method, "cancel"))) ||
           fail(error, ERR_PROTOCOL, "a connection must begin with the request hello");
}

bool greeting_serve(Supervisor *supervisor, Peer *peer, const Message *request) {
    HelloRequest hello = {0};
    Error error = {0};
    bool sound = request_check(request, &hello, &error);
    bool wants_session = str_is(request->method, "hello") && !hello.stats;
    if (!sound || !(wants_session ? access_check(&supervisor->core.config, peer->user->uid, &error)
                                  : question_answer(supervisor, peer, request, &error)))
        peer_refuse(peer, &error);
    else if (wants_session)
        session_hello(&supervisor->sessions, peer, &hello);
    else
        peer_answer(peer);
    return wants_session;
}
