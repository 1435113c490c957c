#include "tests/integration/fixture.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/mman.h>

#define EMBED(name)                                                  \
    __asm__(".pushsection .rodata\n.globl " #name "_source\n" #name  \
            "_source:\n.incbin \"" KERNEL_FOLDER "/" #name ".cu\"\n" \
            ".byte 0\n.popsection")
EMBED(common);
EMBED(globals);
EMBED(parameters);
EMBED(groups);
EMBED(anchored);

int setup_daemon(void **state) {
    *state = test_daemon(.flags = WORDS("--spares", "2", "--default-timeout", "20s"));
    return 0;
}

#define KERNEL_FIND(name) client->name = test_kernel(k, client->module, #name);

Client *client_from(kiln *k) {
    Client *client = test_memory(sizeof *client);
    client->k = k;
    client->module = test_compile(k, common_source);
    client->cell = test_alloc(k, 64);
    COMMON_KERNELS(KERNEL_FIND)
    kiln_ok(k, kiln_sync(k));
    return client;
}

void client_work(Client *client) {
    kiln *k = client->k;
    uint32_t value = (uint32_t)random_u64();
    uint32_t stored = ~value;
    kiln_ok(k, launch_one(client, store, KILN_BUFFER_AT(client->cell, 32), KILN_U32(value)));
    kiln_ok(k, kiln_read(k, client->cell, 32, &stored, sizeof stored));
    check_int(stored, ==, value);
}

void client_fault(Client *client) {
    kiln *k = client->k;
    kiln_ok(k, launch_one(client, wild_write, KILN_U64(WILD_ADDRESS)));
    kiln_fails(k, kiln_sync(k), KILN_DEVICE_FAULT, "wild_write");
}

uint64_t model_mix(uint64_t state, uint32_t value) {
    return state * 6364136223846793005U + value;
}

void client_mix(Client *client, uint64_t *model, const kiln_launch_options *options) {
    uint32_t value = (uint32_t)random_u64();
    kiln_ok(client->k,
            launch_with(client, mix, options, KILN_BUFFER(client->cell), KILN_U32(value)));
    *model = model_mix(*model, value);
}

void client_stir(Client *client, uint64_t *model, const kiln_launch_options *options) {
    uint64_t value = random_u64();
    kiln_ok(client->k,
            launch_with(client, stir, options, KILN_U64(value), KILN_BUFFER(client->cell)));
    *model = (*model << 7 | *model >> 57) ^ value;
}

static void launch_wide(kiln *k, const kiln_kernel *kernel, const kiln_arg *args, size_t count) {
    kiln_dim size = kiln_dim1(test_on_gpu() ? 512 : 1);
    kiln_ok(k, kiln_launch(k, kernel, size, size, args, count, NULL));
}

void pattern_put(Client *client, kiln_arg where, uint64_t size, uint32_t seed) {
    launch_wide(client->k, client->pattern, ARGS(where, KILN_U64(size / 4), KILN_U32(seed)));
    kiln_ok(client->k, kiln_sync(client->k));
}

void pattern_check(Client *client, kiln_arg where, uint64_t size, uint32_t seed) {
    kiln *k = client->k;
    uint64_t matches = 0;
    kiln_ok(k, kiln_fill(k, client->cell, 40, sizeof matches, NULL, 0, 0));
    launch_wide(k, client->count_pattern,
                ARGS(where, KILN_U64(size / 4), KILN_U32(seed), KILN_BUFFER_AT(client->cell, 40)));
    kiln_ok(k, kiln_read(k, client->cell, 40, &matches, sizeof matches));
    check_int(matches, ==, size / 4);
}

uint32_t read_u32(kiln *k, kiln_buffer buffer) {
    uint32_t value = 0;
    kiln_ok(k, kiln_read(k, buffer, 0, &value, sizeof value));
    return value;
}

uint64_t read_u64(kiln *k, kiln_buffer buffer) {
    uint64_t value = 0;
    kiln_ok(k, kiln_read(k, buffer, 0, &value, sizeof value));
    return value;
}

kiln_code alloc_kind(kiln *k, uint64_t size, kiln_memory kind, kiln_buffer *buffer) {
    return kiln_alloc_with(k, size, &(kiln_alloc_options){sizeof(kiln_alloc_options), kind},
                           buffer);
}

kiln_buffer alloc_or_skip(kiln *k, uint64_t size, kiln_memory kind) {
    kiln_buffer buffer = 0;
    kiln_code allocated = alloc_kind(k, size, kind, &buffer);
    if (allocated == KILN_UNSUPPORTED && kind >= KILN_MEMORY_POOL && !test_on_gpu())
        test_skip(kiln_error(k));
    kiln_ok(k, allocated);
    return buffer;
}

kiln_buffer alloc_exportable(kiln *k, uint64_t size) {
    kiln_alloc_options options = {sizeof options, .exportable = true};
    kiln_buffer buffer = 0;
    kiln_ok(k, kiln_alloc_with(k, size, &options, &buffer));
    return buffer;
}

uint64_t address_of(kiln *k, kiln_buffer buffer) {
    const kiln_extent *extent = kiln_buffer_info(k, buffer);
    check(extent, "the library does not know buffer %lu", buffer);
    return extent->address;
}

static pid_t stats_worker(Value stats) {
    pid_t pid = (pid_t)map_u64(map_get(stats, "self"), "worker");
    check(pid > 1, "the statistics name no worker: %s", value_show(map_get(stats, "self")));
    return pid;
}

