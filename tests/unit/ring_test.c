#include "proto/ring.h"
#include "tests/unit/unit.h"

static RingQueue queue;
static Ring writer, reader;
static char copy[RING_RECORD_MAX];

static void ring_restart(uint32_t position) {
    memset(&queue, 0, sizeof queue);
    queue.written = queue.consumed = position;
    writer = reader = (Ring){&queue, position, position};
}

TEST(the_layout_is_the_documented_one) {
    check_int(offsetof(RingQueue, consumed), ==, 64);
    check_int(offsetof(RingQueue, reader_asleep), ==, 128);
    check_int(offsetof(RingQueue, writer_asleep), ==, 132);
    check_int(offsetof(RingQueue, data), ==, 192);
    check_int(offsetof(RingMemory, replies), ==, 192 + 65536);
    check_int(offsetof(RingMemory, polling), ==, 2 * (192 + 65536));
}

TEST(records_keep_their_order_across_both_wraps) {
    enum { RECORDS = 5000 };
    const char *source = test_random_memory(RECORDS + RING_RECORD_MAX);
    size_t *sizes = test_memory(RECORDS * sizeof *sizes);
    for (size_t i = 0; i < RECORDS; i++)
        sizes[i] = random_below(i % 8 ? 100 : RING_RECORD_MAX + 1);
    ring_restart(UINT32_MAX - 8 * 1000 - 7);
    for (size_t pushed = 0, popped = 0; popped < RECORDS;) {
        while (pushed < RECORDS && random_below(40) && ring_has_room(&writer, sizes[pushed])) {
            ring_push(&writer, (Str){source + pushed, sizes[pushed]});
            pushed++;
        }
        size_t size = 0;
        for (; random_below(20) && ring_pop(&reader, copy, &size) == RING_RECORD; popped++) {
            check_int(size, ==, sizes[popped]);
            check_bytes(copy, source + popped, size);
        }
    }
    assert_false(ring_has_record(&reader));
}

TEST(a_full_ring_wakes_its_writer_once_half_is_free) {
    enum { RECORDS = RING_SIZE / 8 };
    ring_restart(0);
    unsigned count = 0;
    for (; ring_has_room(&writer, 4); count++)
        ring_push(&writer, (Str)LITERAL("1234"));
    check_int(count, ==, RECORDS);
    queue.writer_asleep = 1;
    for (unsigned popped = 1; popped <= RECORDS; popped++) {
        size_t size = 0;
        check_int(ring_pop(&reader, copy, &size), ==, RING_RECORD);
        check_int(ring_claim_writer_wake(&reader), ==, popped == RECORDS / 2);
    }
}

TEST(a_sleeping_reader_is_woken_once) {
    ring_restart(0);
    assert_false(ring_claim_reader_wake(&writer));
    queue.reader_asleep = 1;
    assert_true(ring_claim_reader_wake(&writer));
    assert_false(ring_claim_reader_wake(&writer));
}

TEST(impossible_lengths_and_positions_are_corrupt) {
    static const uint32_t cases[][2] = {
        {RING_RECORD_MAX + 1, RING_SIZE},
        {UINT32_MAX, 8},
        {5, 8},
        {0, 4},
        {4, RING_SIZE + 8},
        {4, UINT32_MAX - 7},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        size_t size = 0;
        ring_restart(0);
        memcpy(queue.data, &cases[i][0], sizeof cases[i][0]);
        queue.written = cases[i][1];
        check(ring_pop(&reader, copy, &size) == RING_CORRUPT, "case %zu passed", i);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_layout_is_the_documented_one),
        cmocka_unit_test(records_keep_their_order_across_both_wraps),
        cmocka_unit_test(a_full_ring_wakes_its_writer_once_half_is_free),
        cmocka_unit_test(a_sleeping_reader_is_woken_once),
        cmocka_unit_test(impossible_lengths_and_positions_are_corrupt),
    };
    return test_main(tests, NULL, NULL);
}
