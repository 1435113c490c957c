#include "daemon/runtime/device.h"

#include <sys/mman.h>
#include <sys/prctl.h>

#include "daemon/common/channel.h"
#include "daemon/device/cuda/host.h"

static bool result_ends_context(CUresult result) {
    static const CUresult fatal[] = {
        CUDA_ERROR_ECC_UNCORRECTABLE,
        CUDA_ERROR_CONTAINED,
        CUDA_ERROR_ILLEGAL_ADDRESS,
        CUDA_ERROR_LAUNCH_TIMEOUT,
        CUDA_ERROR_ASSERT,
        CUDA_ERROR_HARDWARE_STACK_ERROR,
        CUDA_ERROR_ILLEGAL_INSTRUCTION,
        CUDA_ERROR_MISALIGNED_ADDRESS,
        CUDA_ERROR_INVALID_ADDRESS_SPACE,
        CUDA_ERROR_INVALID_PC,
        CUDA_ERROR_LAUNCH_FAILED,
        CUDA_ERROR_TENSOR_MEMORY_LEAK,
        CUDA_ERROR_MPS_CLIENT_TERMINATED,
        CUDA_ERROR_EXTERNAL_DEVICE,
    };
    for (size_t i = 0; i < COUNT_OF(fatal); i++)
        if (result == fatal[i])
            return true;
    return false;
}

static ErrorCode result_code(CUresult result) {
    switch (result) {
    case CUDA_ERROR_OUT_OF_MEMORY:
        return ERR_OUT_OF_MEMORY;
    case CUDA_ERROR_NOT_SUPPORTED:
        return ERR_UNSUPPORTED;
    case CUDA_ERROR_INVALID_VALUE:
    case CUDA_ERROR_INVALID_IMAGE:
    case CUDA_ERROR_INVALID_PTX:
    case CUDA_ERROR_INVALID_SOURCE:
    case CUDA_ERROR_UNSUPPORTED_PTX_VERSION:
    case CUDA_ERROR_NO_BINARY_FOR_GPU:
    case CUDA_ERROR_NOT_FOUND:
    case CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES:
    case CUDA_ERROR_COOPERATIVE_LAUNCH_TOO_LARGE:
    case CUDA_ERROR_INVALID_CLUSTER_SIZE:
        return ERR_BAD_ARGUMENT;
    default:
        return ERR_INTERNAL;
    }
}

bool device_check(CUresult result, const char *action, Error *error) {
    if (result == CUDA_SUCCESS)
        return true;
    const char *name = NULL;
    const char *text = NULL;
    cu.cuGetErrorName(result, &name);
    cu.cuGetErrorString(result, &text);
    return fail(error, result_ends_context(result) ? ERR_DEVICE_FAULT : result_code(result),
                "cannot %s: %s (%s)", action, text ? text : "an unknown error",
                name ? name : "no name");
}

bool device_check_query(CUstream stream, Error *error) {
    CUresult result = cu.cuStreamQuery(stream);
    return result == CUDA_ERROR_NOT_READY || device_check(result, "run the queued work", error);
}

bool device_check_fft(cufftResult result, const char *action, Error *error) {
    switch (result) {
    case CUFFT_SUCCESS:
        return true;
    case CUFFT_ALLOC_FAILED:
        return fail(error, ERR_OUT_OF_MEMORY, "cannot %s: out of device memory", action);
    case CUFFT_INVALID_SIZE:
    case CUFFT_NOT_IMPLEMENTED:
    case CUFFT_NOT_SUPPORTED:
        return fail(error, ERR_UNSUPPORTED, "cannot %s: cuFFT does not support it (error %d)",
                    action, result);
    default:
        /* cuFFT hides a dead context behind its own codes. */
        return device_check_query(NULL, error) &&
               fail(error, ERR_INTERNAL, "cannot %s: cuFFT error %d", action, result);
    }
}

bool device_require(bool present, const char *feature, Error *error) {
    return present || fail(error, ERR_UNSUPPORTED, "this device does not offer %s", feature);
}

void device_attach_thread(const Device *device) {
    /* The default slack of 50 µs is several times a short kernel. */
    prctl(PR_SET_TIMERSLACK, NS_PER_US);
    cu.cuCtxSetCurrent(device->context);
}