pid_t worker_of(kiln *k) {
    return stats_worker(test_call(k, "stats", "{}"));
}

void worker_kill(pid_t worker) {
    check_int(kill(worker, SIGKILL), ==, 0);
    wait_until(!process_is_running(worker));
}

uint64_t limit_of(const Daemon *daemon, const char *path) {
    Raw *raw = test_raw_silent(daemon);
    Value limit = value_at(map_get(raw_ok(raw, "hello", "{version: 1}"), "limits"), path);
    check(limit, "hello announces no limit %s", path);
    uint64_t value = limit->via.u64;
    raw_close(raw);
    return value;
}

static void hold_cleanup(void *flags) {
    ((HoldFlags *)flags)->release = 1;
}

/* Takes over `fd`. */
static Hold hold_map(kiln_buffer buffer, int fd) {
    Hold hold = {buffer, test_map(fd, sizeof(HoldFlags))};
    close(fd);
    test_defer(hold_cleanup, hold.flags);
    return hold;
}

Hold hold_make(kiln *k) {
    kiln_buffer buffer = alloc_or_skip(k, sizeof(HoldFlags), KILN_MEMORY_HOST);
    int fd = -1;
    uint64_t size = 0;
    kiln_ok(k, kiln_export(k, buffer, &fd, &size));
    return hold_map(buffer, fd);
}

Hold hold_start(Client *client, const kiln_launch_options *options) {
    Hold hold = hold_make(client->k);
    kiln_ok(client->k, launch_with(client, hold, options, KILN_BUFFER(hold.buffer)));
    wait_until(hold.flags->started);
    return hold;
}

void hold_release(Hold hold) {
    check(!hold.flags->finished, "the held kernel finished before it was let go");
    hold.flags->release = 1;
    wait_until(hold.flags->finished);
}

uint64_t raw_module(Raw *raw) {
    return map_u64(raw_ok(raw, "compile", "{source: %s}", common_source), "module");
}

uint64_t raw_alloc(Raw *raw, uint64_t size) {
    return map_u64(raw_ok(raw, "alloc", "{size: %lu}", size), "buffer");
}

uint64_t raw_read_u64(Raw *raw, uint64_t buffer) {
    uint64_t value = 0;
    Str data = map_str(raw_ok(raw, "read", "{buffer: %lu, size: 8}", buffer), "data");
    check_int(data.size, ==, sizeof value);
    memcpy(&value, data.data, sizeof value);
    return value;
}

pid_t raw_worker(Raw *raw) {
    return stats_worker(raw_ok(raw, "stats", "{}"));
}

Hold raw_hold_launch(Raw *raw, uint64_t module, uint32_t timeout_ms) {
    uint64_t buffer = map_u64(raw_ok(raw, "alloc", "{size: 12, kind: host}"), "buffer");
    raw_ok(raw, "export", "{buffer: %lu}", buffer);
    Hold hold = hold_map(buffer, fd_queue_take(&raw->link.fds));
    raw_ok(raw, "launch",
           "{module: %lu, kernel: hold, grid: [1], block: [1], args: [{buffer: %lu}],"
           " timeout_ms: %u}",
           module, buffer, timeout_ms);
    return hold;
}

static void fd_cleanup(void *fd) {
    fd_close(fd);
}

int test_memfd(size_t size, int seals) {
    int *fd = test_memory(sizeof *fd);
    *fd = memfd_create("test", MFD_CLOEXEC | MFD_ALLOW_SEALING);
    test_defer(fd_cleanup, fd);
    check(ftruncate(*fd, (off_t)size) == 0 && fcntl(*fd, F_ADD_SEALS, seals) == 0, "memfd: %m");
    return *fd;
}

static void mapping_cleanup(void *argument) {
    const Str *mapping = argument;
    munmap((void *)mapping->data, mapping->size);
}

void *test_map(int fd, size_t size) {
    void *data =
        mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED | (fd < 0 ? MAP_ANONYMOUS : 0), fd, 0);
    check(data != MAP_FAILED, "cannot map descriptor %d: %m", fd);
    Str *mapping = test_memory(sizeof *mapping);
    *mapping = (Str){data, size};
    test_defer(mapping_cleanup, mapping);
    return data;
}

Daemon *shared_daemon(const char *const *flags) {
    const char *all[32] = {"--socket-mode", "0666", "--allow-unconfined", "--default-timeout",
                           "20s"};
    for (size_t count = 5; flags && *flags; flags++)
        all[count++] = *flags;
    return test_daemon(.flags = all, .program = test_on_gpu() ? NULL : "kilnd-for-anyone");
}

static void user_restore(void *unused) {
    (void)unused;
    check(seteuid(getuid()) == 0, "seteuid: %m");
}

/* A socket keeps the effective uid that its process had when it connected. */
static void user_assume(uid_t uid) {
    test_defer(user_restore, NULL);
    check(seteuid(uid) == 0, "seteuid: %m");
}

Raw *raw_silent_as(const Daemon *daemon, uid_t uid) {
    user_assume(uid);
    Raw *raw = test_raw_silent(daemon);
    user_restore(NULL);
    return raw;
}

kiln *connect_as(uid_t uid) {
    user_assume(uid);
    kiln *k = test_connect();
    user_restore(NULL);
    return k;
}
