/* Deadlines, cancels and clients that leave: the work stops, and the neighbours lose nothing. */
#include <pthread.h>

#include "tests/integration/estate.h"

static uint64_t client_id(kiln *k) {
    return map_u64(map_get(test_call(k, "stats", "{}"), "self"), "id");
}

typedef enum { STOP_DEADLINE, STOP_CANCEL, STOP_LEAVING, STOP_COUNT } Stop;

/* Starts an endless kernel beside the user's other clients, and has it stopped. */
static void runaway_stop(Stop how) {
    Client *c = client_open();
    kiln *k = c->k;
    uint64_t id = client_id(k);
    Hold hold = hold_make(k);
    kiln_ok(k, launch_with(c, hold, LAUNCH(.timeout_ms = how == STOP_DEADLINE ? 30 : 0),
                           KILN_BUFFER(hold.buffer)));
    if (how != STOP_DEADLINE)
        wait_until(hold.flags->started);
    if (how == STOP_CANCEL) {
        kiln *other = test_connect(.stats_only = true);
        kiln_ok(other, kiln_cancel_client(other, id, &(uint64_t){0}));
        test_disconnect(other);
    }
    if (how != STOP_LEAVING)
        kiln_fails(k, kiln_sync(k), how == STOP_CANCEL ? KILN_CANCELLED : KILN_TIMEOUT, "hold");
    test_disconnect(k);
}

TEST(an_idle_neighbour_keeps_its_globals_and_memory) {
    Estate estate = estate_make();
    Belongings belongings = belongings_make(estate.client);
    for (Stop how = 0; how < STOP_COUNT; how++) {
        pid_t worker = worker_of(estate.client->k);
        runaway_stop(how);
        wait_until(!process_is_running(worker));
        belongings_check(&belongings);
    }
    estate_check(&estate);
}

TEST(the_worker_ends_only_when_a_busy_neighbour_has_drained) {
    Client *busy = client_open();
    Client *idle = client_open();
    pid_t worker = worker_of(busy->k);
    uint64_t model = 0;
    Hold hold = hold_start(busy, NULL);
    client_mix(busy, &model, NULL);
    runaway_stop(STOP_DEADLINE);
    wait_until(worker_of(idle->k) != worker);
    client_work(idle);
    /* The busy one is still served meanwhile. */
    client_mix(busy, &model, NULL);
    check_int(worker_of(busy->k), ==, worker);
    hold_release(hold);
    check_int(read_u64(busy->k, busy->cell), ==, model);
    wait_until(!process_is_running(worker));
    client_work(busy);
}

typedef struct {
    Client *client;
    kiln_module module;
    const kiln_kernel *count;
    atomic_bool stop;
    _Atomic uint64_t rounds;
    char failure[ERROR_MESSAGE_SIZE];
} Sibling;

/* Its results depend on every launch running once and in order, and on a global. */
static void *sibling_main(void *argument) {
    Sibling *sibling = argument;
    Client *c = sibling->client;
    kiln_dim one = kiln_dim1(1);
    for (uint64_t model = 0; !sibling->stop; sibling->rounds++) {
        kiln_code code = KILN_OK;
        for (uint32_t i = 0; i < sibling->rounds % 40 && !code; i++) {
            code = launch_one(c, mix, KILN_BUFFER(c->cell), KILN_U32(i));
            model = model_mix(model, i);
        }
        uint64_t got[2];
        if (code ||
            kiln_launch(c->k, sibling->count, one, one, ARGS(KILN_BUFFER_AT(c->cell, 8)), NULL) ||
            kiln_read(c->k, c->cell, 0, got, sizeof got))
            snprintf(sibling->failure, sizeof sibling->failure, "%s", kiln_error(c->k));
        else if (got[0] != model || (uint32_t)got[1] != 17 + 10 * sibling->rounds)
            snprintf(sibling->failure, sizeof sibling->failure, "a wrong value");
        if (sibling->failure[0])
            break;
        usleep(500);
    }
    return NULL;
}

static void sibling_join(void *thread) {
    pthread_join(*(pthread_t *)thread, NULL);
}

static void sibling_stop(void *sibling) {
    ((Sibling *)sibling)->stop = true;
}

TEST(many_stops_give_a_working_sibling_no_error_and_no_wrong_value) {
    test_time_limit(600);
    Sibling *sibling = test_memory(sizeof *sibling);
    pthread_t *thread = test_memory(sizeof *thread);
    sibling->client = client_open();
    kiln *k = sibling->client->k;
    sibling->count = test_kernel(k, test_compile(k, globals_source), "count");
    check_int(pthread_create(thread, NULL, sibling_main, sibling), ==, 0);
    test_defer(sibling_join, thread);
    test_defer(sibling_stop, sibling);
    uint64_t moves = daemon_my_stat(*state, "counters.moves");
    unsigned count = test_is_full() ? 200 : 12;
    for (unsigned i = 0; i < count; i++) {
        runaway_stop((Stop)random_below(STOP_COUNT));
        wait_until(value_count(daemon_stats(*state), "clients") == 1);
        uint64_t rounds = sibling->rounds;
        check(eventually(20000, sibling->rounds > rounds + 1), "stop %u: %s", i, sibling->failure);
    }
    check_int(daemon_my_stat(*state, "counters.moves"), >=, moves + count);
}

TEST(work_that_may_write_a_named_buffer_outlives_its_client) {
    Client *c = client_open();
    kiln_buffer named = test_alloc(c->k, 4);
    kiln_ok(c->k, kiln_publish(c->k, named, "outlives"));
    Hold hold = hold_start(c, NULL);
    kiln_ok(c->k, launch_one(c, store, KILN_BUFFER(named), KILN_U32(77)));
    test_disconnect(c->k);
    sleep_ms(400); /* well past the time that an abandoned kernel gets */
    hold_release(hold);
    kiln *k = test_connect();
    kiln_ok(k, kiln_open(k, "outlives", &named));
    wait_until(read_u32(k, named) == 77);
    kiln_ok(k, kiln_remove(k, "outlives"));
}

