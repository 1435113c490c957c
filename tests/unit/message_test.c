#include <errno.h>

#include "tests/unit/unit.h"

static Message decode(Pack *pack) {
    Message message;
    Error error = {0};
    pack_finish(pack);
    check_ok(message_decode(test_parse(pack_bytes(pack)), &message, &error), &error);
    return message;
}

TEST(a_request_is_messagepack_rpc) {
    static const Str expected = LITERAL("\x94\x00\x07\xa4sync\x91\x81\xa1n\x01");
    Pack *pack = test_pack();
    message_request(pack, 7, "sync");
    pack_u64(pack, "n", 1);
    Message message = decode(pack);
    assert_true(str_equal(pack_bytes(pack), expected));
    assert_true(message.type == MESSAGE_REQUEST && message.id == 7);
    assert_true(str_is(message.method, "sync") && map_u64(message.fields, "n") == 1);
}

TEST(notifications_and_replies_round_trip) {
    Pack *pack = test_pack();
    message_notification(pack, "launch");
    Message message = decode(pack);
    assert_true(message.type == MESSAGE_NOTIFICATION && str_is(message.method, "launch"));

    pack = test_pack();
    message_reply(pack, UINT32_MAX);
    pack_bool(pack, "done", true);
    message = decode(pack);
    assert_true(message.type == MESSAGE_REPLY && message.id == UINT32_MAX);
    assert_true(!message.error && map_bool(message.fields, "done"));
}

TEST(every_error_code_round_trips_with_its_log) {
    for (ErrorCode code = ERR_PROTOCOL; code < ERR_COUNT; code++) {
        Error sent = {.log = "line 1"};
        error_set(&sent, code, "cause %d", 5);
        error_prefix(&sent, "kernel '%s'", "k");
        Pack *pack = test_pack();
        message_failure(pack, 3, &sent);
        pack_text(pack, "method", "launch");
        message_failure_finish(pack);

        Message message = decode(pack);
        Error received = {0};
        map_error(message.error, &received);
        check_int(received.code, ==, code);
        assert_string_equal(received.message, "kernel 'k': cause 5");
        assert_string_equal(received.log, "line 1");
        assert_true(str_is(map_str(message.error, "method"), "launch"));
        error_clear(&received);
    }
    check_int(error_code_parse(str_from("from_a_later_release")), ==, ERR_INTERNAL);
}

TEST(exhaustion_is_not_an_internal_error) {
    static const int cases[][2] = {
        {EMFILE, ERR_LIMIT}, {ENOMEM, ERR_OUT_OF_MEMORY}, {EINVAL, ERR_INTERNAL}};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        Error error = {0};
        errno = cases[i][0];
        check_error(fail_errno(&error, "open"), &error, (ErrorCode)cases[i][1], "cannot open",
                    strerror(cases[i][0]));
    }
}

static void refused(Value root, uint32_t id, const char *reason) {
    Message message;
    Error error = {0};
    check_error(message_decode(root, &message, &error), &error, ERR_PROTOCOL, reason);
    check_int(message.id, ==, id);
}

TEST(a_bad_envelope_keeps_its_id_if_it_has_one) {
    refused(test_value("{}"), 0, "a message is");
    refused(test_value("[]"), 0, "a message is");
    refused(test_value("[3, 1, sync, []]"), 0, "a message is");
    refused(test_value("[2, 1, sync, []]"), 0, "a message is");
    refused(test_value("[0, -1, sync, []]"), 0, "the id");
    refused(test_value("[0, 0x100000000, sync, []]"), 0, "the id");
    refused(test_value("[0, 9, 5, []]"), 9, "the method");
    refused(test_value("[0, 9, sync, {}]"), 9, "the parameters");
    refused(test_value("[0, 9, sync, [1]]"), 9, "the parameters");
    refused(test_value("[0, 9, sync, [{}, {}]]"), 9, "the parameters");
}

TEST(empty_parameters_are_no_fields) {
    Pack *pack = test_pack();
    pack_format(pack, "[0, 1, sync, []]");
    Value fields = decode(pack).fields;
    assert_true(fields->type == MSGPACK_OBJECT_MAP && fields->via.map.size == 0);
}

TEST(a_document_is_exactly_one_value) {
    static const Str wrong[] = {LITERAL(""), LITERAL("\x92\x01"), LITERAL("\x01\x02")};
    Document document = {0};
    Error error = {0};
    for (size_t i = 0; i < COUNT_OF(wrong); i++)
        check_error(document_parse(&document, wrong[i], &error), &error, ERR_PROTOCOL, "exactly");
    check_error(document_parse(&document, (Str)LITERAL("\xdd\x10\x00\x00\x00"), &error), &error,
                ERR_LIMIT, "elements");
    document_free(&document);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_request_is_messagepack_rpc),
        cmocka_unit_test(notifications_and_replies_round_trip),
        cmocka_unit_test(every_error_code_round_trips_with_its_log),
        cmocka_unit_test(exhaustion_is_not_an_internal_error),
        cmocka_unit_test(a_bad_envelope_keeps_its_id_if_it_has_one),
        cmocka_unit_test(empty_parameters_are_no_fields),
        cmocka_unit_test(a_document_is_exactly_one_value),
    };
    return test_main(tests, NULL, NULL);
}
