/* The kinds of memory, and moving bytes into, out of and between them. */
#include <cuda.h>
#include <dlfcn.h>
#include <fcntl.h>

#include "tests/integration/fixture.h"

static void check_zero(kiln *k, kiln_buffer buffer, size_t size) {
    check_bytes(test_download(k, buffer, size), test_memory(size), size);
}

/* New memory is zero even where it was just dirtied, by this client or by one that has left. */
static void exercise_kind(Daemon *daemon, kiln_memory kind) {
    static const size_t sizes[] = {1, 1000, 65540, 3 * MIB + 4};
    for (unsigned visit = 0; visit < 2; visit++) {
        Client *c = client_open();
        kiln *k = c->k;
        for (size_t i = 0; i < 2 * COUNT_OF(sizes); i++) {
            size_t size = sizes[i / 2];
            kiln_buffer buffer = alloc_or_skip(k, size, kind);
            check_int(address_of(k, buffer) % 256, ==, 0);
            check_zero(k, buffer, size);
            const char *data = test_random_memory(size);
            kiln_ok(k, kiln_write(k, buffer, 0, data, size));
            check_bytes(test_download(k, buffer, size), data, size);
            pattern_put(c, KILN_BUFFER(buffer), size, 5);
            pattern_check(c, KILN_U64(address_of(k, buffer)), size, 5);
            if (i % 2 == 0)
                kiln_ok(k, kiln_free(k, buffer));
        }
        test_disconnect(k);
        wait_until(daemon_stat(daemon, "devices.0.clients") == 0);
    }
}

TEST(device_memory_starts_zero_and_keeps_its_bytes) {
    exercise_kind(*state, KILN_MEMORY_DEVICE);
}

TEST(host_memory_starts_zero_and_keeps_its_bytes) {
    exercise_kind(*state, KILN_MEMORY_HOST);
}

TEST(pool_memory_starts_zero_and_keeps_its_bytes) {
    exercise_kind(*state, KILN_MEMORY_POOL);
}

TEST(managed_memory_starts_zero_and_keeps_its_bytes) {
    exercise_kind(*state, KILN_MEMORY_MANAGED);
}

TEST(live_buffers_never_overlap) {
    enum { SLOTS = 64 };
    Client *c = client_open();
    kiln_buffer buffers[SLOTS] = {0};
    uint64_t sizes[SLOTS] = {0};
    for (uint32_t round = 0; round < 600; round++) {
        uint32_t slot = (uint32_t)random_below(SLOTS);
        if (buffers[slot])
            pattern_check(c, KILN_BUFFER(buffers[slot]), sizes[slot], slot);
        kiln_ok(c->k, kiln_free(c->k, buffers[slot]));
        sizes[slot] = 4 + random_below((uint64_t)1 << random_below(23));
        buffers[slot] = test_alloc(c->k, sizes[slot]);
        pattern_put(c, KILN_BUFFER(buffers[slot]), sizes[slot], slot);
    }
}

TEST(new_memory_is_zero_for_every_stream) {
    Client *c = client_open();
    kiln *k = c->k;
    kiln_stream other;
    kiln_ok(k, kiln_create_stream(k, 0, &other));
    kiln_buffer dirty = test_alloc(k, MIB);
    pattern_put(c, KILN_BUFFER(dirty), MIB, 1);
    kiln_ok(k, kiln_free(k, dirty));
    Hold hold = hold_start(c, NULL);
    kiln_buffer fresh = test_alloc(k, MIB);
    kiln_ok(k, launch_with(c, store, LAUNCH(.stream = other), KILN_BUFFER(fresh), KILN_U32(9)));
    kiln_ok(k, kiln_ping(k));
    sleep_ms(20);
    hold_release(hold);
    check_int(read_u64(k, fresh), ==, 9);
}

TEST(ranges_are_checked_without_overflow) {
    kiln *k = test_connect(.checked = true);
    kiln_buffer buffer = test_alloc(k, 100);
    kiln_buffer unused;
    char data[101] = {1};
    const kiln_code bad = KILN_BAD_ARGUMENT;
    kiln_fails(k, kiln_write(k, buffer, 0, data, 101), bad, "101", "100");
    kiln_fails(k, kiln_write(k, buffer, UINT64_MAX, data, 2), bad, "100");
    kiln_fails(k, kiln_read(k, buffer, 99, data, 2), bad, "99", "100");
    kiln_fails(k, kiln_fill(k, buffer, 4, UINT64_MAX - 3, NULL, 0, 0), bad, "100");
    kiln_fails(k, kiln_fill(k, buffer, 0, 99, data, 3, 0), bad, "pattern");
    kiln_fails(k, kiln_fill(k, buffer, 0, 6, data, 4, 0), bad, "pattern");
    kiln_fails(k, kiln_copy(k, buffer, 0, buffer, 49, 50, 0), bad, "overlap");
    kiln_fails(k, kiln_copy(k, buffer, 60, buffer, 0, 41, 0), bad, "100");
    kiln_fails(k, kiln_alloc(k, 0, &unused), bad, "size");
    check_int(kiln_alloc(k, UINT64_MAX - 100, &unused), !=, KILN_OK);
    kiln_ok(k, kiln_write(k, buffer, 100, data, 0));
    kiln_ok(k, kiln_read(k, buffer, 100, data, 0));
    check_zero(k, buffer, 100);
}

