#include "tests/integration/estate.h"

#include <math.h>

Estate estate_make(void) {
    Estate e = {client_open(), .sizes = {1000, 20 * MIB, 5000, 3000, 2000}};
    Client *c = e.client;
    kiln *k = c->k;
    e.seed = (uint32_t)random_u64();
    snprintf(e.name, sizeof e.name, "estate-%u", e.seed);
    e.buffers[0] = test_alloc(k, e.sizes[0]);
    e.buffers[1] = test_alloc(k, e.sizes[1]);
    kiln_ok(k, kiln_alloc_host(k, e.sizes[2], &e.buffers[2], &e.mapped));
    e.buffers[3] = alloc_exportable(k, e.sizes[3]);
    e.buffers[4] = test_alloc(k, e.sizes[4]);
    kiln_ok(k, kiln_publish(k, e.buffers[4], e.name));
    kiln_ok(k, kiln_create_stream(k, 0, &e.stream));
    kiln_ok(k, kiln_create_event(k, &e.event));
    kiln_ok(k, kiln_begin_graph(k));
    kiln_ok(k, launch_one(c, mix, KILN_BUFFER(c->cell), KILN_U32(11)));
    kiln_ok(k, kiln_end_graph(k, &e.graph));
    for (uint32_t i = 0; i < KEPT; i++) {
        e.addresses[i] = address_of(k, e.buffers[i]);
        pattern_put(c, KILN_BUFFER(e.buffers[i]), e.sizes[i], e.seed + i);
    }
    return e;
}

void estate_check(const Estate *estate) {
    const Estate *e = estate;
    Client *c = e->client;
    kiln *k = c->k;
    /* What is allocated now must not land on what was there before. */
    for (uint32_t i = 0; i < KEPT; i++) {
        kiln_buffer fresh = test_alloc(k, e->sizes[i]);
        check_int(read_u64(k, fresh), ==, 0);
        kiln_ok(k, kiln_fill(k, fresh, 0, e->sizes[i], "x", 1, 0));
    }
    for (uint32_t i = 0; i < KEPT; i++) {
        pattern_check(c, KILN_BUFFER(e->buffers[i]), e->sizes[i], e->seed + i);
        pattern_check(c, KILN_U64(e->addresses[i]), e->sizes[i], e->seed + i);
    }
    kiln_buffer named;
    kiln_ok(k, kiln_open(k, e->name, &named));
    pattern_check(c, KILN_BUFFER(named), e->sizes[4], e->seed + 4);

    uint64_t model = model_mix(read_u64(k, c->cell), 11);
    kiln_ok(k, kiln_replay(k, e->graph, NULL, 0, e->stream));
    kiln_ok(k, kiln_record(k, e->event, e->stream));
    kiln_ok(k, kiln_sync_event(k, e->event, 0));
    check_int(read_u64(k, c->cell), ==, model);
    *(uint32_t *)e->mapped = 0;
    kiln_ok(k, launch_one(c, store, KILN_BUFFER(e->buffers[2]), KILN_U32(e->seed + 2)));
    kiln_ok(k, kiln_sync(k));
    check_int(*(uint32_t *)e->mapped, ==, e->seed + 2);
}

enum { BELONGING_SIZE = 70000, THRESHOLD = 12345 };

static void belongings_say(const Belongings *b) {
    kiln *k = b->client->k;
    kiln_ok(k, kiln_launch(k, test_kernel(k, b->module, "say"), kiln_dim1(1), kiln_dim1(1),
                           ARGS(KILN_U32(b->counter)), NULL));
    kiln_ok(k, kiln_ping(k));
}

static double events_elapsed(kiln *k, kiln_event start, kiln_event stop) {
    Value result = test_call(k, "elapsed", "{start: %lu, stop: %lu}", start, stop);
    return map_get(result, "ms")->via.f64;
}

Belongings belongings_make(Client *client) {
    kiln *k = client->k;
    Belongings b = {client, test_compile(k, globals_source), (uint32_t)random_below(1000000),
                    (uint32_t)random_u64()};
    kiln_ok(k, kiln_write_global(k, b.module, "counter", 0, &b.counter, sizeof b.counter));
    b.managed = alloc_or_skip(k, BELONGING_SIZE, KILN_MEMORY_MANAGED);
    b.pooled = alloc_or_skip(k, BELONGING_SIZE, KILN_MEMORY_POOL);
    test_call(k, "set_attribute", "{object: pool, name: release_threshold, value: %d}", THRESHOLD);
    kiln_ok(k, kiln_create_event(k, &b.start));
    kiln_ok(k, kiln_create_event(k, &b.stop));
    kiln_ok(k, kiln_record(k, b.start, 0));
    pattern_put(client, KILN_BUFFER(b.managed), BELONGING_SIZE, b.seed);
    pattern_put(client, KILN_BUFFER(b.pooled), BELONGING_SIZE, b.seed + 1);
    kiln_ok(k, kiln_record(k, b.stop, 0));
    b.elapsed_ms = events_elapsed(k, b.start, b.stop);
    belongings_say(&b);
    return b;
}

void belongings_check(Belongings *belongings) {
    Belongings *b = belongings;
    Client *c = b->client;
    kiln *k = c->k;
    char said[32];
    snprintf(said, sizeof said, "kernel says %u\n", b->counter);
    kiln_ok(k, kiln_sync(k));
    assert_string_equal(kiln_output(k), said);
    kiln_ok(k, kiln_launch(k, test_kernel(k, b->module, "count"), kiln_dim1(1), kiln_dim1(1),
                           ARGS(KILN_BUFFER_AT(c->cell, 48)), NULL));
    uint32_t counted = 0;
    kiln_ok(k, kiln_read(k, c->cell, 48, &counted, sizeof counted));
    check_int(counted, ==, b->counter += 10);

    if (test_on_gpu())
        kiln_ok(k, kiln_prefetch(k, b->managed, 0, BELONGING_SIZE, KILN_ON_DEVICE, 0));
    pattern_check(c, KILN_U64(address_of(k, b->managed)), BELONGING_SIZE, b->seed);
    pattern_check(c, KILN_U64(address_of(k, b->pooled)), BELONGING_SIZE, b->seed + 1);
    Value pool = map_get(test_call(k, "get_attribute", "{object: pool}"), "values");
    check_int(map_u64(pool, "release_threshold"), ==, THRESHOLD);
    check_int(map_u64(pool, "used_mem_current"), ==, BELONGING_SIZE);

    kiln_event now;
    kiln_ok(k, kiln_create_event(k, &now));
    kiln_ok(k, kiln_record(k, now, 0));
    assert_true(fabs(events_elapsed(k, b->start, b->stop) - b->elapsed_ms) < 0.01);
    assert_true(events_elapsed(k, b->stop, now) > 0);
    belongings_say(b);
}
