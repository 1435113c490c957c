/* Modules, which are shared objects from the host build, and the launches of their kernels. */
#include "daemon/device/cpu/cpu.h"

#include <dlfcn.h>
#include <elf.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/mman.h>

#include "daemon/common/memfile.h"

/* A register count that lets a block of any size run. */
enum { KERNEL_REGISTERS = 32 };

struct CUfunc_st {
    CUmodule module;
    const KilnCpuKernel *kernel;
    atomic_int dynamic_shared_max, carveout;
};

struct CUmod_st {
    atomic_uint references; /* the loader's, and one for each launch */
    void *library;
    const KilnCpuModule *table;
    size_t function_count;
    struct CUfunc_st functions[];
};

/*
 * The loader takes a path that it has seen for the same library, and descriptors' numbers come
 * again. So each path spells a serial number in steps that lead nowhere.
 */
static void *library_open(int fd) {
    static _Atomic uint64_t serial;
    char path[192] = "/proc/self/fd/";
    char *end = path + strlen(path);
    for (uint64_t bits = ++serial; bits; bits >>= 1)
        end = stpcpy(end, bits & 1 ? "./" : "//");
    snprintf(end, (size_t)(path + sizeof path - end), "%d", fd);
    return dlopen(path, RTLD_NOW | RTLD_LOCAL);
}

static CUresult library_load(const void *image, void **library) {
    Elf64_Ehdr header;
    if (strncmp(image, ELFMAG, SELFMAG) != 0)
        return CUDA_ERROR_INVALID_IMAGE;
    memcpy(&header, image, sizeof header);
    if (header.e_type != ET_DYN)
        return CUDA_ERROR_INVALID_IMAGE;
    /* The linker puts the section headers last. */
    Str bytes = {image, header.e_shoff + (size_t)header.e_shnum * header.e_shentsize};
    CLEANUP(fd_close) int fd = memfd_create("kiln-module", MFD_CLOEXEC);
    if (fd < 0 || !file_write_at(fd, bytes, 0))
        return CUDA_ERROR_OUT_OF_MEMORY;
    *library = library_open(fd);
    return *library ? CUDA_SUCCESS : CUDA_ERROR_INVALID_IMAGE;
}

static CUresult module_load(CUmodule *loaded, const void *image) {
    void *library = NULL;
    CUresult result = fault_result();
    if (result || (result = library_load(image, &library)))
        return result;
    const KilnCpuModule *table = dlsym(library, "__kiln_module");
    size_t count = 0;
    while (table && table->kernels[count].symbol)
        count++;
    CUmodule module = table ? malloc(sizeof *module + count * sizeof *module->functions) : NULL;
    if (!module) {
        dlclose(library);
        return table ? CUDA_ERROR_OUT_OF_MEMORY : CUDA_ERROR_INVALID_IMAGE;
    }
    *module = (struct CUmod_st){1, library, table, count};
    for (size_t i = 0; i < count; i++) {
        const KilnCpuKernel *kernel = &table->kernels[i];
        module->functions[i] =
            (struct CUfunc_st){module, kernel, CPU_SHARED_DEFAULT - (int)kernel->shared,
                               CU_SHAREDMEM_CARVEOUT_DEFAULT};
    }
    services_fill(table->services);
    *loaded = module;
    return CUDA_SUCCESS;
}

static CUresult module_release(CUmodule module) {
    if (--module->references == 0) {
        dlclose(module->library);
        free(module);
    }
    return fault_result();
}

static CUresult module_function(CUfunction *function, CUmodule module, const char *symbol) {
    for (size_t i = 0; i < module->function_count; i++)
        if (strcmp(module->functions[i].kernel->symbol, symbol) == 0) {
            *function = &module->functions[i];
            return fault_result();
        }
    return CUDA_ERROR_NOT_FOUND;
}