TEST(a_client_that_leaves_while_it_waits_takes_its_kernel_along) {
    Raw *raw = test_raw(*state);
    pid_t worker = raw_worker(raw);
    Hold hold = raw_hold_launch(raw, raw_module(raw), 600000);
    wait_until(hold.flags->started);
    assert_true(raw_request(raw, "sync", "{}"));
    raw_close(raw);
    wait_until(!process_is_running(worker));
}

static bool search_has_advanced(kiln *watcher) {
    Value progress = map_get(value_at(test_call(watcher, "jobs", "{}"), "jobs.0"), "progress");
    return progress && progress->via.f64 > 0;
}

/* Asks for a search that would take very long, with its records in a buffer that nobody else reads.
 */
static void search_start(Raw *raw, kiln *watcher) {
    enum { ROWS = 200000, LENGTH = 16 };
    uint64_t rows = raw_alloc(raw, (uint64_t)ROWS * LENGTH * 8);
    raw_ok(raw, "fill", "{buffer: %lu, pattern: %p}", rows, BIN("\x3f", 1));
    uint64_t out = map_u64(raw_ok(raw, "alloc", "{size: 4096, kind: host}"), "buffer");
    assert_true(raw_request(raw, "correlate",
                            "{n: 1024, output: peaks, threshold: 1000, out: {buffer: %lu},"
                            " templates: {buffer: %lu, count: %d, length: %d},"
                            " segments: {buffer: %lu, count: %d, length: %d}}",
                            out, rows, ROWS, LENGTH, rows, ROWS, LENGTH));
    check(eventually(100000, search_has_advanced(watcher) || raw_poll(raw, 0)),
          "the search never advanced");
    check(!raw->reply.error, "%s", raw->error.message);
}

TEST(a_search_stops_at_a_cancel_and_when_its_client_leaves) {
    kiln *k = test_connect();
    /* On a slow device the cancel ends the worker, and the session must not await a resume. */
    Raw *raw = test_raw_silent(*state);
    raw_ok(raw, "hello", "{version: 1, linger: false}");
    uint64_t id = map_u64(map_get(raw_ok(raw, "stats", "{}"), "self"), "id");
    search_start(raw, k);
    kiln_ok(k, kiln_cancel_client(k, id, &(uint64_t){0}));
    check_error(raw_receive(raw), &raw->error, ERR_CANCELLED, "cancelled");
    raw_close(raw);
    wait_until(value_count(daemon_stats(*state), "clients") == 1);
    raw = test_raw(*state);
    search_start(raw, k);
    raw_close(raw);
    wait_until(value_count(daemon_stats(*state), "clients") == 1);
}

enum { HOLDS = 6 };

/* Lets the kernels go one by one, each within the deadline and together well past it. */
static void holds_release_slowly(Client *c, const Hold *holds) {
    kiln_ok(c->k, kiln_ping(c->k));
    for (unsigned i = 0; i < HOLDS; i++) {
        wait_until(holds[i].flags->started);
        sleep_ms(300);
        hold_release(holds[i]);
    }
    kiln_ok(c->k, kiln_sync(c->k));
    for (unsigned i = 0; i < HOLDS; i++)
        *holds[i].flags = (HoldFlags){0};
}

TEST(a_deadline_is_each_kernels_own_however_they_are_batched) {
    test_daemon(.flags = WORDS("--default-timeout", "1s"));
    Client *c = client_open();
    kiln *k = c->k;
    Hold holds[HOLDS];
    for (unsigned i = 0; i < HOLDS; i++)
        holds[i] = hold_make(k);
    kiln_graph graph;
    kiln_ok(k, kiln_begin_graph(k));
    for (unsigned i = 0; i < HOLDS; i++)
        kiln_ok(k, launch_one(c, hold, KILN_BUFFER(holds[i].buffer)));
    kiln_ok(k, kiln_end_graph(k, &graph));

    for (unsigned i = 0; i < HOLDS; i++)
        kiln_ok(k, launch_one(c, hold, KILN_BUFFER(holds[i].buffer)));
    holds_release_slowly(c, holds);
    kiln_ok(k, kiln_replay(k, graph, NULL, 0, 0));
    holds_release_slowly(c, holds);
    kiln_ok(k, kiln_replay_within(k, graph, NULL, 0, 0, 1200));
    holds_release_slowly(c, holds);
    kiln_ok(k, kiln_replay_within(k, graph, NULL, 0, 0, 70));
    kiln_fails(k, kiln_sync(k), KILN_TIMEOUT, "hold", "70 ms");
}

static int await_calm(void **state) {
    wait_until(value_count(daemon_stats(*state), "clients") == 0);
    return 0;
}

#define ALONE(test) cmocka_unit_test_setup(test, await_calm)

int main(void) {
    const struct CMUnitTest tests[] = {
        ALONE(an_idle_neighbour_keeps_its_globals_and_memory),
        ALONE(the_worker_ends_only_when_a_busy_neighbour_has_drained),
        ALONE(work_that_may_write_a_named_buffer_outlives_its_client),
        ALONE(a_client_that_leaves_while_it_waits_takes_its_kernel_along),
        ALONE(a_search_stops_at_a_cancel_and_when_its_client_leaves),
        ALONE(many_stops_give_a_working_sibling_no_error_and_no_wrong_value),
        ALONE(a_deadline_is_each_kernels_own_however_they_are_batched),
    };
    return test_main(tests, setup_daemon, NULL);
}
