/*
 * The CPU device's driver entries, where a client could not tell whether they keep the driver's
 * promises. A fault is final, so each test runs in a process of its own.
 */
#include <fcntl.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <sys/resource.h>

#include "daemon/common/build.h"
#include "daemon/common/memfile.h"
#include "tests/cpu/module.h"

enum { WAIT_MS = 60000 };

static const char source[] =
    "#define KERNEL extern \"C\" __global__ void\n"
    "KERNEL await(volatile unsigned *flag) { while (!*flag) continue; }\n"
    "KERNEL append(unsigned *number, unsigned digit) { *number = *number * 10 + digit; }\n"
    "__device__ __noinline__ int dive(volatile int *above) {\n"
    "    volatile int here[100] = {*above};\n"
    "    return *above ? 0 : dive(here) + here[1];\n"
    "}\n"
    "KERNEL overflow(int *zero) { __syncthreads(); *zero = dive(zero); }\n";

static Str image;
static CUmodule module;

/* Starts kiln-compiler, whose result goes to `result`. */
static pid_t compiler_start(const char *text, int result) {
    char path[PATH_MAX];
    Error error = {0};
    CLEANUP(pack_free) Pack job = {0};
    program_path(path, "../libexec/kiln/kiln-compiler");
    pack_format(&job, "{action: compile, load: true, inputs: [{kind: source, data: %p}]}",
                BIN(text, strlen(text)));
    CLEANUP(fd_close) int input = memfile_from(pack_bytes(&job), &error);
    check_ok(input >= 0, &error);
    pid_t pid = process_fork();
    if (pid == 0) {
        int output = fcntl(result, F_DUPFD_CLOEXEC, BUILD_RESULT_FD + 1);
        dup2(fcntl(input, F_DUPFD_CLOEXEC, BUILD_RESULT_FD + 1), BUILD_REQUEST_FD);
        dup2(output, BUILD_RESULT_FD);
        execl(path, path, "--target", "sm_90", "--host", "--memory", "4000000000", "--seconds",
              "60", NULL);
        _exit(EXIT_FAILURE);
    }
    return pid;
}

static int setup(void **state __attribute__((unused))) {
    Error error = {0};
    CLEANUP(memfile_unmap) Str bytes = {0};
    CLEANUP(document_free) Document artifact = {0};
    CLEANUP(fd_close) int result = memfile_create("result", 0, &error);
    int status = process_wait(compiler_start(source, result), WAIT_MS);
    check_ok(memfile_map(result, BUILD_RESULT_SIZE_MAX, &bytes, &error) &&
                 document_parse(&artifact, bytes, &error),
             &error);
    check(status == BUILD_OK, "the build failed: %s", value_show(&artifact.root));
    msgpack_object_bin found = value_at(&artifact.root, "image")->via.bin;
    image = (Str){memcpy(test_memory(found.size), found.ptr, found.size), found.size};
    return 0;
}

static int status_of(void (*body)(void)) {
    pid_t pid = process_fork();
    if (pid == 0) {
        module_open();
        cu_ok(cu.cuModuleLoadData(&module, image.data));
        body();
        _exit(0);
    }
    return process_wait(pid, WAIT_MS);
}