static CUresult module_global(CUdeviceptr *address, size_t *size, CUmodule module,
                              const char *symbol) {
    const KilnCpuGlobal *global = module->table->globals;
    while (global->symbol && strcmp(global->symbol, symbol) != 0)
        global++;
    if (!global->symbol)
        return CUDA_ERROR_NOT_FOUND;
    /* The host may write even a const variable. Those share no page with code. */
    CUdeviceptr start = (uintptr_t)global->address;
    size_t slack = start % (size_t)getpagesize();
    if (mprotect(pointer_from(start - slack), slack + global->size, PROT_READ | PROT_WRITE) < 0)
        return CUDA_ERROR_OUT_OF_MEMORY;
    if (address)
        *address = start;
    if (size)
        *size = global->size;
    return fault_result();
}

static CUresult function_get(int *value, CUfunction_attribute attribute, CUfunction function) {
    const int values[CU_FUNC_ATTRIBUTE_MAX] = {
        [CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK] = (int)function->kernel->max_threads,
        [CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES] = (int)function->kernel->shared,
        [CU_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES] = (int)function->kernel->local,
        [CU_FUNC_ATTRIBUTE_NUM_REGS] = KERNEL_REGISTERS,
        [CU_FUNC_ATTRIBUTE_PTX_VERSION] = CPU_ARCHITECTURE,
        [CU_FUNC_ATTRIBUTE_BINARY_VERSION] = CPU_ARCHITECTURE,
        [CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES] = function->dynamic_shared_max,
        [CU_FUNC_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT] = function->carveout,
    };
    if ((size_t)attribute >= COUNT_OF(values))
        return CUDA_ERROR_INVALID_VALUE;
    *value = values[attribute];
    return fault_result();
}

static CUresult function_set(CUfunction function, CUfunction_attribute attribute, int value) {
    switch (attribute) {
    case CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES:
        if (value < 0 || (unsigned)value + function->kernel->shared > KILN_CPU_SHARED_MAX)
            return CUDA_ERROR_INVALID_VALUE;
        function->dynamic_shared_max = value;
        return fault_result();
    case CU_FUNC_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT:
        if (value < CU_SHAREDMEM_CARVEOUT_DEFAULT || value > CU_SHAREDMEM_CARVEOUT_MAX_SHARED)
            return CUDA_ERROR_INVALID_VALUE;
        function->carveout = value;
        return fault_result();
    default:
        return CUDA_ERROR_NOT_SUPPORTED;
    }
}

static CUresult function_parameter(CUfunction function, size_t index, size_t *offset,
                                   size_t *size) {
    if (index >= function->kernel->parameter_count)
        return CUDA_ERROR_INVALID_VALUE;
    *offset = function->kernel->parameters[index].offset;
    if (size)
        *size = function->kernel->parameters[index].size;
    return fault_result();
}

static CUresult function_occupancy(int *blocks, CUfunction function, int threads, size_t shared) {
    if (threads <= 0)
        return CUDA_ERROR_INVALID_VALUE;
    uint64_t by_threads = CPU_MULTIPROCESSOR_THREADS / round_up((uint64_t)threads, KILN_CPU_WARP);
    uint64_t by_shared =
        CPU_MULTIPROCESSOR_SHARED / (shared + function->kernel->shared + CPU_SHARED_RESERVED);
    bool fits = (unsigned)threads <= function->kernel->max_threads &&
                shared <= (size_t)function->dynamic_shared_max;
    *blocks = fits ? (int)min_u64(min_u64(by_threads, by_shared), CPU_MULTIPROCESSOR_BLOCKS) : 0;
    return fault_result();
}

static CUresult function_suggest(int *grid, int *threads, CUfunction function,
                                 CUoccupancyB2DSize shared_for, size_t shared, int limit) {
    *threads = (int)min_u64(function->kernel->max_threads, limit > 0 ? (uint64_t)limit : INT32_MAX);
    int blocks = 0;
    CUresult result =
        function_occupancy(&blocks, function, *threads, shared_for ? shared_for(*threads) : shared);
    *grid = blocks * CPU_MULTIPROCESSORS;
    return result;
}

