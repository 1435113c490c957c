/* The permits that bound how many of a worker's threads poll. The clock is the test's own. */
#include <pthread.h>

#include "daemon/runtime/runtime.h"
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

static Board board;

static void run_begin(uint32_t budget) {
    memset(&run, 0, sizeof run);
    run.runtime.device.board = &board;
    run.runtime.pollers =
        (Pollers){.lock = PTHREAD_MUTEX_INITIALIZER, .line = LIST_INIT(run.runtime.pollers.line)};
    board.poller_budget = budget;
    board.pollers = 0;
    for (unsigned i = 0; i < THREADS; i++)
        run.tasks[i].runtime = &run.runtime;
}

static void askers_run(uint32_t first_budget, uint32_t later_budget) {
    run_begin(first_budget);
    run.first_budget = first_budget;
    run.later_budget = later_budget;
    pthread_t threads[THREADS];
    unsigned numbers[THREADS];
    for (unsigned i = 0; i < THREADS; i++) {
        numbers[i] = i;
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

/* It says that it began a minute from now, so its patience outlasts the test. */
static void *waiter_main(void *argument) {
    Task *task = argument;
    if (poller_await(task, now_ns() + 60 * NS_PER_S))
        run.turns[task - run.tasks] = ++run.step;
    poller_release(task);
    return NULL;
}

/* The first task takes the one permit, and the others line up in order. */
static void line_form(pthread_t threads[THREADS]) {
    run_begin(1);
    assert_true(poller_acquire(&run.tasks[0], NS_PER_S));
    for (unsigned i = 1; i < THREADS; i++) {
        check_int(pthread_create(&threads[i], NULL, waiter_main, &run.tasks[i]), ==, 0);
        wait_until(run.runtime.pollers.waiting == i);
    }
}

static void line_join(const pthread_t threads[THREADS]) {
    for (unsigned i = 1; i < THREADS; i++) {
        pthread_join(threads[i], NULL);
        check_int(run.turns[i], ==, i);
    }
    check_int(board.pollers, ==, 0);
}

TEST(a_line_shortens_the_turn_and_is_served_in_order) {
    pthread_t threads[THREADS];
    line_form(threads);
    assert_true(poller_should_yield(&run.tasks[0]));
    assert_true(poller_acquire(&run.tasks[0], NS_PER_S + 100 * NS_PER_US));
    assert_false(poller_acquire(&run.tasks[0], NS_PER_S + NS_PER_MS));
    line_join(threads);
    assert_false(poller_should_yield(&run.tasks[0]));
}

TEST(a_permit_beyond_the_budget_is_not_handed_on) {
    pthread_t threads[THREADS];
    line_form(threads);
    Task extra = {.runtime = &run.runtime, .polling = true};
    board.pollers++;
    poller_release(&extra);
    check_int(run.runtime.pollers.waiting, ==, THREADS - 1);
    check_int(board.pollers, ==, 1);
    poller_release(&run.tasks[0]);
    line_join(threads);
}

TEST(a_line_that_does_not_move_is_left_and_closed_for_a_while) {
    run_begin(1);
    uint64_t now = now_ns();
    assert_true(poller_acquire(&run.tasks[0], now));
    assert_false(poller_await(&run.tasks[1], now));
    check_int(run.runtime.pollers.waiting, ==, 0);
    poller_release(&run.tasks[0]);
    check_int(board.pollers, ==, 0);
    assert_false(poller_await(&run.tasks[1], now + 10 * NS_PER_MS));
    assert_true(poller_await(&run.tasks[1], now + NS_PER_S));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(as_many_threads_poll_as_the_budget_allows),
        cmocka_unit_test(threads_take_turns_when_permits_are_short),
        cmocka_unit_test(a_smaller_budget_holds_once_the_turns_have_ended),
        cmocka_unit_test(a_line_shortens_the_turn_and_is_served_in_order),
        cmocka_unit_test(a_permit_beyond_the_budget_is_not_handed_on),
        cmocka_unit_test(a_line_that_does_not_move_is_left_and_closed_for_a_while),
    };
    return test_main(tests, NULL, NULL);
}
