/* The module's entry point, and the device as the driver describes it: a small sm_90. */
#include "daemon/device/cpu/cpu.h"

#include <stdatomic.h>
#include <stdio.h>

enum { DEVICE_COUNT = 16, PRIORITY_MOST_URGENT = -5 };

#define ATTRIBUTE(name, value) [CU_DEVICE_ATTRIBUTE_##name] = (value)
static const int attributes[CU_DEVICE_ATTRIBUTE_MAX] = {
    ATTRIBUTE(COMPUTE_CAPABILITY_MAJOR, CPU_ARCHITECTURE / 10),
    ATTRIBUTE(COMPUTE_CAPABILITY_MINOR, CPU_ARCHITECTURE % 10),
    ATTRIBUTE(MULTIPROCESSOR_COUNT, CPU_MULTIPROCESSORS),
    ATTRIBUTE(WARP_SIZE, KILN_CPU_WARP),
    ATTRIBUTE(CLOCK_RATE, 1000000), /* kHz: clock64 counts nanoseconds */
    ATTRIBUTE(MAX_THREADS_PER_BLOCK, CPU_BLOCK_THREADS),
    ATTRIBUTE(MAX_BLOCK_DIM_X, CPU_BLOCK_THREADS),
    ATTRIBUTE(MAX_BLOCK_DIM_Y, CPU_BLOCK_THREADS),
    ATTRIBUTE(MAX_BLOCK_DIM_Z, CPU_BLOCK_DEPTH),
    ATTRIBUTE(MAX_GRID_DIM_X, INT32_MAX),
    ATTRIBUTE(MAX_GRID_DIM_Y, CPU_GRID_HEIGHT),
    ATTRIBUTE(MAX_GRID_DIM_Z, CPU_GRID_HEIGHT),
    ATTRIBUTE(MAX_SHARED_MEMORY_PER_BLOCK, CPU_SHARED_DEFAULT),
    ATTRIBUTE(MAX_SHARED_MEMORY_PER_BLOCK_OPTIN, KILN_CPU_SHARED_MAX),
    ATTRIBUTE(RESERVED_SHARED_MEMORY_PER_BLOCK, CPU_SHARED_RESERVED),
    ATTRIBUTE(MAX_SHARED_MEMORY_PER_MULTIPROCESSOR, CPU_MULTIPROCESSOR_SHARED),
    ATTRIBUTE(MAX_THREADS_PER_MULTIPROCESSOR, CPU_MULTIPROCESSOR_THREADS),
    ATTRIBUTE(MAX_BLOCKS_PER_MULTIPROCESSOR, CPU_MULTIPROCESSOR_BLOCKS),
    ATTRIBUTE(MAX_REGISTERS_PER_BLOCK, 65536),
    ATTRIBUTE(MAX_REGISTERS_PER_MULTIPROCESSOR, 65536),
    ATTRIBUTE(TOTAL_CONSTANT_MEMORY, 65536),
    ATTRIBUTE(L2_CACHE_SIZE, 8 << 20),
    ATTRIBUTE(CONCURRENT_KERNELS, 1),
    ATTRIBUTE(UNIFIED_ADDRESSING, 1),
    ATTRIBUTE(CAN_MAP_HOST_MEMORY, 1),
    ATTRIBUTE(HOST_REGISTER_SUPPORTED, 1),
    ATTRIBUTE(CAN_USE_HOST_POINTER_FOR_REGISTERED_MEM, 1),
    ATTRIBUTE(MANAGED_MEMORY, 1),
    ATTRIBUTE(CONCURRENT_MANAGED_ACCESS, 1),
    ATTRIBUTE(MEMORY_POOLS_SUPPORTED, 1),
    ATTRIBUTE(VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED, 1),
    ATTRIBUTE(HANDLE_TYPE_POSIX_FILE_DESCRIPTOR_SUPPORTED, 1),
};

typedef struct {
    CUresult result;
    const char *name, *text;
} Description;

