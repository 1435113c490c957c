/*
 * New graphs beside a held kernel. On a GPU, a build that made the driver's pools grow would wait
 * for that kernel, which only the test can end.
 */
#include "tests/integration/fixture.h"

enum { CLIENTS = 24, GRAPHS_EACH = 16, WORDS_MAX = 254 };

typedef struct {
    Client *client;
    const kiln_kernel *fold;
    unsigned words; /* of the kernel's second parameter */
    uint64_t model;
} Builder;

static void builder_launch(Builder *builder) {
    uint32_t words[WORDS_MAX] = {0};
    words[builder->words - 1] = (uint32_t)random_u64();
    builder->model = model_mix(builder->model, words[builder->words - 1]);
    kiln *k = builder->client->k;
    kiln_arg block = KILN_BYTES(words, builder->words * sizeof *words);
    kiln_ok(k, kiln_launch(k, builder->fold, kiln_dim1(1), kiln_dim1(1),
                           ARGS(KILN_BUFFER(builder->client->cell), block), NULL));
}

static void builder_check(const Builder *builder) {
    check_int(read_u64(builder->client->k, builder->client->cell), ==, builder->model);
}

static void builder_replay(Builder *builder, unsigned length) {
    kiln *k = builder->client->k;
    kiln_graph graph = 0;
    kiln_ok(k, kiln_begin_graph(k));
    for (unsigned i = 0; i < length; i++)
        builder_launch(builder);
    kiln_ok(k, kiln_end_graph(k, &graph));
    kiln_ok(k, kiln_replay(k, graph, NULL, 0, 0));
    builder_check(builder);
}

static Builder *builders_open(unsigned words) {
    char source[256];
    snprintf(source, sizeof source,
             "struct Block { unsigned words[%u]; };\n"
             "__global__ void fold(unsigned long long *sum, Block block) {\n"
             "    *sum = *sum * 6364136223846793005ull + block.words[%u];\n}\n",
             words, words - 1);
    Builder *builders = test_memory(CLIENTS * sizeof *builders);
    for (unsigned i = 0; i < CLIENTS; i++) {
        Client *c = client_open();
        builders[i] = (Builder){c, test_kernel(c->k, test_compile(c->k, source), "fold"), words};
        builder_launch(&builders[i]);
        builder_check(&builders[i]);
    }
    return builders;
}

TEST(kernels_that_come_alone_get_graphs_beside_a_long_one) {
    Daemon *daemon = test_daemon(.flags = WORDS("--default-timeout", "20s"));
    Builder *builders = builders_open(1);
    Hold hold = hold_start(client_open(), NULL);
    for (unsigned i = 0; i < CLIENTS; i++)
        for (unsigned round = 0; round < 100; round++) {
            builder_launch(&builders[i]);
            builder_check(&builders[i]);
        }
    hold_release(hold);
    check_int(daemon_my_stat(daemon, "counters.lone_graphs"), >=, CLIENTS);
}

/* Asks for more graphs than the worker has room for, of `shortest` launches and up. */
static void reserve_exhaust(unsigned shortest, unsigned words) {
    Daemon *daemon = test_daemon(.flags = WORDS("--default-timeout", "20s"));
    Builder *builders = builders_open(words);
    Client *holder = client_open();
    Hold hold = hold_start(holder, NULL);
    for (unsigned i = 0; i < CLIENTS; i++)
        for (unsigned extra = 0; extra < GRAPHS_EACH; extra++)
            builder_replay(&builders[i], shortest + extra);
    hold_release(hold);
    kiln_ok(holder->k, kiln_sync(holder->k));
    uint64_t built = daemon_my_stat(daemon, "counters.graph_builds");
    check_int(built, >=, GRAPHS_EACH);
    check_int(built, <=, (CLIENTS - 1) * GRAPHS_EACH);

    Builder *last = &builders[CLIENTS - 1];
    check_int(worker_of(last->client->k), ==, worker_of(holder->k));
    builder_replay(last, shortest);
    check_int(daemon_my_stat(daemon, "counters.graph_builds"), ==, built + 1);

    /* What a client leaves can be used beside the next long kernel. */
    hold = hold_start(holder, NULL);
    test_disconnect(builders[0].client->k);
    wait_until((builder_replay(last, shortest + 1),
                daemon_my_stat(daemon, "counters.graph_builds") == built + 2));
    hold_release(hold);
}

TEST(many_short_graphs_never_wait_for_a_long_kernel) {
    reserve_exhaust(2, 1);
}

TEST(long_graphs_never_wait_for_a_long_kernel) {
    reserve_exhaust(48, 1);
}

TEST(graphs_with_large_parameters_never_wait_for_a_long_kernel) {
    reserve_exhaust(2, WORDS_MAX);
    reserve_exhaust(48, WORDS_MAX);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(kernels_that_come_alone_get_graphs_beside_a_long_one),
        cmocka_unit_test(many_short_graphs_never_wait_for_a_long_kernel),
        cmocka_unit_test(long_graphs_never_wait_for_a_long_kernel),
        cmocka_unit_test(graphs_with_large_parameters_never_wait_for_a_long_kernel),
    };
    return test_main(tests, NULL, NULL);
}
