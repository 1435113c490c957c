/* The same work through the daemon at $KILN_SOCKET. */
#include <err.h>
#include <kiln.h>

#include "tests/bench/side.h"

static kiln *k;
static kiln_module module;
static const kiln_kernel *kernels[2];

#define must(call) code_check(call, #call)
static void code_check(kiln_code code, const char *call) {
    if (code)
        errx(1, "%s: %s: %s", call, kiln_code_name(code), kiln_error(k));
}

void side_open(void) {
    must(kiln_connect(&k, NULL));
    const char *source = getenv(SIDE_SOURCE_VARIABLE);
    must(kiln_compile(k, source ? source : SIDE_SOURCE, NULL, &module));
}

void side_add_stream(void) {
    must(kiln_create_stream(k, 0, &(kiln_stream){0}));
}

SideBuffer side_alloc(size_t size) {
    kiln_buffer buffer;
    must(kiln_alloc(k, size, &buffer));
    return buffer;
}

void side_free(SideBuffer buffer) {
    must(kiln_free(k, buffer));
}

SidePinned side_alloc_pinned(size_t size) {
    SidePinned pinned;
    must(kiln_alloc_host(k, size, &pinned.buffer, &pinned.data));
    return pinned;
}

void side_free_pinned(SidePinned pinned) {
    side_free(pinned.buffer);
}

void side_launch(SideKernel kernel, SideBuffer sum, uint64_t a, uint64_t b) {
    if (!kernels[kernel])
        must(kiln_find_kernel(k, module, kernel == KERNEL_MIX ? "mix" : "spin", &kernels[kernel]));
    const kiln_arg args[] = {KILN_BUFFER(sum), KILN_U64(a), KILN_U64(b)};
    must(kiln_launch(k, kernels[kernel], kiln_dim1(1), kiln_dim1(1), args, COUNT_OF(args), NULL));
}

void side_sync(void) {
    must(kiln_sync(k));
}

void side_write(SideBuffer buffer, const void *data, size_t size) {
    must(kiln_write(k, buffer, 0, data, size));
    side_sync();
}

void side_read(SideBuffer buffer, void *data, size_t size) {
    must(kiln_read(k, buffer, 0, data, size));
}

void side_write_pinned(SideBuffer buffer, SidePinned pinned, size_t size) {
    must(kiln_copy(k, buffer, 0, pinned.buffer, 0, size, 0));
    side_sync();
}

void side_read_pinned(SideBuffer buffer, SidePinned pinned, size_t size) {
    must(kiln_copy(k, pinned.buffer, 0, buffer, 0, size, 0));
    side_sync();
}
