/*
 * A libcuda.so.1 that behaves like the host that $KILN_MOCK_HOST names. The CPU device does the
 * work, so memory and copies are real, but no cubin can be loaded.
 */
#include <dlfcn.h>
#include <err.h>

#include "daemon/common/paths.h"
#include "daemon/device/driver.h"

static Driver real, mock;

static bool host_is(const char *name) {
    return str_is(str_from(getenv("KILN_MOCK_HOST")), name);
}

static CUresult driver_start(unsigned flags) {
    if (host_is("no-gpu"))
        return CUDA_ERROR_NO_DEVICE;
    if (host_is("upgraded"))
        return CUDA_ERROR_SYSTEM_DRIVER_MISMATCH;
    /* The real driver opens its PTX compiler by name too, when the worker is already confined. */
    if (host_is("container") && !dlopen("libnvidia-ptxjitcompiler.so.1", RTLD_LAZY))
        return CUDA_ERROR_JIT_COMPILER_NOT_FOUND;
    /* The real driver looks for an MPS server's pipes in this folder. */
    const char *pipes = getenv("CUDA_MPS_PIPE_DIRECTORY");
    if (host_is("mps") && (!pipes || access(pipes, F_OK) == 0))
        return CUDA_ERROR_MPS_CONNECTION_FAILED;
    return real.cuInit(flags);
}

static CUresult driver_version(int *version) {
    *version = host_is("old") ? 12080 : 13000;
    return CUDA_SUCCESS;
}

static CUresult device_count(int *count) {
    *count = 1;
    return CUDA_SUCCESS;
}

static CUresult device_attribute(int *value, CUdevice_attribute attribute, CUdevice device) {
    static const struct {
        const char *host;
        CUdevice_attribute attribute;
        int value;
    } changes[] = {
        {"exclusive", CU_DEVICE_ATTRIBUTE_COMPUTE_MODE, CU_COMPUTEMODE_EXCLUSIVE_PROCESS},
        {"wsl", CU_DEVICE_ATTRIBUTE_CAN_USE_HOST_POINTER_FOR_REGISTERED_MEM, 0},
        {"pascal", CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, 6},
        {"turing", CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, 7},
        {"turing", CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, 5},
        {"turing", CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN, 64 << 10},
    };
    CUresult result = real.cuDeviceGetAttribute(value, attribute, device);
    for (size_t i = 0; i < COUNT_OF(changes); i++)
        if (changes[i].attribute == attribute && host_is(changes[i].host))
            *value = changes[i].value;
    return result;
}

static CUresult device_pointer(CUdeviceptr *address, void *memory, unsigned flags) {
    CUresult result = real.cuMemHostGetDevicePointer(address, memory, flags);
    if (host_is("wsl") || host_is("wsl-unannounced"))
        *address += MIB;
    return result;
}

__attribute__((constructor)) static void mock_open(void) {
    char path[PATH_MAX];
    Error error = {0};
    void *module = paths_libexec(CPU_DEVICE_MODULE, path, &error) ? dlopen(path, RTLD_NOW) : NULL;
    if (!module)
        errx(1, "the mock driver cannot load the CPU device");
    ((DriverFill *)dlsym(module, CPU_DEVICE_ENTRY))(&real);
    mock = real;
    mock.cuInit = driver_start;
    mock.cuDriverGetVersion = driver_version;
    mock.cuDeviceGetCount = device_count;
    mock.cuDeviceGetAttribute = device_attribute;
    mock.cuMemHostGetDevicePointer = device_pointer;
}

/* Each is an indirect function, which dlsym resolves to the table's entry. */
// NOLINTBEGIN(bugprone-macro-parentheses)
#define EXPORT(name)                                                      \
    __attribute__((used)) static __typeof__(name) *resolve_##name(void) { \
        return mock.name;                                                 \
    }                                                                     \
    __attribute__((visibility("default"), ifunc("resolve_" #name))) __typeof__(name) name;
// NOLINTEND(bugprone-macro-parentheses)

DRIVER_REQUIRED(EXPORT)
