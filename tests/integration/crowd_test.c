/*
 * Many clients in one worker. On a GPU with enough cores, those that launch and sync without a
 * pause take turns, and a kernel writes their markers.
 */
#include "tests/integration/fixture.h"

enum { MEMBERS = 24, ROUNDS = 500 };

typedef struct {
    atomic_bool stop;
    bool losses_expected;
    pid_t pids[MEMBERS];
    atomic_uint rounds[MEMBERS];
} Crowd;

/* Whatever a sync confirms must be in the host's memory at once. */
static void member_run(Crowd *crowd, unsigned index) {
    Client *c = client_open();
    kiln_buffer buffer = 0;
    void *memory = NULL;
    kiln_ok(c->k, kiln_alloc_host(c->k, sizeof(uint64_t), &buffer, &memory));
    const volatile uint64_t *sum = memory;
    for (uint64_t model = 0; !crowd->stop;) {
        uint32_t value = (uint32_t)random_u64() + index;
        model = model_mix(model, value);
        kiln_code code = launch_one(c, mix, KILN_BUFFER(buffer), KILN_U32(value));
        if (!code && !(code = kiln_sync(c->k))) {
            check(*sum == model, "member %u is wrong after %u rounds", index, crowd->rounds[index]);
            crowd->rounds[index]++;
            continue;
        }
        check(crowd->losses_expected && (code == KILN_DEVICE_FAULT || code == KILN_INTERRUPTED),
              "member %u: %s", index, kiln_error(c->k));
        wait_until(kiln_sync(c->k) == KILN_OK);
        model = *sum;
    }
}

/* Waits until each member has done more rounds. */
static void crowd_advance(const Crowd *crowd) {
    unsigned before[MEMBERS];
    for (unsigned i = 0; i < MEMBERS; i++)
        before[i] = crowd->rounds[i];
    for (unsigned i = 0; i < MEMBERS; i++)
        check(eventually(60000, crowd->rounds[i] >= before[i] + ROUNDS), "member %u is stuck", i);
}

static Crowd *crowd_start(bool losses_expected) {
    Crowd *crowd = test_map(-1, sizeof *crowd);
    crowd->losses_expected = losses_expected;
    for (unsigned i = 0; i < MEMBERS; i++) {
        pid_t pid = process_fork();
        if (pid == 0) {
            member_run(crowd, i);
            _exit(0);
        }
        crowd->pids[i] = pid;
    }
    crowd_advance(crowd);
    return crowd;
}

static void crowd_finish(Crowd *crowd) {
    crowd_advance(crowd);
    crowd->stop = true;
    for (unsigned i = 0; i < MEMBERS; i++)
        check_int(process_wait(crowd->pids[i], 20000), ==, 0);
}

TEST(a_newcomer_is_served_beside_a_crowd_and_all_results_are_right) {
    Crowd *crowd = crowd_start(false);
    kiln *k = test_connect();
    kiln_module module = test_compile(k, "__global__ void set(unsigned *x) { *x = 7; }");
    kiln_buffer cell = test_alloc(k, sizeof(uint32_t));
    kiln_ok(k, kiln_launch(k, test_kernel(k, module, "set"), kiln_dim1(1), kiln_dim1(1),
                           ARGS(KILN_BUFFER(cell)), NULL));
    check_int(read_u32(k, cell), ==, 7);
    crowd_finish(crowd);
}

/* `store` has come alone so often that it runs as a graph when it goes wrong. */
TEST(a_fault_in_a_crowd_is_told_to_its_client_and_the_rest_go_on) {
    Client *c = client_open();
    Crowd *crowd = crowd_start(true);
    for (unsigned i = 0; i < ROUNDS; i++) {
        kiln_ok(c->k, launch_one(c, store, KILN_BUFFER(c->cell), KILN_U32(i)));
        kiln_ok(c->k, kiln_sync(c->k));
    }
    kiln_ok(c->k, launch_one(c, store, KILN_U64(WILD_ADDRESS), KILN_U32(1)));
    kiln_fails(c->k, kiln_sync(c->k), KILN_DEVICE_FAULT, "store");
    check_int(read_u32(c->k, c->cell), ==, ROUNDS - 1);
    crowd_finish(crowd);
}

/* With the default of 8, a member's work could land behind the held kernel. */
static void daemon_with_more_queues(void) {
    test_daemon(.environment = WORDS("CUDA_DEVICE_MAX_CONNECTIONS=32"));
}

TEST(a_crowd_moves_out_of_a_condemned_worker_without_a_loss) {
    daemon_with_more_queues();
    Client *c = client_open();
    Hold hold = hold_make(c->k);
    Crowd *crowd = crowd_start(false);
    kiln_ok(c->k, launch_with(c, hold, LAUNCH(.timeout_ms = 100), KILN_BUFFER(hold.buffer)));
    kiln_fails(c->k, kiln_sync(c->k), KILN_TIMEOUT, "hold");
    crowd_finish(crowd);
}

TEST(with_more_queues_a_short_kernel_passes_many_long_ones) {
    daemon_with_more_queues();
    Client *clients[MEMBERS + 1];
    Hold holds[MEMBERS];
    for (unsigned i = 0; i <= MEMBERS; i++)
        clients[i] = client_open();
    for (unsigned i = 0; i < MEMBERS; i++)
        holds[i] = hold_start(clients[i], NULL);
    client_work(clients[MEMBERS]);
    check_int(worker_of(clients[MEMBERS]->k), ==, worker_of(clients[0]->k));
    for (unsigned i = 0; i < MEMBERS; i++)
        hold_release(holds[i]);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_newcomer_is_served_beside_a_crowd_and_all_results_are_right),
        cmocka_unit_test(a_fault_in_a_crowd_is_told_to_its_client_and_the_rest_go_on),
        cmocka_unit_test(a_crowd_moves_out_of_a_condemned_worker_without_a_loss),
        cmocka_unit_test(with_more_queues_a_short_kernel_passes_many_long_ones),
    };
    return test_main(tests, setup_daemon, NULL);
}
