/*
 * libkiln against a scripted daemon, which can die at any chosen message. The script runs in a
 * child and fails unless exactly the expected messages come. `record` carries the numbers.
 */
#include <sys/socket.h>
#include <sys/un.h>

#include "tests/support/client.h"

typedef struct {
    int listener;
    Link link;
    Document document;
    Message message;
} Peer;

static Peer peer;
static pid_t script_pid;
static char socket_path[PATH_MAX];

static bool peer_receive(void) {
    Str frame;
    Error error = {0};
    LinkStatus status;
    while ((status = link_receive(&peer.link, &frame, &error)) == LINK_EMPTY)
        link_sleep(&peer.link, -1);
    if (status == LINK_CLOSED)
        return false;
    check_ok(status == LINK_OK && document_unpack(&peer.document, frame, &error) &&
                 message_decode(&peer.document.root, &peer.message, &error),
             &error);
    return true;
}

static void expect(const char *method) {
    check(peer_receive(), "the client left before its %s", method);
    check(str_is(peer.message.method, method), "expected %s, not %s", method,
          value_show(&peer.document.root));
}

static void expect_records(uint64_t first, uint64_t last) {
    for (uint64_t event = first; event <= last; event++) {
        expect("record");
        check_int(map_u64(peer.message.fields, "event"), ==, event);
    }
}

static void send_reply(uint32_t id, const char *error_and_result) {
    CLEANUP(pack_free) Pack pack = {0};
    CLEANUP(pointer_free) char *text = NULL;
    check_int(asprintf(&text, "[1, %u, %s]", id, error_and_result), >, 0);
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wformat-nonliteral"
    pack_format(&pack, text, 0);
#pragma GCC diagnostic pop
    check(link_send(&peer.link, pack_bytes(&pack), -1), "the client left before its answer");
}

static void answer(const char *error_and_result) {
    send_reply(peer.message.id, error_and_result);
}

static void serve(const char *method) {
    expect(method);
    answer("nil, {}");
}

/* Ends the present connection, if any, and awaits the next one's hello. */
static void die_and_accept(void) {
    link_close(&peer.link);
    link_open(&peer.link, accept(peer.listener, NULL, NULL));
    expect("hello");
}

static void die_and_resume(unsigned received, const char *error) {
    die_and_accept();
    check(str_is(map_str(peer.message.fields, "resume"), "secret"), "the token is missing");
    char text[256];
    snprintf(text, sizeof text, "nil, {token: secret, resumed: {received: %u, error: %s}}",
             received, error);
    answer(text);
}

static kiln *script_start(void (*script)(void), bool ring) {
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    scratch_path(socket_path, "scripted.sock");
    check_int(strlen(socket_path), <, sizeof address.sun_path);
    memcpy(address.sun_path, socket_path, strlen(socket_path));
    unlink(socket_path);
    CLEANUP(fd_close) int listener = socket(AF_UNIX, SOCK_STREAM, 0);
    check_int(bind(listener, (struct sockaddr *)&address, sizeof address), ==, 0);
    check_int(listen(listener, 4), ==, 0);
    script_pid = process_fork();
    if (script_pid == 0) {
        peer = (Peer){listener, {.socket = -1}};
        die_and_accept();
        Value linger = map_get(peer.message.fields, "linger");
        check(linger && !linger->via.boolean, "hello lacks linger: false");
        answer("nil, {token: secret}");
        script();
        check(peer.link.socket < 0 || !peer_receive(), "%s came after the script's end",
              value_show(&peer.document.root));
        _exit(0);
    }
    return test_connect(.socket = socket_path, .no_ring = !ring);
}

static void script_finish(kiln *k) {
    test_disconnect(k);
    check_int(process_wait(script_pid, 20000), ==, 0);
}

static void post_records(kiln *k, uint64_t first, uint64_t last) {
    for (uint64_t event = first; event <= last; event++)
        kiln_ok(k, kiln_record(k, event, 0));
}

static void script_dies_twice(void) {
    serve("ping");
    expect_records(1, 5);
    expect("sync");
    die_and_resume(3, "nil");
    expect_records(3, 3);
    die_and_accept(); /* and once more before the hello is answered */
    die_and_resume(1, "nil");
    expect_records(4, 5);
    serve("sync");
}

TEST(only_unserved_messages_are_sent_again) {
    kiln *k = script_start(script_dies_twice, false);
    kiln_ok(k, kiln_ping(k));
    post_records(k, 1, 5);
    kiln_ok(k, kiln_sync(k));
    script_finish(k);
}

static void script_loses_an_answer(void) {
    expect("alloc");
    die_and_resume(1, "nil");
    serve("ping");
}

