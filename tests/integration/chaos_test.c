/*
 * Workers end at random moments while several clients do a bit of everything. Whatever request is
 * cut in half, work that was synced is kept, nothing runs twice, no loss goes untold, and in the
 * end every charge has been refunded.
 */
#include <signal.h>
#include <stdatomic.h>

#include "tests/integration/fixture.h"

enum { ACTORS = 4, SLOTS = 8 };

typedef struct {
    atomic_bool stop;
    atomic_uint steps, losses;
} Stage;

typedef struct {
    kiln_buffer buffer;
    uint32_t value; /* in its first and last word */
    uint64_t size;
} Slot;

typedef struct {
    Stage *stage;
    kiln *k;
    const kiln_kernel *counter;
    kiln_buffer cell;
    kiln_stream stream;
    uint32_t counted;
    Slot slots[SLOTS];
    char name[32];
} Actor;

/* False if the call reported a worker's end. Any other error fails the test. */
#define survived(actor, call) survived_at(__LINE__, #call, actor, call)

static bool survived_at(int line, const char *text, const Actor *actor, kiln_code code) {
    if (code == KILN_INTERRUPTED || code == KILN_DEVICE_FAULT) {
        actor->stage->losses++;
        return false;
    }
    kiln_check_at(__FILE__, line, text, actor->k, code, KILN_OK, NULL);
    return true;
}

#define insist(actor, call)        \
    while (!survived(actor, call)) \
    continue

/* A free that was cut short may have taken effect. */
static void handle_drop(const Actor *actor, kiln_handle handle) {
    for (bool again = false;; again = true) {
        kiln_code code = kiln_free(actor->k, handle);
        if ((again && code == KILN_BAD_HANDLE) || survived(actor, code))
            return;
    }
}

static void slot_check(const Actor *actor, kiln_buffer buffer, const Slot *slot) {
    uint32_t word = ~slot->value;
    insist(actor, kiln_read(actor->k, buffer, random_below(2) * (slot->size - 4), &word, 4));
    check_int(word, ==, slot->value);
}

static void slot_renew(const Actor *actor, Slot *slot) {
    kiln *k = actor->k;
    handle_drop(actor, slot->buffer);
    *slot = (Slot){.size = 4 * (1 + random_below((uint64_t)1 << random_below(20)))};
    uint64_t kind = random_below(6);
    kiln_alloc_options options = {sizeof options, kind ? KILN_MEMORY_DEVICE : KILN_MEMORY_HOST,
                                  kind == 1};
    /* The zeroing is work like any other, and only a sync makes sure of it. */
    while (!survived(actor, kiln_alloc_with(k, slot->size, &options, &slot->buffer)) ||
           !survived(actor, kiln_sync(k)))
        handle_drop(actor, slot->buffer);
    slot_check(actor, slot->buffer, slot);
    slot->value = (uint32_t)random_u64();
    while (!survived(actor,
                     kiln_fill(k, slot->buffer, 0, slot->size, &slot->value, 4, actor->stream)) ||
           !survived(actor, kiln_sync(k)))
        continue;
}

static void slot_share(const Actor *actor, const Slot *slot) {
    kiln *k = actor->k;
    if (survived(actor, kiln_publish(k, slot->buffer, actor->name))) {
        kiln_buffer opened = 0;
        insist(actor, kiln_open(k, actor->name, &opened));
        slot_check(actor, opened, slot);
        handle_drop(actor, opened);
    }
    for (kiln_code code; (code = kiln_remove(k, actor->name)) != KILN_BAD_ARGUMENT;)
        survived(actor, code);
}

static void actor_count(Actor *actor) {
    kiln *k = actor->k;
    uint32_t posted = 0;
    uint32_t counted = 0;
    bool whole = true;
    for (uint64_t left = 1 + random_below(100); left && whole; left--, posted++)
        whole = survived(actor, kiln_launch(k, actor->counter, kiln_dim1(1), kiln_dim1(1),
                                            ARGS(KILN_BUFFER(actor->cell)),
                                            LAUNCH(.stream = actor->stream)));
    while (!survived(actor, kiln_read(k, actor->cell, 0, &counted, 4)))
        whole = false;
    check_int(counted, >=, actor->counted + (whole ? posted : 0));
    check_int(counted, <=, actor->counted + posted);
    actor->counted = counted;
}

