/* Which clients count as rapid, and which as contended. The clock is the test's own. */
#include "daemon/runtime/pace.h"
#include "tests/support/test.h"

/* Returns when the next launch is due. */
static uint64_t launches_note(Pace *pace, uint64_t now, unsigned count, uint64_t gap_us,
                              unsigned rivals) {
    for (unsigned i = 0; i < count; i++, now += gap_us * NS_PER_US)
        pace_note(pace, now, rivals);
    return now;
}

TEST(a_client_is_rapid_until_it_pauses) {
    Pace pace = {0};
    uint64_t now = launches_note(&pace, NS_PER_S, 3, 20, 0);
    assert_false(pace_is_rapid(&pace, now));
    now = launches_note(&pace, now, 20, 20, 0);
    assert_true(pace_is_rapid(&pace, now));
    assert_false(pace_is_rapid(&pace, now + NS_PER_MS));
    assert_false(pace_is_rapid(&pace, launches_note(&pace, now + NS_PER_MS, 3, 20, 0)));
}

TEST(the_daemons_own_delay_is_no_pause) {
    Pace pace = {0};
    uint64_t now = launches_note(&pace, NS_PER_S, 20, 20, 0);
    pace_skip(&pace, 2 * NS_PER_MS);
    assert_true(pace_is_rapid(&pace, launches_note(&pace, now + 2 * NS_PER_MS, 1, 20, 0)));
}

TEST(only_a_rapid_client_that_keeps_meeting_others_is_contended) {
    Pace slow = {0};
    assert_false(pace_is_contended(&slow, launches_note(&slow, NS_PER_S, 100, 400, 5)));
    Pace pace = {0};
    uint64_t now = launches_note(&pace, NS_PER_S, 100, 20, 0);
    now = launches_note(&pace, now, 1, 20, 5);
    assert_false(pace_is_contended(&pace, now));
    now = launches_note(&pace, now, 20, 20, 3);
    assert_true(pace_is_contended(&pace, now));
    assert_false(pace_is_contended(&pace, launches_note(&pace, now, 40, 20, 0)));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_client_is_rapid_until_it_pauses),
        cmocka_unit_test(the_daemons_own_delay_is_no_pause),
        cmocka_unit_test(only_a_rapid_client_that_keeps_meeting_others_is_contended),
    };
    return test_main(tests, NULL, NULL);
}
