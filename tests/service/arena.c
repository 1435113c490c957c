/* Slabs' addresses, against a map of every place. */
#include "daemon/supervisor/registry/arena.h"
#include "tests/support/test.h"

enum { START = 100, SIZE = 300, SPANS = 60, ROUNDS = 20000 };

static bool places_are_free(const bool *taken, uint64_t start, uint64_t size) {
    for (uint64_t at = start; at < start + size; at++)
        if (at < START || at >= START + SIZE || taken[at])
            return false;
    return true;
}

TEST(spans_never_overlap_and_no_gap_is_forgotten) {
    Arena arena;
    arena_init(&arena, START, START + SIZE);
    Span spans[SPANS] = {0};
    bool taken[START + SIZE] = {0};
    for (unsigned round = 0; round < ROUNDS; round++) {
        Span *span = &spans[random_below(SPANS)];
        if (span->end) {
            memset(taken + span->start, false, span->end - span->start);
            arena_release(&arena, span);
            span->end = 0;
            continue;
        }
        uint64_t size = 1 + random_below(20);
        bool fits = false;
        if (random_below(4) == 0) {
            uint64_t start = random_below(2 * START + SIZE);
            fits = places_are_free(taken, start, size);
            check_int(arena_claim(&arena, span, start, size), ==, fits);
        } else {
            for (uint64_t start = START; start < START + SIZE; start++)
                fits |= places_are_free(taken, start, size);
            check_int(arena_place(&arena, span, size), ==, fits);
        }
        if (!fits)
            continue;
        check_int(span->end - span->start, ==, size);
        assert_true(places_are_free(taken, span->start, size));
        memset(taken + span->start, true, size);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(spans_never_overlap_and_no_gap_is_forgotten),
    };
    return test_main(tests, NULL, NULL);
}