TEST(a_begun_request_is_never_repeated) {
    kiln *k = script_start(script_loses_an_answer, false);
    kiln_buffer buffer;
    kiln_fails(k, kiln_alloc(k, 8, &buffer), KILN_INTERRUPTED, "alloc");
    kiln_ok(k, kiln_ping(k));
    script_finish(k);
}

static void script_faults(void) {
    expect_records(1, 2);
    expect("sync");
    answer("{code: device_fault, message: dying, resume: true}, nil");
    Link old = peer.link; /* stays open: the client must not wait for its end */
    peer.link = (Link){.socket = -1};
    die_and_resume(1, "{code: device_fault, message: 'wild write', lost: [pool], "
                      "kernels: [first, second], output: oops}");
    serve("ping");
    link_close(&old);
}

TEST(a_loss_is_reported_once_and_nothing_is_resent) {
    kiln *k = script_start(script_faults, false);
    post_records(k, 1, 2);
    kiln_fails(k, kiln_sync(k), KILN_DEVICE_FAULT, "wild write", "dropped");
    check_int(kiln_lost(k), ==, KILN_LOST_WORK | KILN_LOST_POOL);
    assert_string_equal(kiln_suspects(k)[1], "second");
    assert_null(kiln_suspects(k)[2]);
    assert_string_equal(kiln_output(k), "oops");
    assert_string_equal(kiln_output(k), "");
    kiln_ok(k, kiln_ping(k));
    script_finish(k);
}

static void script_keeps_a_result(void) {
    expect("event");
    die_and_accept();
    answer("{code: interrupted, message: restarting, resume: true}, nil");
    die_and_accept();
    answer("nil, {resumed: {received: 1, last_id: 1, result: {event: 9}, "
           "error: {code: interrupted, message: gone, lost: [globals]}}}");
    serve("ping");
}

TEST(a_handle_that_was_made_arrives_and_the_loss_follows_it) {
    kiln *k = script_start(script_keeps_a_result, false);
    kiln_event event;
    kiln_ok(k, kiln_create_event(k, &event));
    check_int(event, ==, 9);
    kiln_fails(k, kiln_sync(k), KILN_INTERRUPTED, "gone");
    check_int(kiln_lost(k), ==, KILN_LOST_GLOBALS);
    kiln_ok(k, kiln_ping(k));
    script_finish(k);
}

static void script_is_late_twice(void) {
    static const char *const losses[] = {"lost: [work], output: ab", "lost: [work, managed]"};
    for (size_t i = 0; i < COUNT_OF(losses); i++) {
        expect("sync");
        answer("{code: timeout, message: late, lost: [work], output: a, resume: true}, nil");
        char error[128];
        snprintf(error, sizeof error, "{code: timeout, message: again, %s}", losses[i]);
        die_and_resume(1, error);
        serve("ping");
    }
}

TEST(a_deadline_is_told_at_once_and_again_only_if_more_was_lost) {
    kiln *k = script_start(script_is_late_twice, false);
    kiln_fails(k, kiln_sync(k), KILN_TIMEOUT, "late");
    kiln_ok(k, kiln_ping(k));
    assert_string_equal(kiln_output(k), "ab");
    kiln_fails(k, kiln_sync(k), KILN_TIMEOUT, "late");
    kiln_fails(k, kiln_ping(k), KILN_TIMEOUT, "again");
    check_int(kiln_lost(k), ==, KILN_LOST_WORK | KILN_LOST_MANAGED);
    kiln_ok(k, kiln_ping(k));
    script_finish(k);
}

static void script_wants_the_descriptor_again(void) {
    expect("alloc");
    die_and_resume(0, "nil");
    expect("alloc");
    check_int(pwrite(fd_queue_take(&peer.link.fds), "x", 1, 0), ==, 1);
    answer("nil, {buffer: 7}");
}

TEST(a_resent_request_carries_its_descriptor) {
    kiln *k = script_start(script_wants_the_descriptor_again, false);
    kiln_buffer buffer;
    void *memory;
    kiln_ok(k, kiln_alloc_host(k, 100, &buffer, &memory));
    assert_string_equal(memory, "x");
    script_finish(k);
}

enum { MANY = 100000 };

static void script_dies_after_a_ping(void) {
    unsigned served = 0;
    while (peer_receive() && str_is(peer.message.method, "record"))
        served++;
    check(str_is(peer.message.method, "ping") && served < MANY, "the log is never cut");
    answer("nil, {}");
    expect_records(served + 1, served + 10);
    die_and_resume(served + 1 + 4, "nil");
    expect_records(served + 5, MANY);
    serve("sync");
}

TEST(a_long_run_of_posts_is_acknowledged_and_survives) {
    kiln *k = script_start(script_dies_after_a_ping, false);
    post_records(k, 1, MANY);
    kiln_ok(k, kiln_sync(k));
    script_finish(k);
}

