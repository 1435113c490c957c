/*
 * Device memory is the process's own, counted against a fixed size. Slabs are memfds mapped into a
 * reserved range; managed memory is an anonymous mapping.
 */
#include "daemon/device/cpu/cpu.h"

#include <fcntl.h>
#include <pthread.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "daemon/common/memfile.h"

#define DEVICE_MEMORY (4 * GIB)
#define GRANULARITY (2 * MIB)
enum { ANONYMOUS = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE };

/* It lives while its handle or a mapping does. */
typedef struct {
    int fd; /* -1 for anonymous memory, and once the handle is released */
    size_t size;
    unsigned references;
} Allocation;

typedef struct {
    List link;
    CUdeviceptr address;
    size_t size;
    Allocation *allocation;
} Mapping;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static List mappings = LIST_INIT(mappings);
static uint64_t used;

static pthread_mutex_t *memory_lock(void) {
    pthread_mutex_lock(&lock);
    return &lock;
}

static void memory_unlock(pthread_mutex_t **held) {
    pthread_mutex_unlock(*held);
}

#define LOCK_SCOPE() \
    CLEANUP(memory_unlock) __attribute__((unused)) pthread_mutex_t *held = memory_lock()

static CUresult allocation_create(size_t size, Allocation **allocation) {
    CUresult result = size ? fault_result() : CUDA_ERROR_INVALID_VALUE;
    if (result)
        return result;
    if (size > DEVICE_MEMORY - used || !(*allocation = malloc(sizeof **allocation)))
        return CUDA_ERROR_OUT_OF_MEMORY;
    **allocation = (Allocation){-1, size, 1};
    used += size;
    return CUDA_SUCCESS;
}

static void allocation_release(Allocation *allocation) {
    if (--allocation->references)
        return;
    used -= allocation->size;
    free(allocation);
}

/* Anonymous memory that starts at a multiple of the granularity, as a GPU's does. */
static void *map_aligned(size_t size, int protection) {
    size = round_up(size, (size_t)getpagesize());
    char *start = mmap(NULL, size + GRANULARITY, protection, ANONYMOUS, -1, 0);
    if (start == MAP_FAILED)
        return start;
    size_t skipped = -(uintptr_t)start % GRANULARITY;
    if (skipped)
        munmap(start, skipped);
    munmap(start + skipped + size, GRANULARITY - skipped);
    return start + skipped;
}

/* A slab at `*address`, or anonymous memory anywhere. */
static CUresult mapping_create(CUdeviceptr *address, size_t size, Allocation *allocation) {
    Mapping *mapping = malloc(sizeof *mapping);
    if (!mapping)
        return CUDA_ERROR_OUT_OF_MEMORY;
    void *start = allocation->fd < 0 ? map_aligned(size, PROT_READ | PROT_WRITE)
                                     : mmap(pointer_from(*address), size, PROT_NONE,
                                            MAP_SHARED | MAP_FIXED, allocation->fd, 0);
    if (start == MAP_FAILED) {
        free(mapping);
        return CUDA_ERROR_OUT_OF_MEMORY;
    }
    *address = (uintptr_t)start;
    *mapping = (Mapping){.address = *address, .size = size, .allocation = allocation};
    list_append(&mappings, &mapping->link);
    allocation->references++;
    return fault_result();
}

static void mapping_forget(Mapping *mapping) {
    list_remove(&mapping->link);
    allocation_release(mapping->allocation);
    free(mapping);
}

/* One that overlaps the range, or NULL. */
static Mapping *mapping_find(CUdeviceptr address, size_t size) {
    list_for_each(Mapping, mapping, &mappings, link)
        if (mapping->address < address + size && address < mapping->address + mapping->size)
            return mapping;
    return NULL;
}

static CUresult memory_info(size_t *available, size_t *total) {
    LOCK_SCOPE();
    *available = DEVICE_MEMORY - used;
    *total = DEVICE_MEMORY;
    return fault_result();
}

static CUresult address_reserve(CUdeviceptr *address, size_t size, size_t alignment,
                                CUdeviceptr hint, unsigned long long flags) {
    if (alignment > GRANULARITY)
        return CUDA_ERROR_NOT_SUPPORTED;
    void *start = mmap(pointer_from(hint), size, PROT_NONE, ANONYMOUS, -1, 0);
    if (start != MAP_FAILED && (uintptr_t)start % GRANULARITY) {
        munmap(start, size);
        start = map_aligned(size, PROT_NONE);
    }
    if (start == MAP_FAILED)
        return CUDA_ERROR_OUT_OF_MEMORY;
    *address = (uintptr_t)start;
    return fault_result();
}

static CUresult address_free(CUdeviceptr address, size_t size) {
    return munmap(pointer_from(address), size) < 0 ? CUDA_ERROR_INVALID_VALUE : fault_result();
}

/* Takes over `fd`, which is -1 if it could not be had. */
static CUresult slab_adopt(CUmemGenericAllocationHandle *handle, int fd, size_t size) {
    LOCK_SCOPE();
    Allocation *slab = NULL;
    CUresult result = fd < 0 ? CUDA_ERROR_OUT_OF_MEMORY : allocation_create(size, &slab);
    if (result) {
        fd_close(&fd);
        return result;
    }
    slab->fd = fd;
    *handle = (uintptr_t)slab;
    return CUDA_SUCCESS;
}