TEST(fills_and_copies_touch_exactly_their_range) {
    enum { SIZE = 8192 };
    kiln *k = test_connect();
    kiln_buffer buffers[] = {test_alloc(k, SIZE), alloc_or_skip(k, SIZE, KILN_MEMORY_HOST),
                             test_alloc(k, SIZE)};
    char(*model)[SIZE] = test_memory(COUNT_OF(buffers) * SIZE);
    for (unsigned round = 0; round < 300; round++) {
        size_t to = random_below(3);
        size_t from = (to + 1 + random_below(2)) % 3;
        size_t width = (size_t)1 << random_below(3);
        size_t size = width * (1 + random_below(500));
        size_t offset = width * random_below((SIZE - size) / width + 1);
        size_t source = random_below(SIZE - size + 1);
        const char *pattern = test_random_memory(width);
        if (round % 2) {
            kiln_ok(k, kiln_copy(k, buffers[to], offset, buffers[from], source, size, 0));
            memcpy(model[to] + offset, model[from] + source, size);
        } else {
            kiln_ok(k, kiln_fill(k, buffers[to], offset, size, pattern, width, 0));
            for (size_t at = 0; at < size; at++)
                model[to][offset + at] = pattern[at % width];
        }
    }
    for (size_t i = 0; i < COUNT_OF(buffers); i++)
        check_bytes(test_download(k, buffers[i], SIZE), model[i], SIZE);
    test_call(k, "fill", "{buffer: %lu}", buffers[0]);
    check_zero(k, buffers[0], SIZE);
}

TEST(plain_reads_and_writes_take_any_size) {
    size_t size = 70 * MIB + random_below(4096);
    const char *data = test_random_memory(size);
    char *back = test_memory(size + 6);
    for (int no_ring = 0; no_ring < 2; no_ring++) {
        kiln *k = test_connect(.no_ring = no_ring);
        kiln_buffer buffer = test_alloc(k, size + 6);
        kiln_ok(k, kiln_write(k, buffer, 3, data, size));
        kiln_fails(k, kiln_write(k, buffer, 7, data, size), KILN_BAD_ARGUMENT, "");
        memset(back, 1, size + 6);
        kiln_ok(k, kiln_read(k, buffer, 0, back, size + 6));
        check_bytes(back, "\0\0", 3);
        check_bytes(back + 3, data, size);
        check_bytes(back + 3 + size, "\0\0", 3);
    }
}

TEST(kernels_and_the_client_share_a_host_buffer) {
    Client *c = client_open();
    kiln_buffer buffer;
    void *mapped;
    kiln_ok(c->k, kiln_alloc_host(c->k, 8, &buffer, &mapped));
    uint64_t start = *(uint64_t *)mapped = random_u64();
    kiln_ok(c->k, launch_one(c, mix, KILN_BUFFER(buffer), KILN_U32(7)));
    kiln_ok(c->k, kiln_sync(c->k));
    check_int(*(uint64_t *)mapped, ==, model_mix(start, 7));
}

static Value alloc_from(Raw *raw, int fd, uint64_t size) {
    raw->next_fd = fd;
    return raw_call(raw, "alloc", "{size: %lu, kind: host, fds: 1}", size);
}

