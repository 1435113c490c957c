/* A sync that the client finishes itself, by watching its marker on the worker's board. */
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "tests/integration/fixture.h"

enum { TRIES = 100, ROUNDS = 2000 };

static Raw *watcher_open(const Daemon *daemon) {
    skip_without_polling();
    Raw *raw = test_raw_isolated(daemon);
    check_ok(raw_attach_ring(raw), &raw->error);
    return raw;
}

/* The early answer to a sync behind a held kernel, or NULL if the worker waited instead. */
static Value watch_try(Raw *raw, uint64_t board) {
    for (unsigned i = 0; i < 3; i++)
        raw_ok(raw, "ping", "{}");
    Value result = raw_call(raw, "sync", "{watch: %lu, timeout_ms: 1}", board);
    check(result || raw->error.code == ERR_TIMEOUT, "%s", raw->error.message);
    return result;
}

static Value watch_await(Raw *raw, uint64_t board) {
    Value result = NULL;
    wait_until(result || (result = watch_try(raw, board)));
    return result;
}

static const char *board_map(int fd, size_t *size) {
    struct stat status;
    check_int(fstat(fd, &status), ==, 0);
    const char *board = mmap(NULL, *size = (size_t)status.st_size, PROT_READ, MAP_SHARED, fd, 0);
    check(board != MAP_FAILED, "mmap: %m");
    return board;
}

TEST(the_word_is_written_when_the_work_ends) {
    Raw *raw = watcher_open(*state);
    Hold hold = raw_hold_launch(raw, raw_module(raw), 20000);
    Value offer = watch_await(raw, 0);
    uint64_t id = map_u64(offer, "board");
    uint64_t offset = map_u64(offer, "offset");
    uint64_t until = map_u64(offer, "until");
    CLEANUP(fd_close) int fd = fd_queue_take(&raw->link.fds);
    size_t size = 0;
    const char *board = board_map(fd, &size);
    const _Atomic uint32_t *word = (const void *)(board + offset);

    offer = watch_await(raw, id);
    assert_null(map_get(offer, "fds"));
    check_int(map_u64(offer, "offset"), ==, offset);
    check_int(map_u64(offer, "until"), ==, until);
    wait_until(hold.flags->started);
    check_int(*word, ==, until - 1);
    hold_release(hold);
    wait_until(*word == until);
    assert_true(hold.flags->finished);
    assert_null(map_get(raw_ok(raw, "sync", "{watch: %lu}", id), "until"));
    munmap((void *)board, size);
}

TEST(a_client_cannot_write_the_board) {
    Raw *raw = watcher_open(*state);
    Hold hold = raw_hold_launch(raw, raw_module(raw), 20000);
    watch_await(raw, 0);
    hold_release(hold);
    CLEANUP(fd_close) int fd = fd_queue_take(&raw->link.fds);
    size_t size = 0;
    void *board = (void *)board_map(fd, &size);
    check_int(mprotect(board, size, PROT_READ | PROT_WRITE), ==, -1);
    munmap(board, size);
    check_int(pwrite(fd, "", 1, 0), ==, -1);
    struct stat status;
    check_int(fstat(fd, &status), ==, 0);
    check_int(status.st_mode & ALLPERMS, ==, S_IRUSR);
}

/* Otherwise a crash after the sync would have the next worker zero the buffer again. */
TEST(the_worker_waits_itself_for_a_new_buffer_to_be_zeroed) {
    Raw *raw = watcher_open(*state);
    raw_alloc(raw, 64);
    Hold hold = raw_hold_launch(raw, raw_module(raw), 20000);
    uint64_t id = map_u64(watch_await(raw, 0), "board");
    raw_alloc(raw, 64);
    for (unsigned i = 0; i < TRIES; i++)
        assert_null(watch_try(raw, id));
    hold_release(hold);
}

/* Each sync must show its kernel's store, in memory that no later request orders. */
static void stores_check(Client *c, kiln_buffer buffer, const volatile uint32_t *cell) {
    for (unsigned i = 0; i < ROUNDS; i++) {
        uint32_t value = (uint32_t)random_below(UINT32_MAX);
        kiln_ok(c->k, launch_one(c, store, KILN_BUFFER(buffer), KILN_U32(value)));
        kiln_ok(c->k, kiln_sync(c->k));
        check_int(*cell, ==, value);
    }
}