static CUresult slab_create(CUmemGenericAllocationHandle *handle, size_t size,
                            const CUmemAllocationProp *properties, unsigned long long flags) {
    if (size % GRANULARITY)
        return CUDA_ERROR_INVALID_VALUE;
    return slab_adopt(handle, memfile_create("kiln-slab", size, &(Error){0}), size);
}

static CUresult slab_import(CUmemGenericAllocationHandle *handle, void *shared,
                            CUmemAllocationHandleType type) {
    int fd = (int)(intptr_t)shared;
    struct stat status;
    if (type != CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR || fstat(fd, &status) < 0)
        return CUDA_ERROR_INVALID_VALUE;
    return slab_adopt(handle, fcntl(fd, F_DUPFD_CLOEXEC, 0), (size_t)status.st_size);
}

static CUresult slab_export(void *shared, CUmemGenericAllocationHandle handle,
                            CUmemAllocationHandleType type, unsigned long long flags) {
    Allocation *slab = pointer_from(handle);
    CUresult result = type == CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR ? fault_result()
                                                                       : CUDA_ERROR_NOT_SUPPORTED;
    if (result)
        return result;
    int *fd = shared;
    *fd = fcntl(slab->fd, F_DUPFD_CLOEXEC, 0);
    return *fd < 0 ? CUDA_ERROR_OUT_OF_MEMORY : CUDA_SUCCESS;
}

static CUresult slab_release(CUmemGenericAllocationHandle handle) {
    LOCK_SCOPE();
    Allocation *slab = pointer_from(handle);
    fd_close(&slab->fd);
    allocation_release(slab);
    return fault_result();
}

static CUresult slab_map(CUdeviceptr address, size_t size, size_t offset,
                         CUmemGenericAllocationHandle handle, unsigned long long flags) {
    LOCK_SCOPE();
    Allocation *slab = pointer_from(handle);
    if (offset || size != slab->size)
        return CUDA_ERROR_NOT_SUPPORTED;
    if (address % GRANULARITY || mapping_find(address, size))
        return CUDA_ERROR_INVALID_VALUE;
    return mapping_create(&address, size, slab);
}

static CUresult slab_unmap(CUdeviceptr address, size_t size) {
    LOCK_SCOPE();
    Mapping *mapping = mapping_find(address, size);
    if (!mapping || mapping->address != address || mapping->size != size)
        return CUDA_ERROR_INVALID_VALUE;
    if (mmap(pointer_from(address), size, PROT_NONE, ANONYMOUS | MAP_FIXED, -1, 0) == MAP_FAILED)
        return CUDA_ERROR_OUT_OF_MEMORY;
    mapping_forget(mapping);
    return fault_result();
}

static CUresult slab_set_access(CUdeviceptr address, size_t size, const CUmemAccessDesc *access,
                                size_t count) {
    static const int protections[] = {[CU_MEM_ACCESS_FLAGS_PROT_READ] = PROT_READ,
                                      [CU_MEM_ACCESS_FLAGS_PROT_READWRITE] =
                                          PROT_READ | PROT_WRITE};
    LOCK_SCOPE();
    if (count != 1 || access->flags >= COUNT_OF(protections) || !mapping_find(address, size) ||
        mprotect(pointer_from(address), size, protections[access->flags]) < 0)
        return CUDA_ERROR_INVALID_VALUE;
    return fault_result();
}

/* Kernels can address all host memory already. */
static CUresult host_register(void *memory, size_t size, unsigned flags) {
    return memory && size ? fault_result() : CUDA_ERROR_INVALID_VALUE;
}

static CUresult host_unregister(void *memory) {
    return memory ? fault_result() : CUDA_ERROR_INVALID_VALUE;
}

static CUresult host_address(CUdeviceptr *address, void *memory, unsigned flags) {
    *address = (uintptr_t)memory;
    return fault_result();
}

static CUresult managed_allocate(CUdeviceptr *address, size_t size, unsigned flags) {
    LOCK_SCOPE();
    Allocation *allocation = NULL;
    CUresult result = allocation_create(size, &allocation);
    if (result)
        return result;
    result = mapping_create(address, size, allocation);
    allocation_release(allocation);
    return result;
}

static CUresult managed_free(CUdeviceptr address) {
    LOCK_SCOPE();
    Mapping *mapping = mapping_find(address, 1);
    if (!mapping || mapping->address != address)
        return CUDA_ERROR_INVALID_VALUE;
    munmap(pointer_from(address), mapping->size);
    mapping_forget(mapping);
    return fault_result();
}

void memory_fill(Driver *driver) {
    driver->cuMemGetInfo = memory_info;
    driver->cuMemAddressReserve = address_reserve;
    driver->cuMemAddressFree = address_free;
    driver->cuMemCreate = slab_create;
    driver->cuMemImportFromShareableHandle = slab_import;
    driver->cuMemExportToShareableHandle = slab_export;
    driver->cuMemRelease = slab_release;
    driver->cuMemMap = slab_map;
    driver->cuMemUnmap = slab_unmap;
    driver->cuMemSetAccess = slab_set_access;
    driver->cuMemHostRegister = host_register;
    driver->cuMemHostUnregister = host_unregister;
    driver->cuMemHostGetDevicePointer = host_address;
    driver->cuMemAllocManaged = managed_allocate;
    driver->cuMemFree = managed_free;
}