static void launch_run(Command *command) {
    block_run_grid((Launch *)command);
}

static void launch_release(Command *command) {
    module_release(((Launch *)command)->module);
}

static Launch *launch_allocate(const Launch *head) {
    size_t size = round_up(sizeof *head + head->kernel->parameter_bytes, LAUNCH_ALIGNMENT);
    Launch *launch = aligned_alloc(LAUNCH_ALIGNMENT, size);
    if (launch) {
        *launch = *head;
        launch->module->references++;
    }
    return launch;
}

Launch *launch_clone(const Launch *launch) {
    Launch *clone = launch_allocate(launch);
    if (clone)
        memcpy(clone->parameters, launch->parameters, launch->kernel->parameter_bytes);
    return clone;
}

static bool index_fits(KilnCpuIndex size, KilnCpuIndex most) {
    return size.x && size.y && size.z && size.x <= most.x && size.y <= most.y && size.z <= most.z;
}

CUresult launch_create(const CUDA_KERNEL_NODE_PARAMS *from, Launch **launch) {
    CUfunction function = from->func;
    const KilnCpuKernel *kernel = function->kernel;
    Launch head = {.command = {launch_run, launch_release},
                   .module = function->module,
                   .locate = function->module->table->locate,
                   .kernel = kernel,
                   .grid = {from->gridDimX, from->gridDimY, from->gridDimZ},
                   .block = {from->blockDimX, from->blockDimY, from->blockDimZ}};
    if (from->extra)
        return CUDA_ERROR_NOT_SUPPORTED;
    if (!index_fits(head.grid, (KilnCpuIndex){INT32_MAX, CPU_GRID_HEIGHT, CPU_GRID_HEIGHT}) ||
        !index_fits(head.block,
                    (KilnCpuIndex){CPU_BLOCK_THREADS, CPU_BLOCK_THREADS, CPU_BLOCK_DEPTH}) ||
        head.block.x * head.block.y * head.block.z > kernel->max_threads ||
        from->sharedMemBytes > (unsigned)function->dynamic_shared_max ||
        (kernel->parameter_count && !from->kernelParams))
        return CUDA_ERROR_INVALID_VALUE;
    if (!(*launch = launch_allocate(&head)))
        return CUDA_ERROR_OUT_OF_MEMORY;
    for (unsigned i = 0; i < kernel->parameter_count; i++)
        memcpy((*launch)->parameters + kernel->parameters[i].offset, from->kernelParams[i],
               kernel->parameters[i].size);
    return CUDA_SUCCESS;
}

static CUresult function_launch(CUfunction function, unsigned grid_x, unsigned grid_y,
                                unsigned grid_z, unsigned block_x, unsigned block_y,
                                unsigned block_z, unsigned shared, CUstream stream,
                                void **parameters, void **extra) {
    CUDA_KERNEL_NODE_PARAMS from = {function, grid_x,  grid_y, grid_z,     block_x,
                                    block_y,  block_z, shared, parameters, extra};
    Launch *launch = NULL;
    CUresult result = launch_create(&from, &launch);
    return result ? result : stream_submit(stream, &launch->command);
}

void module_fill(Driver *driver) {
    driver->cuModuleLoadData = module_load;
    driver->cuModuleUnload = module_release;
    driver->cuModuleGetFunction = module_function;
    driver->cuModuleGetGlobal = module_global;
    driver->cuFuncGetAttribute = function_get;
    driver->cuFuncSetAttribute = function_set;
    driver->cuFuncGetParamInfo = function_parameter;
    driver->cuOccupancyMaxActiveBlocksPerMultiprocessor = function_occupancy;
    driver->cuOccupancyMaxPotentialBlockSize = function_suggest;
    driver->cuLaunchKernel = function_launch;
}
