/* The linker routes the worker's calls through these wrappers; see faults.h. */
#include "tests/integration/faults.h"

#include <errno.h>
#include <fcntl.h>
#include <search.h>
#include <signal.h>
#include <sys/mman.h>

#include "daemon/worker/session/thread.h"
#include "proto/fdpass.h"

// NOLINTBEGIN(bugprone-*, cert-dcl*)
static Faults *faults;
static atomic_bool has_client;
static Driver driver;

__attribute__((constructor)) static void faults_map(void) {
    const char *path = getenv(FAULTS_VARIABLE);
    CLEANUP(fd_close) int fd = path ? open(path, O_RDWR | O_CLOEXEC) : -1;
    faults = mmap(NULL, sizeof *faults, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (faults == MAP_FAILED)
        abort();
}

static bool step_fails(bool is_allocation) {
    if (!has_client || (!is_allocation && !faults->kills) || faults->countdown <= 0 ||
        atomic_fetch_sub(&faults->countdown, 1) != 1)
        return false;
    if (faults->kills)
        raise(SIGKILL);
    errno = ENOMEM;
    return true;
}

#define WRAP(name, failure, parameters, arguments)                   \
    __typeof__(name) __real_##name, __wrap_##name;                   \
    __typeof__(failure) __wrap_##name parameters {                   \
        return step_fails(true) ? failure : __real_##name arguments; \
    }

// clang-format off
WRAP(malloc, NULL, (size_t size), (size))
WRAP(calloc, NULL, (size_t count, size_t size), (count, size))
WRAP(realloc, NULL, (void *old, size_t size), (old, size))
WRAP(reallocarray, NULL, (void *old, size_t count, size_t size), (old, count, size))
WRAP(strndup, (char *)NULL, (const char *text, size_t size), (text, size))
WRAP(tsearch, NULL, (const void *key, void **root, __compar_fn_t compare), (key, root, compare))
WRAP(memfd_create, -1, (const char *name, unsigned flags), (name, flags))
WRAP(pwrite, (ssize_t)-1, (int fd, const void *data, size_t size, off_t at), (fd, data, size, at))
// clang-format on

__typeof__(fdpass_send) __real_fdpass_send, __wrap_fdpass_send;
ssize_t __wrap_fdpass_send(int socket, Str bytes, int fd) {
    step_fails(false);
    ssize_t sent = __real_fdpass_send(socket, bytes, fd);
    step_fails(false);
    return sent;
}

static CUresult memory_create(CUmemGenericAllocationHandle *handle, size_t size,
                              const CUmemAllocationProp *properties, unsigned long long flags) {
    return step_fails(true) ? CUDA_ERROR_OUT_OF_MEMORY
                            : driver.cuMemCreate(handle, size, properties, flags);
}

static CUresult memory_map(CUdeviceptr address, size_t size, size_t offset,
                           CUmemGenericAllocationHandle handle, unsigned long long flags) {
    return step_fails(true) ? CUDA_ERROR_OUT_OF_MEMORY
                            : driver.cuMemMap(address, size, offset, handle, flags);
}

static CUresult module_load(CUmodule *module, const void *image) {
    return step_fails(true) ? CUDA_ERROR_OUT_OF_MEMORY : driver.cuModuleLoadData(module, image);
}

__typeof__(driver_load) __real_driver_load, __wrap_driver_load;
bool __wrap_driver_load(bool cpu, Error *error) {
    bool loaded = __real_driver_load(cpu, error);
    driver = cu;
    cu.cuMemCreate = memory_create;
    cu.cuMemMap = memory_map;
    cu.cuModuleLoadData = module_load;
    return loaded;
}

__typeof__(client_start) __real_client_start, __wrap_client_start;
void __wrap_client_start(Worker *worker, const Packet *adoption, int socket) {
    has_client = true;
    __real_client_start(worker, adoption, socket);
}
// NOLINTEND(bugprone-*, cert-dcl*)