static bool board_is_mapped(void) {
    CLEANUP(pointer_free) char *maps = file_slurp("/proc/self/maps", NULL);
    return strstr(maps, "kiln-board") != NULL;
}

static void watching_begin(Client *c, kiln_buffer *buffer, void **cell) {
    skip_without_polling();
    kiln_ok(c->k, kiln_alloc_host(c->k, sizeof(uint32_t), buffer, cell));
    wait_until((stores_check(c, *buffer, *cell), board_is_mapped()));
}

/* The old board's marker stays far ahead of the new one's, so watching it would end every sync. */
TEST(the_library_follows_its_client_to_the_next_worker) {
    Client *c = client_open();
    kiln_buffer buffer = 0;
    void *cell = NULL;
    watching_begin(c, &buffer, &cell);
    client_fault(c);
    stores_check(c, buffer, cell);
    test_disconnect(c->k);
    assert_false(board_is_mapped());
}

TEST(a_sync_that_outlasts_the_watch_keeps_its_timeout) {
    Client *c = client_open();
    kiln_buffer buffer = 0;
    void *cell = NULL;
    Hold hold = hold_make(c->k);
    watching_begin(c, &buffer, &cell);
    kiln_ok(c->k, launch_one(c, hold, KILN_BUFFER(hold.buffer)));
    for (unsigned i = 0; i < TRIES; i++)
        kiln_fails(c->k, kiln_sync_stream(c->k, 0, 1), KILN_TIMEOUT, "1 ms");
    hold_release(hold);
    kiln_ok(c->k, kiln_sync(c->k));
    assert_true(hold.flags->finished);
}

/* The worker is stopped while it polls, so its early answer comes after the caller has given up. */
TEST(an_abandoned_early_answer_and_a_cancel_leave_the_next_call_clean) {
    skip_without_polling();
    for (unsigned round = 0; round < 3; round++) {
        Client *c = client_open();
        pid_t worker = worker_of(c->k);
        hold_start(c, NULL);
        for (unsigned i = 0; i < TRIES; i++)
            kiln_ok(c->k, kiln_ping(c->k));
        kiln_set_interrupt(c->k, interrupt_always, NULL);
        kill(worker, SIGSTOP);
        sleep_ms(10);
        kiln_code code = kiln_sync(c->k);
        kill(worker, SIGCONT);
        kiln_fails(c->k, code, KILN_CANCELLED, "waiting");
        kiln_set_interrupt(c->k, NULL, NULL);
        sleep_ms(10);
        kiln_cancel(c->k);
        client_work(c);
    }
}

TEST(every_sync_brings_its_kernels_text) {
    skip_without_polling();
    kiln *k = test_connect();
    kiln_module module = test_compile(k, "__global__ void say(int n) { printf(\"%d\\n\", n); }");
    const kiln_kernel *say = test_kernel(k, module, "say");
    for (int i = 0; i < 3 * TRIES; i++) {
        char expected[16];
        snprintf(expected, sizeof expected, "%d\n", i);
        kiln_ok(k, kiln_launch(k, say, kiln_dim1(1), kiln_dim1(1), ARGS(KILN_I32(i)), NULL));
        kiln_ok(k, kiln_sync(k));
        assert_string_equal(kiln_output(k), expected);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_word_is_written_when_the_work_ends),
        cmocka_unit_test(a_client_cannot_write_the_board),
        cmocka_unit_test(the_worker_waits_itself_for_a_new_buffer_to_be_zeroed),
        cmocka_unit_test(the_library_follows_its_client_to_the_next_worker),
        cmocka_unit_test(a_sync_that_outlasts_the_watch_keeps_its_timeout),
        cmocka_unit_test(an_abandoned_early_answer_and_a_cancel_leave_the_next_call_clean),
        cmocka_unit_test(every_sync_brings_its_kernels_text),
    };
    return test_main(tests, setup_daemon, NULL);
}