static bool device_describe(Device *device, Error *error) {
    const struct {
        CUdevice_attribute attribute;
        int *value;
    } wanted[] = {
        {CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, &device->major},
        {CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, &device->minor},
        {CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, &device->multiprocessors},
        {CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR, &device->threads_per_multiprocessor},
        {CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE, &device->l2_size},
        {CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK, &device->threads_per_block},
        {CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_X, &device->block[0]},
        {CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_Y, &device->block[1]},
        {CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_Z, &device->block[2]},
        {CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_X, &device->grid[0]},
        {CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Y, &device->grid[1]},
        {CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Z, &device->grid[2]},
        {CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK, &device->shared_default},
        {CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN, &device->shared_max},
    };
    CUresult result = cu.cuDeviceGetName(device->name, sizeof device->name, device->handle);
    for (size_t i = 0; i < COUNT_OF(wanted) && !result; i++)
        result = cu.cuDeviceGetAttribute(wanted[i].value, wanted[i].attribute, device->handle);
    size_t available = 0;
    size_t total = 0;
    int least_urgent = 0;
    if (!result)
        result = cu.cuDriverGetVersion(&device->driver_version);
    if (!result)
        result = cu.cuMemGetInfo(&available, &total);
    if (!result)
        result = cu.cuCtxGetStreamPriorityRange(&least_urgent, &device->priority_most_urgent);
    device->memory = total;
    return device_check(result, "describe the device", error);
}

static bool device_reserve_arenas(Error *error) {
    void *wanted = (void *)HOST_ARENA_BASE; // NOLINT(performance-no-int-to-ptr)
    if (mmap(wanted, ARENA_SIZE, PROT_NONE,
             MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_FIXED_NOREPLACE, -1, 0) != wanted)
        return fail_errno(error, "reserve addresses for host buffers");
    CUdeviceptr base = 0;
    if (!device_check(cu.cuMemAddressReserve(&base, ARENA_SIZE, SLAB_ALIGNMENT, ARENA_BASE, 0),
                      "reserve addresses for device buffers", error))
        return false;
    return base == ARENA_BASE ||
           fail(error, ERR_NO_DEVICE, "the driver reserved addresses at %#llx, not as asked", base);
}

bool device_pin(void *memory, size_t size, Error *error) {
    CUdeviceptr address = 0;
    if (!device_check(cu.cuMemHostRegister(memory, size, CU_MEMHOSTREGISTER_DEVICEMAP),
                      "pin host memory", error) ||
        !device_check(cu.cuMemHostGetDevicePointer(&address, memory, 0), "map host memory", error))
        return false;
    return address == (uintptr_t)memory ||
           fail(error, ERR_NO_DEVICE, "%s", CUDA_HOST_POINTERS_DIFFER);
}

static bool device_allow_dumps(const Device *device, Error *error) {
    return device_require(cu.cuDevicePrimaryCtxSetFlags, "core dumps", error) &&
           device_check(cu.cuDevicePrimaryCtxSetFlags(device->handle, CU_CTX_COREDUMP_ENABLE),
                        "allow core dumps", error);
}

/* The release makes the work before it visible to the host first. */
static void device_load_marker(Device *device) {
    static const char ptx[] = ".version 7.0\n.target sm_75\n.address_size 64\n"
                              ".entry kiln_marker(.param .u64 address, .param .u32 value) {\n"
                              "  .reg .u64 a;\n  .reg .u32 v;\n"
                              "  ld.param.u64 a, [address];\n  ld.param.u32 v, [value];\n"
                              "  st.release.sys.global.u32 [a], v;\n}\n";
    CUmodule module = NULL;
    if (cu.cuModuleLoadData(&module, ptx) ||
        cu.cuModuleGetFunction(&device->marker, module, "kiln_marker") ||
        (cu.cuFuncLoad && cu.cuFuncLoad(device->marker)))
        device->marker = NULL;
}

bool device_open(Device *device, int ordinal, int *count, Error *error) {
    if (!(device->cpu ? device_check(cu.cuInit(0), "start the driver", error)
                      : cuda_host_start(error)) ||
        !device_check(cu.cuDeviceGetCount(count), "count the devices", error))
        return false;
    if (ordinal >= *count)
        return fail(error, ERR_NO_DEVICE, "there is no GPU %d; the driver sees %d", ordinal,
                    *count);
    if (!device_check(cu.cuDeviceGet(&device->handle, ordinal), "open the device", error) ||
        (!device->cpu && !cuda_host_check(device->handle, error)) ||
        (device->dump_file && !device_allow_dumps(device, error)) ||
        !device_check(cu.cuDevicePrimaryCtxRetain(&device->context, device->handle),
                      "create a context", error))
        return false;
    device_attach_thread(device);
    device_load_marker(device);
    return device_describe(device, error) && device_reserve_arenas(error) &&
           device_pin(device->board, sizeof *device->board, error);
}
