/*
 * Every attribute that kiln passes through, against the driver's own answer about an object made
 * in the same way in this process. Names and numbers come from cuda.h, not from kiln's tables.
 */
#include <cuda.h>
#include <dlfcn.h>
#include <inttypes.h>
#include <sys/mman.h>

#include "tests/compiler/harness.h"

#define QUOTE(name) #name
#define CU(name) ((__typeof__(name) *)entry_find(QUOTE(name)))
#define cu_ok(name, ...) check_int(CU(name)(__VA_ARGS__), ==, CUDA_SUCCESS)

enum { SIZE = 4 << 20 };

/* The driver writes 1, 4 or 8 bytes into a zeroed one. */
typedef union {
    uint64_t wide;
    int narrow;
    char text[1024];
} Answer;

/* Asks the driver about `subject`. */
typedef CUresult Ask(int key, Answer *answer);

static CUdevice gpu;
static struct {
    CUfunction function;
    CUdeviceptr address;
    CUmemoryPool pool;
} subject;

static void *entry_find(const char *name) {
    void *library = dlopen("libcuda.so.1", RTLD_NOW);
    void *entry = library ? dlsym(library, name) : NULL;
    check(entry, "%s", dlerror());
    return entry;
}

static int setup(void **state) {
    *state = test_on_gpu() ? test_daemon() : NULL;
    return 0;
}

static Raw *both_open(const Daemon *daemon) {
    skip_without_gpu();
    CUcontext context;
    cu_ok(cuInit, 0);
    const char *ordinal = strchr(test_device(), ':');
    cu_ok(cuDeviceGet, &gpu, ordinal ? (int)strtol(ordinal + 1, NULL, 10) : 0);
    cu_ok(cuDevicePrimaryCtxRetain, &context, gpu);
    cu_ok(cuCtxSetCurrent, context);
    return test_raw_isolated(daemon);
}

static bool answer_equals(const Answer *answer, Value value) {
    switch (value->type) {
    case MSGPACK_OBJECT_BOOLEAN:
        return value->via.boolean == (answer->wide != 0);
    case MSGPACK_OBJECT_POSITIVE_INTEGER:
        return value->via.u64 == answer->wide;
    case MSGPACK_OBJECT_NEGATIVE_INTEGER:
        return value->via.i64 == answer->narrow;
    case MSGPACK_OBJECT_ARRAY: /* of devices, of which the driver is asked for one */
        return value->via.array.size ? answer_equals(answer, value->via.array.ptr)
                                     : answer->narrow == CU_DEVICE_INVALID;
    case MSGPACK_OBJECT_STR: /* a default file name, which ends in a process id */
        return strncmp(value->via.str.ptr, answer->text, min_u64(value->via.str.size, 8)) == 0;
    default:
        return false;
    }
}

/* Prints every difference before it fails. `own` lists those that kiln answers by itself. */
static void answers_compare(Value result, const Enumerator *list, Ask *ask, const char *own) {
    unsigned differences = 0;
    for (; list->name; list++) {
        if (strstr(own, text_format(" %s ", list->suffix)))
            continue;
        Answer answer;
        memset(&answer, 0, sizeof answer);
        CUresult status = ask(list->value, &answer);
        Value value = map_get(map_get(result, "values"), list->suffix);
        if (status == CUDA_SUCCESS ? value && answer_equals(&answer, value) : !value)
            continue;
        fprintf(stderr, "%s: the driver gives %#" PRIx64 " with status %d, kiln %s\n", list->name,
                answer.wide, status, value ? value_show(value) : "nothing");
        differences++;
    }
    check_int(differences, ==, 0);
}

static CUresult device_ask(int key, Answer *answer) {
    return CU(cuDeviceGetAttribute)(&answer->narrow, key, gpu);
}

TEST(device_attributes) {
    Raw *raw = both_open(*state);
    answers_compare(raw_ok(raw, "get_attribute", "{object: device}"),
                    enumerators_read("CUdevice_attribute_enum", "CU_DEVICE_ATTRIBUTE_"), device_ask,
                    "");
}

static CUresult function_ask(int key, Answer *answer) {
    return CU(cuFuncGetAttribute)(&answer->narrow, key, subject.function);
}

TEST(function_attributes) {
    Raw *raw = both_open(*state);
    const Enumerator *list = enumerators_read("CUfunction_attribute_enum", "CU_FUNC_ATTRIBUTE_");
    uint64_t module =
        map_u64(raw_ok(raw, "compile", "{source: %s}",
                       "__constant__ int c[9];\n"
                       "extern \"C\" __global__ void __launch_bounds__(256) k(int *p) {\n"
                       "  __shared__ int s[77]; int l[33] = {}; l[*p] = s[p[1]] = c[p[2]];\n"
                       "  __syncthreads(); *p = l[p[3]] + s[p[4]];\n"
                       "}"),
                "module");
    Str cubin = map_str(raw_ok(raw, "fetch", "{module: %lu, format: cubin}", module), "data");
    CUmodule loaded;
    cu_ok(cuModuleLoadData, &loaded, memcpy(test_memory(cubin.size), cubin.data, cubin.size));
    cu_ok(cuModuleGetFunction, &subject.function, loaded, "k");
#define FUNCTION(more) "{object: function, module: %lu, kernel: k" more "}", module
    answers_compare(raw_ok(raw, "get_attribute", FUNCTION("")), list, function_ask, "");

    /* What the driver lets be set to 1, kiln does, and nothing else. */
    for (const Enumerator *e = list; e->name; e++) {
        bool taken = CU(cuFuncSetAttribute)(subject.function, e->value, 1) == CUDA_SUCCESS;
        bool set = raw_call(raw, "set_attribute", FUNCTION(", name: %s, value: 1"), e->suffix);
        check(set == taken, "%s: the driver says %d, kiln %d", e->name, taken, set);
    }
    answers_compare(raw_ok(raw, "get_attribute", FUNCTION("")), list, function_ask, "");
}

