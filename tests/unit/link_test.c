#include <fcntl.h>
#include <sys/mman.h>
#include <sys/socket.h>

#include "tests/unit/unit.h"

typedef struct {
    Link client, worker;
} Pair;

static void pair_close(void *argument) {
    Pair *pair = argument;
    link_close(&pair->client);
    link_close(&pair->worker);
}

static Pair *pair_open(bool with_ring) {
    int sockets[2];
    assert_return_code(socketpair(AF_UNIX, SOCK_STREAM, 0, sockets), 0);
    Pair *pair = test_memory(sizeof *pair);
    link_open(&pair->client, sockets[0]);
    link_open(&pair->worker, sockets[1]);
    test_defer(pair_close, pair);
    if (with_ring) {
        Error error = {0};
        int fd = memfd_create("ring", 0);
        check_error(link_attach_ring(&pair->client, fd, false, &error), &error, ERR_PROTOCOL,
                    "too small");
        assert_return_code(ftruncate(fd, sizeof(RingMemory)), 0);
        check_ok(link_attach_ring(&pair->client, fd, false, &error), &error);
        check_ok(link_attach_ring(&pair->worker, fd, true, &error), &error);
        close(fd);
    }
    return pair;
}

static LinkStatus receive(Link *link, Str *frame, Error *error) {
    LinkStatus status;
    while ((status = link_receive(link, frame, error)) == LINK_EMPTY)
        link_sleep(link, -1);
    return status;
}

enum { MESSAGES = 3000, MESSAGE_SIZE_MAX = 300000 };

/* Message `number` of a stream in which a few are too large for the ring and a few carry an fd. */
static Str message_make(Pack *pack, const char *source, unsigned number) {
    size_t hash = number * 2654435761U;
    size_t size = number % 100 == 0  ? hash % MESSAGE_SIZE_MAX
                  : number % 10 == 0 ? RING_RECORD_MAX - 8 + number / 10 % 11
                                     : hash % 700;
    pack_reset(pack);
    pack_bin(pack, NULL, source + number, size);
    return pack_bytes(pack);
}

static void stream_arrives_in_order(bool with_ring) {
    Pair *pair = pair_open(with_ring);
    Pack *pack = test_pack();
    const char *source = test_random_memory(MESSAGES + MESSAGE_SIZE_MAX);
    pid_t sender = process_fork();
    if (sender == 0) {
        link_close(&pair->worker);
        for (unsigned i = 0; i < MESSAGES; i++)
            check(link_send(&pair->client, message_make(pack, source, i),
                            i % 37 == 0 ? STDERR_FILENO : -1),
                  "send %u failed", i);
        _exit(0);
    }
    link_close(&pair->client);
    Str frame;
    Error error = {0};
    for (unsigned i = 0; i < MESSAGES; i++) {
        if (i % 500 == 1)
            sleep_ms(10); /* lets the sender fill the queue and sleep */
        check_ok(receive(&pair->worker, &frame, &error) == LINK_OK, &error);
        check(str_equal(frame, message_make(pack, source, i)), "message %u differs", i);
        if (i % 37 == 0)
            check(close(fd_queue_take(&pair->worker.fds)) == 0, "message %u has no fd", i);
    }
    check_int(receive(&pair->worker, &frame, &error), ==, LINK_CLOSED);
    check_int(process_wait(sender, 10000), ==, 0);
}

TEST(a_mixed_stream_keeps_its_order_by_socket) {
    stream_arrives_in_order(false);
}

TEST(a_mixed_stream_keeps_its_order_by_ring) {
    stream_arrives_in_order(true);
}

TEST(what_was_sent_outlasts_the_sender) {
    for (int with_ring = 0; with_ring < 2; with_ring++) {
        Pair *pair = pair_open(with_ring);
        Str frame;
        Error error = {0};
        assert_true(link_send(&pair->worker, (Str)LITERAL("\x91\x07"), -1));
        link_close(&pair->worker);
        unsigned sent = 0;
        while (link_send(&pair->client, (Str)LITERAL("\x01"), -1))
            check_int(++sent, <=, RING_SIZE / 8);
        check_int(receive(&pair->client, &frame, &error), ==, LINK_OK);
        check_int(frame.size, ==, 2);
        check_int(receive(&pair->client, &frame, &error), ==, LINK_CLOSED);
    }
}

TEST(a_record_must_be_one_whole_message) {
    static const Str records[] = {LITERAL("\x92\x01"), LITERAL("\x01\x02"), LITERAL("\xc1")};
    for (size_t i = 0; i < COUNT_OF(records); i++) {
        Pair *pair = pair_open(true);
        Str frame;
        Error error = {0};
        assert_true(link_send(&pair->client, records[i], -1));
        check_int(receive(&pair->worker, &frame, &error), ==, LINK_REFUSED);
        check_int(error.code, ==, ERR_PROTOCOL);
    }
}

TEST(a_message_cannot_pass_the_ring_by) {
    Pair *pair = pair_open(true);
    Str frame;
    Error error = {0};
    check_int(fdpass_send(pair->client.socket, (Str)LITERAL("\xc0\x90"), -1), ==, 2);
    check_error(receive(&pair->worker, &frame, &error) != LINK_REFUSED, &error, ERR_PROTOCOL,
                "marker");
}

TEST(descriptors_past_the_queue_are_closed_and_noted) {
    Pair *pair = pair_open(false);
    FdQueue *queue = &pair->worker.fds;
    unsigned before = process_fd_count(getpid());
    for (size_t i = 0; i <= COUNT_OF(queue->fds); i++) {
        Str frame;
        Error error = {0};
        assert_false(queue->dropped);
        assert_true(link_send(&pair->client, (Str)LITERAL("\x01"), STDERR_FILENO));
        receive(&pair->worker, &frame, &error);
    }
    assert_true(queue->dropped);
    check_int(fcntl(queue->fds[0], F_GETFD), ==, FD_CLOEXEC);
    fd_queue_clear(queue);
    check_int(fd_queue_take(queue), ==, -1);
    check_int(process_fd_count(getpid()), ==, before);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_mixed_stream_keeps_its_order_by_socket),
        cmocka_unit_test(a_mixed_stream_keeps_its_order_by_ring),
        cmocka_unit_test(what_was_sent_outlasts_the_sender),
        cmocka_unit_test(a_record_must_be_one_whole_message),
        cmocka_unit_test(a_message_cannot_pass_the_ring_by),
        cmocka_unit_test(descriptors_past_the_queue_are_closed_and_noted),
    };
    return test_main(tests, NULL, NULL);
}