#define DEVICE_TEST(name)                         \
    static void name##_body(void);                \
    TEST(name) {                                  \
        check_int(status_of(name##_body), ==, 0); \
    }                                             \
    static void name##_body(void)

static CUfunction function_named(const char *name) {
    CUfunction function;
    cu_ok(cu.cuModuleGetFunction(&function, module, name));
    return function;
}

static CUresult launch(const char *name, unsigned threads, CUstream stream, CUdeviceptr address,
                       unsigned digit) {
    return cu.cuLaunchKernel(function_named(name), 1, 1, 1, threads, 1, 1, 0, stream,
                             (void *[]){&address, &digit}, NULL);
}

DEVICE_TEST(test_every_required_entry_is_filled) {
#define CHECK_FILLED(name) check(cu.name, #name " is missing");
    DRIVER_REQUIRED(CHECK_FILLED)
    FFT_REQUIRED(CHECK_FILLED)
}

DEVICE_TEST(test_streams_are_ordered_only_by_events) {
    enum { OTHERS = 2000 };
    static atomic_uint flag;
    static atomic_uint markers[OTHERS];
    unsigned number = 0;
    CUstream held = module_stream();
    CUstream waiting = module_stream();
    CUevent start;
    CUevent stop;
    float ms;
    cu_ok(cu.cuEventCreate(&start, 0) || cu.cuEventCreate(&stop, 0));
    cu_ok(cu.cuEventRecord(start, held));
    cu_ok(launch("await", 1, held, address_of(&flag), 0));
    cu_ok(launch("append", 1, held, address_of(&number), 1));
    cu_ok(cu.cuEventRecord(stop, held));
    cu_ok(cu.cuStreamWaitEvent(waiting, stop, 0));
    cu_ok(launch("append", 1, waiting, address_of(&number), 2));
    cu_ok(cu.cuModuleUnload(module));

    for (unsigned i = 0; i < OTHERS; i++)
        cu_ok(cu.cuStreamWriteValue32(module_stream(), address_of(&markers[i]), i + 1, 0));
    for (unsigned i = 0; i < OTHERS; i++)
        wait_until(markers[i] == i + 1);
    check_int(cu.cuStreamQuery(waiting), ==, CUDA_ERROR_NOT_READY);
    check_int(cu.cuEventElapsedTime(&ms, start, stop), ==, CUDA_ERROR_NOT_READY);

    flag = 1;
    cu_ok(cu.cuStreamSynchronize(waiting));
    check_int(number, ==, 12);
    cu_ok(cu.cuEventElapsedTime(&ms, start, stop));
    check(ms > 0, "%f ms passed", ms);
}

DEVICE_TEST(test_graphs_copy_their_parameters) {
    unsigned number = 0;
    unsigned digit;
    CUdeviceptr address = address_of(&number);
    CUDA_KERNEL_NODE_PARAMS step = {function_named("append"),    1, 1, 1, 1, 1, 1, 0,
                                    (void *[]){&address, &digit}};
    CUgraph graph;
    CUgraphExec instance;
    CUgraphNode nodes[3] = {0};
    CUstream stream = module_stream();
    cu_ok(cu.cuGraphCreate(&graph, 0));
    for (digit = 1; digit <= 2; digit++)
        cu_ok(cu.cuGraphAddKernelNode(&nodes[digit], graph, &nodes[digit - 1], digit - 1, &step));
    cu_ok(cu.cuGraphInstantiateWithFlags(&instance, graph, 0));
    cu_ok(cu.cuGraphLaunch(instance, stream));
    cu_ok(cu.cuGraphExecKernelNodeSetParams(instance, nodes[1], &step));
    cu_ok(cu.cuGraphLaunch(instance, stream));
    cu_ok(cu.cuGraphExecDestroy(instance) || cu.cuGraphDestroy(graph));
    cu_ok(cu.cuStreamSynchronize(stream));
    check_int(number, ==, 1232);
}

static size_t memory_free(void) {
    size_t available;
    size_t total;
    cu_ok(cu.cuMemGetInfo(&available, &total));
    return available;
}

static void slab_map(CUdeviceptr address, size_t size, CUmemGenericAllocationHandle slab) {
    CUmemAccessDesc access = {.flags = CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
    cu_ok(cu.cuMemMap(address, size, 0, slab, 0));
    cu_ok(cu.cuMemRelease(slab));
    cu_ok(cu.cuMemSetAccess(address, size, &access, 1));
}

DEVICE_TEST(test_a_slab_lives_on_in_its_descriptor) {
    const size_t size = 2 * MIB;
    const size_t total = memory_free();
    const CUmemAllocationProp properties = {0};
    const CUmemAllocationHandleType type = CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR;
    CUstream stream = module_stream();
    CUdeviceptr address;
    CUmemGenericAllocationHandle slab;
    int fd;
    cu_ok(cu.cuMemAddressReserve(&address, GIB, 0, 0, 0));
    check_int(cu.cuMemCreate(&slab, total + size, &properties, 0), ==, CUDA_ERROR_OUT_OF_MEMORY);
    cu_ok(cu.cuMemCreate(&slab, size, &properties, 0));
    cu_ok(cu.cuMemExportToShareableHandle(&fd, slab, type, 0));
    slab_map(address, size, slab);
    check_int(memory_free(), ==, total - size);
    cu_ok(cu.cuMemsetD16Async(address + 2, 0x0201, 5001, stream));
    cu_ok(cu.cuStreamSynchronize(stream));
    cu_ok(cu.cuMemUnmap(address, size));
    check_int(memory_free(), ==, total);

    char bytes[4];
    // NOLINTNEXTLINE(performance-no-int-to-ptr): the driver takes a descriptor this way
    cu_ok(cu.cuMemImportFromShareableHandle(&slab, (void *)(intptr_t)fd, type));
    slab_map(address + size, size, slab);
    cu_ok(cu.cuMemcpyAsync(address_of(bytes), address + size + 10002, sizeof bytes, stream));
    cu_ok(cu.cuStreamSynchronize(stream));
    check_bytes(bytes, "\1\2\0\0", sizeof bytes);
    cu_ok(launch("append", 1, stream, address, 1));
    check_int(cu.cuStreamSynchronize(stream), ==, CUDA_ERROR_ILLEGAL_ADDRESS);
}

DEVICE_TEST(test_a_fault_is_final_for_every_stream) {
    static atomic_uint flags[2];
    static atomic_uint marker;
    CUstream faulting = module_stream();
    CUstream other = module_stream();
    cu_ok(launch("await", 1, other, address_of(&flags[0]), 0));
    cu_ok(cu.cuStreamWriteValue32(other, address_of(&marker), 1, 0));
    cu_ok(launch("await", 1, faulting, address_of(&flags[1]), 0));
    cu_ok(launch("append", 1, faulting, 0, 1));
    cu_ok(cu.cuStreamWriteValue32(faulting, address_of(&marker), 2, 0));
    flags[1] = 1;
    check_int(cu.cuStreamSynchronize(other), ==, CUDA_ERROR_ILLEGAL_ADDRESS);
    flags[0] = 1;
    check(!eventually(100, marker), "marker %u was written", marker);
    check_int(cu.cuStreamQuery(other), ==, CUDA_ERROR_ILLEGAL_ADDRESS);
    check_int(cu.cuModuleLoadData(&module, image.data), ==, CUDA_ERROR_ILLEGAL_ADDRESS);
}

DEVICE_TEST(test_endless_recursion_is_a_fault) {
    int zero = 0;
    cu_ok(launch("overflow", 64, NULL, address_of(&zero), 0));
    check_int(cu.cuStreamSynchronize(NULL), ==, CUDA_ERROR_ILLEGAL_ADDRESS);
}

TEST(test_a_crash_outside_kernels_still_kills) {
    pid_t pid = process_fork();
    if (pid == 0) {
        setrlimit(RLIMIT_CORE, &(struct rlimit){0});
        signal(SIGSEGV, SIG_DFL);
        module_open();
        *(volatile char *)mmap(NULL, 1, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) = 1;
        _exit(0);
    }
    check_int(process_wait(pid, WAIT_MS), ==, 128 + SIGSEGV);
}

/* 0 if there is none. */
static pid_t child_of(pid_t pid) {
    char path[64];
    snprintf(path, sizeof path, "/proc/%d/task/%d/children", pid, pid);
    CLEANUP(pointer_free) char *children = file_slurp(path, NULL);
    return children ? (pid_t)strtol(children, NULL, 10) : 0;
}

TEST(test_the_host_compiler_dies_with_kiln_compiler) {
    static const char slow[] = "#ifndef __CUDA_ARCH__\n"
                               "#define TEN(x) x x x x x x x x x x\n"
                               "constexpr int spin(int n) { while (n) n--; return n; }\n"
                               "TEN(TEN(TEN(static_assert(!spin(200000 + __COUNTER__));)))\n"
                               "#endif\n";
    if (access("/proc/thread-self/children", R_OK) < 0)
        test_skip("this kernel does not list a process's children");
    CLEANUP(fd_close) int result = memfile_create("result", 0, &(Error){0});
    pid_t compiler = compiler_start(slow, result);
    pid_t tool = 0;
    wait_until(process_cpu_ms(tool = child_of(child_of(compiler))) >= 50);
    kill(compiler, SIGKILL);
    check_int(process_wait(compiler, WAIT_MS), ==, 128 + SIGKILL);
    wait_until(!process_is_running(tool));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_every_required_entry_is_filled),
        cmocka_unit_test(test_streams_are_ordered_only_by_events),
        cmocka_unit_test(test_graphs_copy_their_parameters),
        cmocka_unit_test(test_a_slab_lives_on_in_its_descriptor),
        cmocka_unit_test(test_a_fault_is_final_for_every_stream),
        cmocka_unit_test(test_endless_recursion_is_a_fault),
        cmocka_unit_test(test_a_crash_outside_kernels_still_kills),
        cmocka_unit_test(test_the_host_compiler_dies_with_kiln_compiler),
    };
    return test_main(tests, setup, NULL);
}
