/* Streams, events and recorded graphs. */
#include "tests/integration/fixture.h"

static kiln_stream stream_make(kiln *k) {
    kiln_stream stream = 0;
    kiln_ok(k, kiln_create_stream(k, 0, &stream));
    return stream;
}

static kiln_event event_make(kiln *k) {
    kiln_event event = 0;
    kiln_ok(k, kiln_create_event(k, &event));
    return event;
}

static bool is_done(kiln *k, kiln_code (*query)(kiln *, kiln_handle, bool *), kiln_handle handle) {
    bool done = false;
    kiln_ok(k, query(k, handle, &done));
    return done;
}

TEST(one_stream_passes_another) {
    Client *c = client_open();
    kiln *k = c->k;
    kiln_stream slow = stream_make(k);
    kiln_stream fast = stream_make(k);
    Hold hold = hold_start(c, LAUNCH(.stream = slow));
    uint64_t model = random_u64();
    uint64_t got = 0;
    kiln_ok(k, kiln_write_on(k, c->cell, 0, &model, 8, fast, 0));
    client_mix(c, &model, LAUNCH(.stream = fast));
    kiln_ok(k, kiln_read_on(k, c->cell, 0, &got, 8, fast, 0));
    check_int(got, ==, model);
    kiln_ok(k, kiln_sync_stream(k, fast, 0));
    assert_true(is_done(k, kiln_query_stream, fast));
    assert_false(is_done(k, kiln_query_stream, slow) || is_done(k, kiln_query_stream, 0));
    kiln_fails(k, kiln_sync_stream(k, 0, 30), KILN_TIMEOUT, "");
    hold_release(hold);
    kiln_ok(k, kiln_sync(k));
    assert_true(is_done(k, kiln_query_stream, slow));
}

TEST(an_event_orders_two_streams) {
    Client *c = client_open();
    kiln *k = c->k;
    kiln_stream first = stream_make(k);
    kiln_stream second = stream_make(k);
    kiln_event event = event_make(k);
    uint64_t model = 0;
    Hold hold = hold_start(c, LAUNCH(.stream = first));
    client_mix(c, &model, LAUNCH(.stream = first));
    kiln_ok(k, kiln_record(k, event, first));
    kiln_ok(k, kiln_wait(k, event, second));
    client_mix(c, &model, LAUNCH(.stream = second));
    kiln_fails(k, kiln_sync_event(k, event, 30), KILN_TIMEOUT, "");
    assert_false(is_done(k, kiln_query_event, event) || is_done(k, kiln_query_stream, second));
    hold_release(hold);
    kiln_ok(k, kiln_sync_event(k, event, 0));
    assert_true(is_done(k, kiln_query_event, event));
    check_int(read_u64(k, c->cell), ==, model);
}

TEST(work_passed_between_streams_keeps_its_order) {
    Client *c = client_open();
    kiln *k = c->k;
    kiln_stream streams[] = {0, stream_make(k), stream_make(k)};
    kiln_event event = event_make(k);
    uint64_t model = 0;
    for (unsigned turn = 0; turn < 300; turn++) {
        kiln_stream stream = streams[random_below(COUNT_OF(streams))];
        kiln_ok(k, kiln_wait(k, event, stream));
        for (uint64_t left = 1 + random_below(turn % 10 ? 3 : 200); left; left--)
            client_mix(c, &model, LAUNCH(.stream = stream));
        kiln_ok(k, kiln_record(k, event, stream));
    }
    check_int(read_u64(k, c->cell), ==, model);
}

TEST(events_time_the_work_between_them) {
    Client *c = client_open();
    kiln *k = c->k;
    kiln_event start = event_make(k);
    kiln_event stop = event_make(k);
    double ms = 0;
    kiln_fails(k, kiln_elapsed(k, start, stop, &ms), KILN_BAD_ARGUMENT, "recorded");
    uint64_t before = now_ns();
    kiln_ok(k, kiln_record(k, start, 0));
    Hold hold = hold_start(c, NULL);
    kiln_ok(k, kiln_record(k, stop, 0));
    sleep_ms(50);
    hold_release(hold);
    kiln_ok(k, kiln_elapsed(k, start, stop, &ms));
    /* Bounds that hold however slow the machine is. */
    check(ms > 49 && ms < 1 + (double)(now_ns() - before) / 1e6, "%g ms", ms);
}

TEST(a_priority_is_clamped_to_the_devices_range) {
    kiln *k = test_connect();
    double urgent = map_f64(test_call(k, "stream", "{priority: -1000}"), "priority");
    check(urgent > -1000 && (test_on_gpu() ? urgent < 0 : urgent <= 0), "priority %g", urgent);
    assert_true(map_f64(test_call(k, "stream", "{}"), "priority") == 0);
}