static void script_refuses_through_the_ring_request(void) {
    while (peer_receive() && str_is(peer.message.method, "record"))
        continue;
    check(str_is(peer.message.method, "ring"), "no ring was asked for");
    answer("{code: bad_handle, message: 'no such event', method: record}, nil");
    expect("ring");
    answer("{code: limit, message: 'no ring for you'}, nil");
    serve("ping");
    serve("ping");
}

TEST(a_refusal_met_by_the_library_waits_for_the_next_request) {
    kiln *k = script_start(script_refuses_through_the_ring_request, true);
    post_records(k, 1, 50);
    kiln_fails(k, kiln_sync(k), KILN_BAD_HANDLE, "record", "no such event");
    kiln_ok(k, kiln_ping(k));
    kiln_ok(k, kiln_ping(k));
    script_finish(k);
}

static void script_refuses_the_connection(void) {
    expect("ping");
    send_reply(0, "{code: limit, message: 'too deep'}, nil");
}

TEST(a_refusal_without_an_id_is_reported_as_it_is) {
    kiln *k = script_start(script_refuses_the_connection, false);
    kiln_fails(k, kiln_ping(k), KILN_LIMIT, "too deep");
    kiln_fails(k, kiln_ping(k), KILN_DISCONNECTED, "too deep");
    script_finish(k);
}

static void script_exits(void) {
    link_close(&peer.link);
}

TEST(a_daemon_that_is_gone_is_an_error_and_no_signal) {
    kiln *k = script_start(script_exits, false);
    check_int(process_wait(script_pid, 20000), ==, 0);
    kiln_fails(k, kiln_record(k, 1, 0), KILN_DISCONNECTED, "stopped", socket_path);
    kiln_fails(k, kiln_sync(k), KILN_DISCONNECTED, "stopped");
}

static void script_postpones_then_forgets(void) {
    expect("ping");
    die_and_accept();
    answer("{code: quota, message: 'no worker left'}, nil");
    die_and_resume(0, "nil");
    serve("sync");
    expect("sync");
    die_and_accept();
    answer("{code: denied, message: 'unknown token'}, nil");
}

TEST(a_refused_resume_is_tried_again_unless_the_session_is_gone) {
    kiln *k = script_start(script_postpones_then_forgets, false);
    kiln_fails(k, kiln_ping(k), KILN_QUOTA, "no worker left");
    kiln_ok(k, kiln_sync(k));
    kiln_fails(k, kiln_sync(k), KILN_DISCONNECTED, "unknown token");
    script_finish(k);
}

static int gate[2];

static void script_answers_late(void) {
    expect("sync");
    char byte;
    check_int(read(gate[0], &byte, 1), ==, 1);
    answer("nil, {output: late}");
    expect("event");
    answer("nil, {event: 9}");
}

TEST(a_cancelled_calls_answer_is_not_taken_for_the_next) {
    check_int(pipe(gate), ==, 0);
    kiln *k = script_start(script_answers_late, false);
    kiln_set_interrupt(k, interrupt_always, NULL);
    kiln_fails(k, kiln_sync(k), KILN_CANCELLED, "cancelled");
    kiln_fails(k, kiln_ping(k), KILN_CANCELLED, "cancelled");
    kiln_set_interrupt(k, NULL, NULL);
    check_int(write(gate[1], "", 1), ==, 1);
    kiln_event event;
    kiln_ok(k, kiln_create_event(k, &event));
    check_int(event, ==, 9);
    assert_string_equal(kiln_output(k), "late");
    script_finish(k);
    close(gate[0]);
    close(gate[1]);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(only_unserved_messages_are_sent_again),
        cmocka_unit_test(a_begun_request_is_never_repeated),
        cmocka_unit_test(a_loss_is_reported_once_and_nothing_is_resent),
        cmocka_unit_test(a_handle_that_was_made_arrives_and_the_loss_follows_it),
        cmocka_unit_test(a_deadline_is_told_at_once_and_again_only_if_more_was_lost),
        cmocka_unit_test(a_resent_request_carries_its_descriptor),
        cmocka_unit_test(a_long_run_of_posts_is_acknowledged_and_survives),
        cmocka_unit_test(a_refusal_met_by_the_library_waits_for_the_next_request),
        cmocka_unit_test(a_refusal_without_an_id_is_reported_as_it_is),
        cmocka_unit_test(a_daemon_that_is_gone_is_an_error_and_no_signal),
        cmocka_unit_test(a_refused_resume_is_tried_again_unless_the_session_is_gone),
        cmocka_unit_test(a_cancelled_calls_answer_is_not_taken_for_the_next),
    };
    return test_main(tests, NULL, NULL);
}
