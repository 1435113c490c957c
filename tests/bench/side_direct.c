/* The baseline: a context of this process's own, used in the quickest plain way. */
#include <cuda.h>
#include <err.h>

#include "tests/bench/side.h"

static CUmodule module;
static CUstream stream;
static CUfunction functions[2];

#define must(call) result_check(call, #call)
static void result_check(CUresult result, const char *call) {
    if (result == CUDA_SUCCESS)
        return;
    const char *name = NULL;
    cuGetErrorName(result, &name);
    errx(1, "%s: %s (%d)", call, name ? name : "unknown error", (int)result);
}

void side_open(void) {
    const char *cubin = getenv(SIDE_CUBIN_VARIABLE);
    if (!cubin)
        errx(1, "$%s must name the kernels' cubin", SIDE_CUBIN_VARIABLE);
    CUdevice device;
    CUcontext context;
    must(cuInit(0));
    must(cuDeviceGet(&device, 0));
    must(cuDevicePrimaryCtxRetain(&context, device));
    must(cuCtxSetCurrent(context));
    must(cuModuleLoad(&module, cubin));
    must(cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING));
}

void side_add_stream(void) {
    must(cuStreamCreate(&(CUstream){0}, CU_STREAM_NON_BLOCKING));
}

SideBuffer side_alloc(size_t size) {
    CUdeviceptr address;
    must(cuMemAlloc(&address, size));
    return address;
}

void side_free(SideBuffer buffer) {
    must(cuMemFree(buffer));
}

SidePinned side_alloc_pinned(size_t size) {
    SidePinned pinned = {0};
    must(cuMemAllocHost(&pinned.data, size));
    return pinned;
}

void side_free_pinned(SidePinned pinned) {
    must(cuMemFreeHost(pinned.data));
}

void side_launch(SideKernel kernel, SideBuffer sum, uint64_t a, uint64_t b) {
    if (!functions[kernel])
        must(
            cuModuleGetFunction(&functions[kernel], module, kernel == KERNEL_MIX ? "mix" : "spin"));
    void *params[] = {&sum, &a, &b};
    must(cuLaunchKernel(functions[kernel], 1, 1, 1, 1, 1, 1, 0, stream, params, NULL));
}

void side_sync(void) {
    must(cuStreamSynchronize(stream));
}

void side_write(SideBuffer buffer, const void *data, size_t size) {
    must(cuMemcpyHtoDAsync(buffer, data, size, stream));
    side_sync();
}

void side_read(SideBuffer buffer, void *data, size_t size) {
    must(cuMemcpyDtoHAsync(data, buffer, size, stream));
    side_sync();
}

void side_write_pinned(SideBuffer buffer, SidePinned pinned, size_t size) {
    side_write(buffer, pinned.data, size);
}

void side_read_pinned(SideBuffer buffer, SidePinned pinned, size_t size) {
    side_read(buffer, pinned.data, size);
}