TEST(a_clients_own_memfd_must_be_sealed_and_large_enough) {
    Raw *raw = test_raw(*state);
    const Error *error = &raw->error;
    check_error(alloc_from(raw, test_memfd(4096, 0), 4096), error, ERR_BAD_ARGUMENT,
                "F_SEAL_SHRINK");
    check_error(alloc_from(raw, test_memfd(4096, F_SEAL_SHRINK), 4097), error, ERR_BAD_ARGUMENT,
                "4097");
    check_error(alloc_from(raw, test_memfd(4096, F_SEAL_SHRINK | F_SEAL_WRITE), 4096), error,
                ERR_BAD_ARGUMENT, "");
    check_error(alloc_from(raw, raw->link.socket, 8), error, ERR_BAD_ARGUMENT, "memfd");

    int fd = test_memfd(5000, F_SEAL_SHRINK);
    uint64_t *mapped = test_map(fd, 5000);
    uint64_t value = *mapped = random_u64();
    Value result = alloc_from(raw, fd, 5000);
    check_ok(result, error);
    uint64_t buffer = map_u64(result, "buffer");
    check_int(raw_read_u64(raw, buffer), ==, value);
    raw_ok(raw, "fill", "{buffer: %lu, offset: 4992, pattern: %p}", buffer, BIN("\xff", 1));
    raw_ok(raw, "sync", "{}");
    check_int(mapped[624], ==, -1);

    /* The memfd stays the client's: it is neither wiped nor handed to anyone else. */
    raw_ok(raw, "free", "{handle: %lu}", buffer);
    buffer = map_u64(raw_ok(raw, "alloc", "{size: 5000, kind: host}"), "buffer");
    check_int(raw_read_u64(raw, buffer), ==, 0);
    check_int(*mapped, ==, value);
}

static void free_behind_its_copy(kiln_memory kind) {
    Client *c = client_open();
    kiln *k = c->k;
    const char *data = test_random_memory(MIB);
    kiln_buffer from = alloc_or_skip(k, MIB, kind);
    kiln_buffer to = test_alloc(k, MIB);
    kiln_stream stream;
    kiln_ok(k, kiln_create_stream(k, 0, &stream));
    kiln_ok(k, kiln_write(k, from, 0, data, MIB));
    kiln_ok(k, kiln_sync(k));
    Hold hold = hold_start(c, LAUNCH(.stream = stream));
    kiln_ok(k, kiln_copy(k, to, 0, from, 0, MIB, stream));
    kiln_ok(k, kiln_free(k, from));
    if (kind != KILN_MEMORY_MANAGED)
        kiln_ok(k, kiln_fill(k, alloc_or_skip(k, MIB, kind), 0, MIB, "x", 1, 0));
    kiln_ok(k, kiln_ping(k));
    sleep_ms(20);
    hold_release(hold);
    check_bytes(test_download(k, to, MIB), data, MIB);
}

TEST(a_host_buffer_freed_during_its_copy_still_arrives) {
    free_behind_its_copy(KILN_MEMORY_HOST);
}

TEST(other_buffers_freed_during_their_copy_still_arrive) {
    free_behind_its_copy(KILN_MEMORY_DEVICE);
    free_behind_its_copy(KILN_MEMORY_POOL);
    free_behind_its_copy(KILN_MEMORY_MANAGED);
}

TEST(managed_memory_takes_advice_and_is_never_oversubscribed) {
    Client *c = client_open(.checked = true);
    kiln *k = c->k;
    kiln_buffer buffer = alloc_or_skip(k, MIB, KILN_MEMORY_MANAGED);
    kiln_buffer unused;
    kiln_fails(k, kiln_advise(k, buffer, 0, MIB, "hurry", KILN_ON_HOST), KILN_BAD_ARGUMENT,
               "hurry");
    kiln_fails(k, kiln_prefetch(k, c->cell, 0, 8, KILN_ON_HOST, 0), KILN_BAD_ARGUMENT, "managed");
    kiln_code code = alloc_kind(k, kiln_device_info(k)->memory + GIB, KILN_MEMORY_MANAGED, &unused);
    check(code == KILN_QUOTA || code == KILN_OUT_OF_MEMORY, "got %s", kiln_code_name(code));
    if (!test_on_gpu()) {
        kiln_fails(k, kiln_prefetch(k, buffer, 0, MIB, KILN_ON_HOST, 0), KILN_UNSUPPORTED,
                   "prefetch");
        return;
    }
    pattern_put(c, KILN_BUFFER(buffer), MIB, 3);
    for (const char *const *advice =
             WORDS("read_mostly", "unset_read_mostly", "preferred_location",
                   "unset_preferred_location", "accessed_by", "unset_accessed_by");
         *advice; advice++)
        kiln_ok(k, kiln_advise(k, buffer, 0, MIB, *advice, KILN_ON_DEVICE));
    kiln_ok(k, kiln_prefetch(k, buffer, 0, MIB, KILN_ON_HOST, 0));
    kiln_ok(k, kiln_prefetch(k, buffer, 4096, 4096, KILN_ON_DEVICE, 0));
    pattern_check(c, KILN_BUFFER(buffer), MIB, 3);
}