static CUdeviceptr device_memory(void) {
    CUmemAllocationProp properties = {.type = CU_MEM_ALLOCATION_TYPE_PINNED,
                                      .requestedHandleTypes =
                                          CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR,
                                      .location = {CU_MEM_LOCATION_TYPE_DEVICE, gpu}};
    CUmemAccessDesc access = {properties.location, CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
    CUmemGenericAllocationHandle handle;
    CUdeviceptr address;
    cu_ok(cuMemCreate, &handle, SIZE, &properties, 0);
    cu_ok(cuMemAddressReserve, &address, SIZE, 0, 0, 0);
    cu_ok(cuMemMap, address, SIZE, 0, handle, 0);
    cu_ok(cuMemSetAccess, address, SIZE, &access, 1);
    return address;
}

static CUdeviceptr host_memory(void) {
    void *memory = mmap(NULL, SIZE, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    cu_ok(cuMemHostRegister, memory, SIZE, CU_MEMHOSTREGISTER_DEVICEMAP);
    return (uintptr_t)memory;
}

static CUdeviceptr managed_memory(void) {
    CUdeviceptr address;
    cu_ok(cuMemAllocManaged, &address, SIZE, CU_MEM_ATTACH_GLOBAL);
    return address;
}

static CUdeviceptr pool_memory(void) {
    CUmemPoolProps properties = {.allocType = CU_MEM_ALLOCATION_TYPE_PINNED,
                                 .location = {CU_MEM_LOCATION_TYPE_DEVICE, gpu}};
    CUdeviceptr address;
    cu_ok(cuMemPoolCreate, &subject.pool, &properties);
    cu_ok(cuMemAllocFromPoolAsync, &address, SIZE, subject.pool, NULL);
    cu_ok(cuStreamSynchronize, NULL);
    return address;
}

static uint64_t kiln_address;

/* An address here stands for the same offset in kiln's buffer. */
static CUresult pointer_ask(int key, Answer *answer) {
    CUresult status = CU(cuPointerGetAttribute)(answer, key, subject.address + 100);
    if (answer->wide == subject.address + 100)
        answer->wide = kiln_address + 100;
    return status;
}

TEST(pointer_attributes) {
    static const struct {
        const char *kind;
        CUdeviceptr (*make)(void);
    } kinds[] = {{"device", device_memory},
                 {"host", host_memory},
                 {"managed", managed_memory},
                 {"pool", pool_memory}};
    /* Those that describe the buffer, the handles, and a serial number of the process. */
    static const char own[] =
        " range_start_addr range_size mapping_base_addr mapping_size buffer_id"
        " allowed_handle_types context p2p_tokens mempool_handle"
        " memory_block_id ";
    Raw *raw = both_open(*state);
    const Enumerator *list = enumerators_read("CUpointer_attribute_enum", "CU_POINTER_ATTRIBUTE_");
    for (size_t i = 0; i < COUNT_OF(kinds); i++) {
        fprintf(stderr, "%s memory\n", kinds[i].kind);
        Value made = raw_ok(raw, "alloc", "{size: %d, kind: %s}", SIZE, kinds[i].kind);
        uint64_t buffer = map_u64(made, "buffer");
        kiln_address = map_u64(made, "address");
        subject.address = kinds[i].make();
#define POINTER(more) "{object: pointer, buffer: %lu, offset: 100" more "}", buffer
        answers_compare(raw_ok(raw, "get_attribute", POINTER("")), list, pointer_ask, own);
        bool taken = CU(cuPointerSetAttribute)(&(unsigned){1}, CU_POINTER_ATTRIBUTE_SYNC_MEMOPS,
                                               subject.address + 100) == CUDA_SUCCESS;
        bool set = raw_call(raw, "set_attribute", POINTER(", name: sync_memops, value: true"));
        check(set == taken, "the driver says %d, kiln %d: %s", taken, set, raw->error.message);
        answers_compare(raw_ok(raw, "get_attribute", POINTER("")), list, pointer_ask, own);
    }
}

static CUresult pool_ask(int key, Answer *answer) {
    return CU(cuMemPoolGetAttribute)(subject.pool, key, answer);
}

TEST(pool_attributes) {
    both_open(*state);
    Raw *raw = test_raw(*state); /* a pool is the client's own, so it need not be isolated */
    uint64_t threshold = 5 * GIB + random_below(GIB);
    pool_memory();
    raw_ok(raw, "alloc", "{size: %d, kind: pool}", SIZE);
    raw_ok(raw, "sync", "{}");
    cu_ok(cuMemPoolSetAttribute, subject.pool, CU_MEMPOOL_ATTR_RELEASE_THRESHOLD, &threshold);
    cu_ok(cuMemPoolSetAttribute, subject.pool, CU_MEMPOOL_ATTR_REUSE_ALLOW_OPPORTUNISTIC,
          &(int){0});
    raw_ok(raw, "set_attribute", "{object: pool, name: release_threshold, value: %lu}", threshold);
    raw_ok(raw, "set_attribute", "{object: pool, name: reuse_allow_opportunistic, value: false}");
    answers_compare(raw_ok(raw, "get_attribute", "{object: pool}"),
                    enumerators_read("CUmemPool_attribute_enum", "CU_MEMPOOL_ATTR_"), pool_ask, "");
}

static CUresult range_ask(int key, Answer *answer) {
    return CU(cuMemRangeGetAttribute)(answer, sizeof(int), key, subject.address, SIZE / 2);
}

TEST(range_attributes) {
    static const struct {
        const char *name;
        CUmem_advise advice;
    } advices[] = {{"read_mostly", CU_MEM_ADVISE_SET_READ_MOSTLY},
                   {"preferred_location", CU_MEM_ADVISE_SET_PREFERRED_LOCATION},
                   {"accessed_by", CU_MEM_ADVISE_SET_ACCESSED_BY}};
    Raw *raw = both_open(*state);
    const Enumerator *list =
        enumerators_read("CUmem_range_attribute_enum", "CU_MEM_RANGE_ATTRIBUTE_");
    CUmemLocation location = {CU_MEM_LOCATION_TYPE_DEVICE, gpu};
    uint64_t buffer = map_u64(raw_ok(raw, "alloc", "{size: %d, kind: managed}", SIZE), "buffer");
    subject.address = managed_memory();
#define HALF(more) "{buffer: %lu, size: %d, " more "}", buffer, SIZE / 2
    raw_ok(raw, "prefetch", HALF("location: host"));
    raw_ok(raw, "sync", "{}");
    cu_ok(cuMemPrefetchAsync, subject.address, SIZE / 2, (CUmemLocation){CU_MEM_LOCATION_TYPE_HOST},
          0, NULL);
    cu_ok(cuStreamSynchronize, NULL);
    for (size_t i = 0; i < COUNT_OF(advices); i++) {
        raw_ok(raw, "advise", HALF("advice: %s"), advices[i].name);
        cu_ok(cuMemAdvise, subject.address, SIZE / 2, advices[i].advice, location);
        answers_compare(raw_ok(raw, "get_attribute", HALF("object: range")), list, range_ask, "");
    }
    Value whole = raw_ok(raw, "get_attribute", "{object: range, buffer: %lu}", buffer);
    assert_false(map_bool(map_get(whole, "values"), "read_mostly"));
}

static CUresult graph_ask(int key, Answer *answer) {
    return CU(cuDeviceGetGraphMemAttribute)(gpu, key, answer);
}

TEST(graph_memory_attributes) {
    Raw *raw = both_open(*state);
    raw_ok(raw, "set_attribute", "{object: graph_memory, name: used_mem_high, value: 0}");
    answers_compare(raw_ok(raw, "get_attribute", "{object: graph_memory}"),
                    enumerators_read("CUgraphMem_attribute_enum", "CU_GRAPH_MEM_ATTR_"), graph_ask,
                    "");
}

static CUresult coredump_ask(int key, Answer *answer) {
    size_t size = 0;
    CUresult status = CU(cuCoredumpGetAttribute)(key, NULL, &size);
    size = min_u64(size, sizeof *answer);
    return status == CUDA_SUCCESS ? CU(cuCoredumpGetAttribute)(key, answer, &size) : status;
}

TEST(coredump_attributes) {
    Raw *raw = both_open(*state);
    answers_compare(raw_ok(raw, "get_attribute", "{object: coredump}"),
                    enumerators_read("CUcoredumpSettings_enum", "CU_COREDUMP_"), coredump_ask, "");
    raw_ok(raw, "set_attribute", "{object: coredump, name: generation_flags, value: %d}",
           CU_COREDUMP_SKIP_LOCAL_MEMORY);
    check_int(map_u64(raw_ok(raw, "get_attribute", "{object: coredump, name: generation_flags}"),
                      "value"),
              ==, CU_COREDUMP_SKIP_LOCAL_MEMORY | CU_COREDUMP_SKIP_ABORT);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(device_attributes),   cmocka_unit_test(function_attributes),
        cmocka_unit_test(pointer_attributes),  cmocka_unit_test(pool_attributes),
        cmocka_unit_test(range_attributes),    cmocka_unit_test(graph_memory_attributes),
        cmocka_unit_test(coredump_attributes),
    };
    return test_main(tests, setup, NULL);
}