#define DESCRIBE(result, text) \
    { result, #result, text }
static const Description descriptions[] = {
    DESCRIBE(CUDA_SUCCESS, "no error"),
    DESCRIBE(CUDA_ERROR_INVALID_VALUE, "invalid argument"),
    DESCRIBE(CUDA_ERROR_OUT_OF_MEMORY, "out of memory"),
    DESCRIBE(CUDA_ERROR_INVALID_DEVICE, "invalid device ordinal"),
    DESCRIBE(CUDA_ERROR_INVALID_IMAGE, "device kernel image is invalid"),
    DESCRIBE(CUDA_ERROR_UNSUPPORTED_LIMIT, "limit is not supported on this architecture"),
    DESCRIBE(CUDA_ERROR_OPERATING_SYSTEM, "OS call failed or operation not supported on this OS"),
    DESCRIBE(CUDA_ERROR_INVALID_HANDLE, "invalid resource handle"),
    DESCRIBE(CUDA_ERROR_NOT_FOUND, "named symbol not found"),
    DESCRIBE(CUDA_ERROR_NOT_READY, "device not ready"),
    DESCRIBE(CUDA_ERROR_ILLEGAL_ADDRESS, "an illegal memory access was encountered"),
    DESCRIBE(CUDA_ERROR_ASSERT, "device-side assert triggered"),
    DESCRIBE(CUDA_ERROR_ILLEGAL_INSTRUCTION, "an illegal instruction was encountered"),
    DESCRIBE(CUDA_ERROR_LAUNCH_FAILED, "unspecified launch failure"),
    DESCRIBE(CUDA_ERROR_NOT_SUPPORTED, "operation not supported"),
};

/* They are remembered, not enforced: every thread has the largest stack that a GPU allows. */
static _Atomic size_t limits[] = {[CU_LIMIT_STACK_SIZE] = KIB,
                                  [CU_LIMIT_PRINTF_FIFO_SIZE] = 8 * MIB,
                                  [CU_LIMIT_MALLOC_HEAP_SIZE] = 8 * MIB};

static const Description *description_find(CUresult result) {
    static const Description unknown = {0};
    for (size_t i = 0; i < COUNT_OF(descriptions); i++)
        if (descriptions[i].result == result)
            return &descriptions[i];
    return &unknown;
}

static CUresult result_name(CUresult result, const char **name) {
    *name = description_find(result)->name;
    return *name ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

static CUresult result_text(CUresult result, const char **text) {
    *text = description_find(result)->text;
    return *text ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

static CUresult driver_init(unsigned flags) {
    if (flags)
        return CUDA_ERROR_INVALID_VALUE;
    return fault_install() ? CUDA_SUCCESS : CUDA_ERROR_OPERATING_SYSTEM;
}

static CUresult driver_version(int *version) {
    *version = CUDA_VERSION;
    return CUDA_SUCCESS;
}

static CUresult device_count(int *count) {
    *count = DEVICE_COUNT;
    return CUDA_SUCCESS;
}

static CUresult device_get(CUdevice *device, int ordinal) {
    *device = ordinal;
    return ordinal >= 0 && ordinal < DEVICE_COUNT ? CUDA_SUCCESS : CUDA_ERROR_INVALID_DEVICE;
}

static CUresult device_name(char *name, int size, CUdevice device) {
    snprintf(name, (size_t)size, "CPU device %d", device);
    return CUDA_SUCCESS;
}

static CUresult device_attribute(int *value, CUdevice_attribute attribute, CUdevice device) {
    if (attribute <= 0 || attribute >= CU_DEVICE_ATTRIBUTE_MAX)
        return CUDA_ERROR_INVALID_VALUE;
    *value = attributes[attribute];
    return CUDA_SUCCESS;
}

static CUresult context_retain(CUcontext *context, CUdevice device) {
    *context = (CUcontext)limits;
    return fault_result();
}

static CUresult context_set_current(CUcontext context) {
    return CUDA_SUCCESS;
}

static CUresult context_get_limit(size_t *value, CUlimit limit) {
    if (limit >= COUNT_OF(limits))
        return CUDA_ERROR_UNSUPPORTED_LIMIT;
    *value = limits[limit];
    return fault_result();
}

static CUresult context_set_limit(CUlimit limit, size_t value) {
    if (limit >= COUNT_OF(limits))
        return CUDA_ERROR_UNSUPPORTED_LIMIT;
    limits[limit] = value;
    return fault_result();
}

static CUresult context_priorities(int *least, int *greatest) {
    if (least)
        *least = 0;
    if (greatest)
        *greatest = PRIORITY_MOST_URGENT;
    return fault_result();
}

__attribute__((visibility("default"))) DriverFill kiln_cpu_fill;

void kiln_cpu_fill(Driver *driver) {
    *driver = (Driver){
        .cuInit = driver_init,
        .cuDriverGetVersion = driver_version,
        .cuGetErrorName = result_name,
        .cuGetErrorString = result_text,
        .cuDeviceGetCount = device_count,
        .cuDeviceGet = device_get,
        .cuDeviceGetName = device_name,
        .cuDeviceGetAttribute = device_attribute,
        .cuDevicePrimaryCtxRetain = context_retain,
        .cuCtxSetCurrent = context_set_current,
        .cuCtxGetLimit = context_get_limit,
        .cuCtxSetLimit = context_set_limit,
        .cuCtxGetStreamPriorityRange = context_priorities,
    };
    memory_fill(driver);
    stream_fill(driver);
    transfer_fill(driver);
    module_fill(driver);
    graph_fill(driver);
    fft_fill(driver);
}
