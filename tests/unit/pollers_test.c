/* The permits that bound how many of a worker's threads poll. The clock is the test's own. */
#include <pthread.h>

#include "daemon/runtime/runtime.h"
#include "daemon/runtime/wait.h"
#include "tests/support/test.h"

enum { THREADS = 8, ROUNDS = 60 };
#define ROUND_NS (3 * NS_PER_MS)

/* The threads ask one at a time and in order, so every run is the same. */
static struct {
    Runtime runtime;
    Task tasks[THREADS];
    atomic_uint step;
    uint32_t first_budget, later_budget; /* the second holds from half-way */
    bool holds[THREADS];
    unsigned turns[THREADS];
    unsigned holders[ROUNDS]; /* the most at once */
} run;

static void permit_ask(unsigned thread, unsigned round) {
    atomic_store(&run.runtime.device.board->poller_budget,
                 round < ROUNDS / 2 ? run.first_budget : run.later_budget);
    run.holds[thread] = poller_acquire(&run.tasks[thread], (round + 1) * ROUND_NS);
    run.turns[thread] += run.holds[thread];
    unsigned holders = 0;
    for (unsigned i = 0; i < THREADS; i++)
        holders += run.holds[i];
    run.holders[round] = (unsigned)max_u64(run.holders[round], holders);
}

static void *asker_main(void *argument) {
    unsigned thread = *(const unsigned *)argument;
    for (unsigned round = 0; round <= ROUNDS; round++) {
        while (atomic_load(&run.step) != round * THREADS + thread)
            sleep_ms(0);
        if (round < ROUNDS)
            permit_ask(thread, round);
        else
            poller_release(&run.tasks[thread]);
        atomic_fetch_add(&run.step, 1);
    }
    return NULL;
}

static void askers_run(uint32_t first_budget, uint32_t later_budget) {
    memset(&run, 0, sizeof run);
    run.first_budget = first_budget;
    run.later_budget = later_budget;
    static Board board;
    run.runtime.device.board = &board;
    pthread_t threads[THREADS];
    unsigned numbers[THREADS];
    for (unsigned i = 0; i < THREADS; i++) {
        numbers[i] = i;
        run.tasks[i].runtime = &run.runtime;
        check_int(pthread_create(&threads[i], NULL, asker_main, &numbers[i]), ==, 0);
    }
    for (unsigned i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
    check_int(atomic_load(&board.pollers), ==, 0);
}

static unsigned holders_most(unsigned from_round) {
    unsigned most = 0;
    for (unsigned round = from_round; round < ROUNDS; round++)
        most = (unsigned)max_u64(most, run.holders[round]);
    return most;
}

TEST(as_many_threads_poll_as_the_budget_allows) {
    for (uint32_t budget = 0; budget <= THREADS; budget++) {
        askers_run(budget, budget);
        check_int(holders_most(0), ==, budget);
    }
}

TEST(threads_take_turns_when_permits_are_short) {
    askers_run(3, 3);
    for (unsigned i = 0; i < THREADS; i++)
        check_int(run.turns[i], >, 0);
}

TEST(a_smaller_budget_holds_once_the_turns_have_ended) {
    askers_run(THREADS, 2);
    check_int(run.holders[ROUNDS / 2 - 1], ==, THREADS);
    check_int(holders_most(ROUNDS / 2 + 5), ==, 2);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(as_many_threads_poll_as_the_budget_allows),
        cmocka_unit_test(threads_take_turns_when_permits_are_short),
        cmocka_unit_test(a_smaller_budget_holds_once_the_turns_have_ended),
    };
    return test_main(tests, NULL, NULL);
}