#define STRING(name) #name
/* Calls the test's own driver. The name goes through cuda.h's macros, which add its version. */
#define DRIVER(name, ...) \
    check_int(((__typeof__(name) *)dlsym(driver, STRING(name)))(__VA_ARGS__), ==, CUDA_SUCCESS)

/* As a client's own CUDA code would: reads the first word and writes the second. */
static void gpu_swap(int fd, uint64_t size, uint64_t *first, uint64_t second) {
    void *driver = dlopen("libcuda.so.1", RTLD_NOW);
    check(driver, "%s", dlerror());
    const char *ordinal = strchr(test_device(), ':');
    CUmemAccessDesc access = {{CU_MEM_LOCATION_TYPE_DEVICE}, CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
    access.location.id = ordinal ? (int)strtol(ordinal + 1, NULL, 10) : 0;
    CUcontext context;
    CUmemGenericAllocationHandle handle;
    CUdeviceptr address;
    DRIVER(cuInit, 0);
    DRIVER(cuDevicePrimaryCtxRetain, &context, access.location.id);
    DRIVER(cuCtxSetCurrent, context);
    DRIVER(cuMemImportFromShareableHandle, &handle, (void *)(uintptr_t)fd,
           CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR);
    DRIVER(cuMemAddressReserve, &address, size, 0, 0, 0);
    DRIVER(cuMemMap, address, size, 0, handle, 0);
    DRIVER(cuMemSetAccess, address, size, &access, 1);
    DRIVER(cuMemcpyHtoD, address + 8, &second, 8);
    DRIVER(cuMemcpyDtoH, first, address, 8);
}

TEST(an_exported_buffer_is_mapped_by_the_clients_own_code) {
    kiln *k = test_connect();
    kiln_buffer plain = test_alloc(k, 1000);
    kiln_buffer buffer = alloc_exportable(k, 1000);
    const uint64_t *words = test_random_memory(16);
    int fd = -1;
    uint64_t size = 0;
    kiln_fails(k, kiln_export(k, plain, &fd, &size), KILN_BAD_ARGUMENT, "exportable");
    kiln_ok(k, kiln_write(k, buffer, 0, words, 8));
    kiln_ok(k, kiln_sync(k));
    kiln_ok(k, kiln_export(k, buffer, &fd, &size));
    check_int(size, >=, 1000);
    uint64_t *seen = test_map(test_on_gpu() ? -1 : fd, 16);
    if (test_on_gpu()) {
        pid_t child = process_fork();
        if (child == 0) {
            gpu_swap(fd, size, seen, words[1]);
            _exit(0);
        }
        check_int(process_wait(child, 60000), ==, 0);
    } else {
        seen[1] = words[1];
    }
    close(fd);
    check_int(seen[0], ==, words[0]);
    check_bytes(test_download(k, buffer, 16), words, 16);
}

TEST(other_handle_types_are_refused_by_name) {
    Raw *raw = test_raw(*state);
    uint64_t buffer = map_u64(raw_ok(raw, "alloc", "{size: 8, exportable: true}"), "buffer");
    raw_refused(raw, ERR_UNSUPPORTED, "win32", "export", "{buffer: %lu, type: win32}", buffer);
    check_int(map_u64(raw_ok(raw, "export", "{buffer: %lu, type: posix_fd}", buffer), "fds"), ==,
              1);
    check_int(raw->link.fds.count, ==, 1);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(device_memory_starts_zero_and_keeps_its_bytes),
        cmocka_unit_test(host_memory_starts_zero_and_keeps_its_bytes),
        cmocka_unit_test(pool_memory_starts_zero_and_keeps_its_bytes),
        cmocka_unit_test(managed_memory_starts_zero_and_keeps_its_bytes),
        cmocka_unit_test(live_buffers_never_overlap),
        cmocka_unit_test(new_memory_is_zero_for_every_stream),
        cmocka_unit_test(ranges_are_checked_without_overflow),
        cmocka_unit_test(fills_and_copies_touch_exactly_their_range),
        cmocka_unit_test(plain_reads_and_writes_take_any_size),
        cmocka_unit_test(kernels_and_the_client_share_a_host_buffer),
        cmocka_unit_test(a_clients_own_memfd_must_be_sealed_and_large_enough),
        cmocka_unit_test(a_host_buffer_freed_during_its_copy_still_arrives),
        cmocka_unit_test(other_buffers_freed_during_their_copy_still_arrive),
        cmocka_unit_test(managed_memory_takes_advice_and_is_never_oversubscribed),
        cmocka_unit_test(an_exported_buffer_is_mapped_by_the_clients_own_code),
        cmocka_unit_test(other_handle_types_are_refused_by_name),
    };
    return test_main(tests, setup_daemon, NULL);
}