TEST(a_freed_stream_finishes_its_work) {
    Client *c = client_open();
    kiln *k = c->k;
    kiln_stream stream = stream_make(k);
    kiln_event event = event_make(k);
    uint64_t model = 0;
    Hold hold = hold_start(c, LAUNCH(.stream = stream));
    client_mix(c, &model, LAUNCH(.stream = stream));
    kiln_ok(k, kiln_record(k, event, stream));
    kiln_ok(k, kiln_free(k, event));
    kiln_ok(k, kiln_free(k, stream));
    kiln_fails(k, kiln_sync_stream(k, stream, 0), KILN_BAD_HANDLE, "");
    kiln_fails(k, kiln_sync_stream(k, 0, 30), KILN_TIMEOUT, "");
    hold_release(hold);
    check_int(read_u64(k, c->cell), ==, model);
}

enum { STEPS = 20 };

/* Steps 0 to 19 mix their number into the cell; then it is copied to `copy`, which is marked. */
static kiln_graph graph_record(Client *c, kiln_buffer copy) {
    kiln *k = c->k;
    kiln_graph graph = 0;
    kiln_ok(k, kiln_begin_graph(k));
    for (uint32_t step = 0; step < STEPS; step++)
        kiln_ok(k, launch_one(c, mix, KILN_BUFFER(c->cell), KILN_U32(step)));
    kiln_ok(k, kiln_copy(k, copy, 0, c->cell, 0, 8, 0));
    kiln_ok(k, kiln_fill(k, copy, 7, 1, "\xff", 1, 0));
    kiln_ok(k, kiln_end_graph(k, &graph));
    return graph;
}

TEST(a_graph_is_replayed_with_new_arguments) {
    Client *c = client_open();
    kiln *k = c->k;
    kiln_buffer copy = test_alloc(k, 8);
    kiln_graph graph = graph_record(c, copy);
    kiln_stream streams[] = {0, stream_make(k)};
    uint64_t model = 0;
    check_int(read_u64(k, c->cell), ==, 0);
    for (unsigned replay = 0; replay < 200; replay++) {
        uint32_t value = (uint32_t)random_u64();
        kiln_update update = {(uint32_t)random_below(STEPS),
                              ARGS(KILN_BUFFER(c->cell), KILN_U32(value))};
        size_t updates = random_below(2);
        kiln_ok(k, kiln_replay(k, graph, &update, updates, streams[replay / 100]));
        for (uint32_t step = 0; step < STEPS; step++)
            model = model_mix(model, updates && step == update.step ? value : step);
        if (replay % 50 == 49)
            check_int(read_u64(k, copy), ==, model | (uint64_t)0xff << 56);
    }
}

TEST(a_bad_replay_runs_none_of_its_steps) {
    Client *c = client_open(.checked = true);
    kiln *k = c->k;
    kiln_buffer copy = test_alloc(k, 8);
    kiln_graph graph = graph_record(c, copy);
    kiln_update update = {STEPS - 1, ARGS(KILN_BUFFER(c->cell), KILN_F32(1))};
    kiln_fails(k, kiln_replay(k, graph, &update, 1, 0), KILN_BAD_ARGUMENT, "mix", "f32");
    update.step = STEPS;
    kiln_fails(k, kiln_replay(k, graph, &update, 1, 0), KILN_BAD_ARGUMENT, "step");
    update.step = 99;
    kiln_fails(k, kiln_replay(k, graph, &update, 1, 0), KILN_BAD_ARGUMENT, "99");
    kiln_ok(k, kiln_free(k, copy));
    kiln_fails(k, kiln_replay(k, graph, NULL, 0, 0), KILN_BAD_HANDLE, "");
    check_int(read_u64(k, c->cell), ==, 0);
}

TEST(a_graph_is_checked_when_it_is_made) {
    Raw *raw = test_raw(*state);
    uint64_t module = raw_module(raw);
    uint64_t buffer = raw_alloc(raw, 8);
    raw_refused(raw, ERR_BAD_ARGUMENT, "alloc", "graph", "{steps: [[alloc, {size: 8}]]}");
    raw_refused(raw, ERR_BAD_ARGUMENT, "step", "graph", "{steps: [fill]}");
    raw_refused(raw, ERR_BAD_ARGUMENT, "stream", "graph",
                "{steps: [[fill, {buffer: %lu, stream: %lu}]]}", buffer,
                map_u64(raw_ok(raw, "stream", "{}"), "stream"));
    raw_refused(raw, ERR_BAD_ARGUMENT, "step 1", "graph",
                "{steps: [[fill, {buffer: %lu}],"
                " [launch, {module: %lu, kernel: mix, grid: [1], block: [1], args: []}]]}",
                buffer, module);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(one_stream_passes_another),
        cmocka_unit_test(an_event_orders_two_streams),
        cmocka_unit_test(work_passed_between_streams_keeps_its_order),
        cmocka_unit_test(events_time_the_work_between_them),
        cmocka_unit_test(a_priority_is_clamped_to_the_devices_range),
        cmocka_unit_test(a_freed_stream_finishes_its_work),
        cmocka_unit_test(a_graph_is_replayed_with_new_arguments),
        cmocka_unit_test(a_bad_replay_runs_none_of_its_steps),
        cmocka_unit_test(a_graph_is_checked_when_it_is_made),
    };
    return test_main(tests, setup_daemon, NULL);
}