static void actor_step(Actor *actor) {
    Slot *slot = &actor->slots[random_below(SLOTS)];
    uint64_t choice = random_below(20);
    kiln_module module = 0;
    if (!slot->buffer || choice < 6) {
        slot_renew(actor, slot);
    } else if (choice < 12) {
        slot_check(actor, slot->buffer, slot);
    } else if (choice < 17) {
        actor_count(actor);
    } else if (choice == 17) {
        slot_share(actor, slot);
        slot_check(actor, slot->buffer, slot);
        slot_renew(actor, slot);
    } else if (choice == 18) {
        insist(actor, kiln_compile(actor->k, common_source, NULL, &module));
        handle_drop(actor, module);
    } else {
        handle_drop(actor, actor->stream);
        insist(actor, kiln_create_stream(actor->k, 0, &actor->stream));
    }
}

static void actor_visit(Stage *stage) {
    Actor actor = {stage};
    kiln_module module = 0;
    snprintf(actor.name, sizeof actor.name, "actor-%d", getpid());
    kiln_options options = {sizeof options, .no_ring = random_below(2)};
    for (;; kiln_close(actor.k)) {
        kiln_code code = kiln_connect(&actor.k, &options);
        if (survived(&actor, code))
            break;
    }
    kiln *k = actor.k;
    insist(&actor, kiln_compile(k, common_source, NULL, &module));
    insist(&actor, kiln_find_kernel(k, module, "geometry", &actor.counter));
    while (!survived(&actor, kiln_alloc(k, 64, &actor.cell)) || !survived(&actor, kiln_sync(k)))
        continue;
    for (uint64_t left = random_below(600); left && !stage->stop; left--, stage->steps++)
        actor_step(&actor);
    kiln_close(k);
}

static void worker_end_one(Daemon *daemon) {
    if (random_below(3) == 0) {
        Raw raw;
        Value module = NULL;
        if (raw_connect(&raw, daemon->socket) &&
            raw_call(&raw, "hello", "{version: 1, linger: false}"))
            module = raw_call(&raw, "compile", "{source: %s}", common_source);
        if (module &&
            raw_notify(
                &raw, "launch",
                "{module: %lu, kernel: wild_write, grid: [1], block: [1], args: [{u64: %lu}]}",
                map_u64(module, "module"), WILD_ADDRESS))
            raw_call(&raw, "sync", "{}");
        raw_close(&raw);
        return;
    }
    msgpack_object_array workers = map_array(daemon_stats(daemon), "workers");
    pid_t pid = workers.size ? (pid_t)map_u64(&workers.ptr[random_below(workers.size)], "pid") : 0;
    if (pid > 1)
        kill(pid, SIGKILL);
}

TEST(workers_may_end_at_any_moment) {
    unsigned ends = test_is_full() && !test_on_gpu() ? 500 : 20;
    test_time_limit(120 + ends);
    Daemon *daemon = test_daemon(.flags = WORDS("--spares", "2", "--idle-timeout", "100ms"));
    Stage *stage = test_map(-1, sizeof *stage);
    pid_t actors[ACTORS];
    for (unsigned i = 0; i < ACTORS; i++) {
        if ((actors[i] = process_fork()) == 0) {
            random_restart((const char[]){(char)('a' + i), 0});
            while (!stage->stop)
                actor_visit(stage);
            _exit(0);
        }
    }
    for (unsigned i = 0; i < ends; i++) {
        /* Mostly in the midst of work, and sometimes in the midst of the last recovery. */
        unsigned steps = stage->steps;
        if (i == 0 || random_below(4))
            wait_until(stage->steps > steps + ACTORS);
        usleep((useconds_t)random_below(30000));
        worker_end_one(daemon);
    }
    stage->stop = true;
    for (unsigned i = 0; i < ACTORS; i++)
        check_int(process_wait(actors[i], 60000), ==, 0);
    print_message("%u steps, %u losses reported\n", stage->steps, stage->losses);
    check_int(stage->losses, >, 0);

    wait_until(daemon_my_stat(daemon, "usage.workers.used") == 0);
    for (const char *const *name =
             WORDS("device_memory", "pinned_memory", "handles", "slabs", "connections");
         *name; name++) {
        char path[64];
        snprintf(path, sizeof path, "usage.%s.used", *name);
        check(eventually(5000, daemon_my_stat(daemon, path) == 0), "%s is left: %s", *name,
              value_show(daemon_stats(daemon)));
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(workers_may_end_at_any_moment)};
    return test_main(tests, NULL, NULL);
}
