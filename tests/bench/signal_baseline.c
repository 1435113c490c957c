/*
 * Two compositions, each at several batch sizes: product + cuFFT + reduce, and cuFFT with a load
 * callback + reduce. They are given every advantage: sizes are compile-time constants, and the
 * reduction yields only a power and an index, eight bytes a template, in pinned memory.
 */
#include <pthread.h>
#include <stdio.h>

#include "daemon/device/driver.h"
#include "tests/bench/signal.h"

static const char CALLBACK_SOURCE[] =
    "__device__ float2 product_at(void *templates, unsigned long long offset, void *segment,\n"
    "                             void *) {\n"
    "    unsigned row = (unsigned)offset / N, k = (unsigned)offset % N;\n"
    "    if (k >= LENGTH)\n"
    "        return make_float2(0, 0);\n"
    "    float2 h = __ldg((float2 *)templates + row * LENGTH + k), s = __ldg((float2 *)segment + "
    "k);\n"
    "    return make_float2(h.x * s.x + h.y * s.y, h.x * s.y - h.y * s.x);\n"
    "}\n";

static const char KERNEL_SOURCE[] =
    "extern \"C\" __global__ void product(float2 *z, float2 *h, float2 *s, unsigned samples) {\n"
    "    unsigned first = blockIdx.x * 1024 + threadIdx.x;\n"
    "    float2 value[4];\n"
    "    for (unsigned i = 0; i < 4; i++)\n"
    "        value[i] = product_at(h, min(first + i * 256, samples - 1), s, 0);\n"
    "    for (unsigned i = 0; i < 4; i++)\n"
    "        if (first + i * 256 < samples)\n"
    "            z[first + i * 256] = value[i];\n"
    "}\n"
    "constexpr unsigned PIECES = (N + 511) / 512;\n"
    "extern \"C\" __global__ void reduce(const float2 *z, unsigned long long *keys, unsigned rows) "
    "{\n"
    "    unsigned warp = blockIdx.x * 8 + threadIdx.x / 32, row = warp / PIECES;\n"
    "    unsigned long long best = 0;\n"
    "    __shared__ unsigned long long bests[8];\n"
    "    for (unsigned i = 0; i < 16; i++) {\n"
    "        unsigned j = warp % PIECES * 512 + i * 32 + threadIdx.x % 32;\n"
    "        float2 v = j < N && row < rows ? __ldg(z + row * N + j) : make_float2(0, 0);\n"
    "        best = max(best, (unsigned long long)__float_as_uint(v.x * v.x + v.y * v.y) << 32 | "
    "~j);\n"
    "    }\n"
    "    for (unsigned distance = 16; distance; distance /= 2)\n"
    "        best = max(best, __shfl_xor_sync(~0u, best, distance));\n"
    "    if (PIECES % 8 == 0) {\n"
    "        bests[threadIdx.x / 32] = best;\n"
    "        __syncthreads();\n"
    "        for (unsigned i = 0; i < 8; i++)\n"
    "            best = max(best, bests[i]);\n"
    "    }\n"
    "    if (threadIdx.x % (PIECES % 8 ? 32 : 256) == 0 && row < rows)\n"
    "        atomicMax(keys + row, best);\n"
    "}\n";

/* Samples in a batch: from well inside the L2 cache to far beyond it. */
static const uint32_t BATCH_SAMPLES[] = {1 << 27, 1 << 21, 1 << 22, 1 << 20, 1 << 24};
enum { QUICK_BATCHES = 2, TRIALS = 2 * COUNT_OF(BATCH_SAMPLES), REPEATS = 3, ROWS_MAX = 1 << 22 };

typedef struct Subject Subject;

typedef struct {
    const Subject *subject;
    Timing timing;
    cufftHandle plan;
    size_t work_size;
    bool planned, dense;
} Trial;

struct Subject {
    Problem problem;
    CUfunction product, reduce;
    void *fragment;
    size_t fragment_size;
    Trial trials[TRIALS];
    unsigned trial_count;
    pthread_t planner;
};

static CUcontext context;
static CUdeviceptr data, dense, work, keys;
static void *segment;
static uint64_t *host_keys;
static Subject *subjects;

#define REQUIRE(call) require_zero((int)(call), #call)

static void require_zero(int result, const char *call) {
    if (!result)
        return;
    fprintf(stderr, "bench-signal: %s gave %d\n", call, result);
    exit(1);
}

static CUdeviceptr device_alloc(size_t size) {
    CUmemAllocationProp properties = {.type = CU_MEM_ALLOCATION_TYPE_PINNED,
                                      .location.type = CU_MEM_LOCATION_TYPE_DEVICE};
    CUmemAccessDesc access = {properties.location, CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
    CUmemGenericAllocationHandle handle = 0;
    CUdeviceptr address = 0;
    REQUIRE(cu.cuMemCreate(&handle, size, &properties, 0));
    REQUIRE(cu.cuMemAddressReserve(&address, size, 0, 0, 0));
    REQUIRE(cu.cuMemMap(address, size, 0, handle, 0));
    REQUIRE(cu.cuMemSetAccess(address, size, &access, 1));
    return address;
}

static void *code_build(kiln *k, const char *source, const char *const *options, kiln_format format,
                        size_t *size) {
    kiln_compile_options compile = {sizeof compile, .options = options, .no_load = true};
    kiln_module module = 0;
    void *code = NULL;
    require_kiln(k, kiln_compile(k, source, &compile, &module));
    require_kiln(k, kiln_fetch(k, module, format, &code, size));
    return code;
}

static CUmodule module_build(kiln *k, const char *source, const char *const *options) {
    size_t size = 0;
    CLEANUP(pointer_free) void *cubin = code_build(k, source, options, KILN_CUBIN, &size);
    CUmodule module = NULL;
    REQUIRE(cu.cuModuleLoadData(&module, cubin));
    return module;
}

static void launch(CUfunction function, uint64_t blocks, void **parameters) {
    REQUIRE(
        cu.cuLaunchKernel(function, (unsigned)blocks, 1, 1, 256, 1, 1, 0, NULL, parameters, NULL));
}

static void copy_run(void *unused) {
    (void)unused;
    REQUIRE(cu.cuMemcpyAsync(dense, data, 2 * GIB, NULL));
    REQUIRE(cu.cuStreamSynchronize(NULL));
}

double baseline_open(kiln *k, uint64_t seed) {
    Error error = {0};
    if (!driver_load(false, &error)) {
        fprintf(stderr, "bench-signal: %s\n", error.message);
        exit(1);
    }
    REQUIRE(cu.cuInit(0));
    REQUIRE(cu.cuDevicePrimaryCtxRetain(&context, 0));
    REQUIRE(cu.cuCtxSetCurrent(context));
    data = device_alloc(DATA_BYTES);
    segment = (void *)data;
    dense = device_alloc(DENSE_BYTES);
    work = device_alloc(DENSE_BYTES * 2);
    keys = device_alloc(ROWS_MAX * sizeof *host_keys);
    host_keys = aligned_alloc(4096, ROWS_MAX * sizeof *host_keys);
    REQUIRE(cu.cuMemHostRegister(host_keys, ROWS_MAX * sizeof *host_keys, 0));
    CUfunction fill = NULL;
    uint64_t count = DATA_BYTES / sizeof(float);
    REQUIRE(cu.cuModuleGetFunction(&fill, module_build(k, FILL_SOURCE, NULL), "fill"));
    launch(fill, FILL_BLOCKS, (void *[]){&data, &count, &seed});
    return 4.0 * GIB / median_seconds(copy_run, NULL, REPEATS);
}

static void subject_compile(Subject *subject) {
    kiln *k = NULL;
    kiln_code code = kiln_connect(&k, NULL);
    require_kiln(k, code);
    char n[32];
    char length[32];
    char source[sizeof CALLBACK_SOURCE + sizeof KERNEL_SOURCE];
    snprintf(n, sizeof n, "-DN=%uu", subject->problem.n);
    snprintf(length, sizeof length, "-DLENGTH=%uu", subject->problem.length);
    snprintf(source, sizeof source, "%s%s", CALLBACK_SOURCE, KERNEL_SOURCE);
    CUmodule module = module_build(k, source, (const char *[]){n, length, NULL});
    REQUIRE(cu.cuModuleGetFunction(&subject->product, module, "product"));
    REQUIRE(cu.cuModuleGetFunction(&subject->reduce, module, "reduce"));
    subject->fragment =
        code_build(k, CALLBACK_SOURCE, (const char *[]){n, length, "-dlto", "-rdc=true", NULL},
                   KILN_LTOIR, &subject->fragment_size);
    problem_warm(k, subject->problem);
    kiln_close(k);
}

/* A plan that cuFFT refuses, such as a callback for a large prime, drops out. */
static void *subject_plan(void *argument) {
    Subject *subject = argument;
    REQUIRE(cu.cuCtxSetCurrent(context));
    subject_compile(subject);
    for (Trial *trial = subject->trials; trial < subject->trials + subject->trial_count; trial++) {
        long long n = subject->problem.n;
        REQUIRE(cu.cufftCreate(&trial->plan));
        REQUIRE(cu.cufftSetAutoAllocation(trial->plan, 0));
        if (trial->timing.callback)
            REQUIRE(cu.cufftXtSetJITCallback(trial->plan, "product_at", subject->fragment,
                                             subject->fragment_size, CUFFT_CB_LD_COMPLEX,
                                             &segment));
        cufftResult result =
            cu.cufftMakePlanMany64(trial->plan, 1, &n, NULL, 1, n, NULL, 1, n, CUFFT_C2C,
                                   trial->timing.batch, &trial->work_size);
        trial->planned = !result && trial->work_size <= DENSE_BYTES * 2;
        if (result)
            fprintf(stderr, "bench-signal: cuFFT has no %s plan for n = %lld (error %d)\n",
                    trial->timing.callback ? "callback" : "plain", n, result);
    }
    return NULL;
}

void baseline_prepare(const Problem *problems, size_t count, bool quick) {
    subjects = calloc(count, sizeof *subjects);
    for (Subject *subject = subjects; subject < subjects + count; subject++) {
        subject->problem = *problems++;
        for (size_t i = 0; i < (quick ? QUICK_BATCHES : COUNT_OF(BATCH_SAMPLES)); i++) {
            /* Powers of two divide the count, so no trial is left with a partial batch. */
            uint32_t batch = 1;
            while (2 * (uint64_t)batch * subject->problem.n <= BATCH_SAMPLES[i])
                batch *= 2;
            batch = (uint32_t)min_u64(batch, subject->problem.count);
            subject->trials[subject->trial_count++] = (Trial){subject, {0, false, batch}};
            if (cu.cufftXtSetJITCallback)
                subject->trials[subject->trial_count++] = (Trial){subject, {0, true, batch}};
        }
        REQUIRE(pthread_create(&subject->planner, NULL, subject_plan, subject));
    }
    for (size_t i = 0; i < count; i++)
        pthread_join(subjects[i].planner, NULL);
}

static void trial_run(void *argument) {
    const Trial *trial = argument;
    Problem problem = trial->subject->problem;
    uint32_t batch = trial->timing.batch;
    uint32_t samples = batch * problem.n;
    if (!trial->dense)
        REQUIRE(cu.cuMemsetD32Async(keys, 0, 2 * (size_t)problem.count, NULL));
    for (uint64_t first = 0; first < problem.count; first += batch) {
        CUdeviceptr templates = data + SEGMENT_BYTES + first * problem.length * 8;
        CUdeviceptr z = dense + (trial->dense ? first * problem.n * 8 : 0);
        CUdeviceptr row_keys = keys + first * sizeof *host_keys;
        if (!trial->timing.callback)
            launch(trial->subject->product, (samples + 1023) / 1024,
                   (void *[]){&z, &templates, &data, &samples});
        REQUIRE(cu.cufftXtExec(trial->plan, (void *)(trial->timing.callback ? templates : z),
                               (void *)z, CUFFT_INVERSE));
        if (!trial->dense)
            launch(trial->subject->reduce, (batch * ((problem.n + 511) / 512) + 7) / 8,
                   (void *[]){&z, &row_keys, &batch});
    }
    if (!trial->dense)
        REQUIRE(cu.cuMemcpyAsync((CUdeviceptr)host_keys, keys, problem.count * sizeof *host_keys,
                                 NULL));
    REQUIRE(cu.cuStreamSynchronize(NULL));
}

static Timing subject_best(Subject *subject, bool is_dense) {
    Trial *best = NULL;
    for (Trial *trial = subject->trials; trial < subject->trials + subject->trial_count; trial++) {
        if (!trial->planned)
            continue;
        if (trial->work_size)
            REQUIRE(cu.cufftSetWorkArea(trial->plan, (void *)work));
        trial->dense = is_dense;
        trial->timing.seconds = median_seconds(trial_run, trial, REPEATS);
        if (getenv("KILN_BENCH_VERBOSE"))
            fprintf(stderr, "n %u %s %s x%u: %.2f ps a sample\n", subject->problem.n,
                    is_dense ? "complex" : "max", trial->timing.callback ? "callback" : "kernels",
                    trial->timing.batch,
                    trial->timing.seconds * 1e12 / subject->problem.n / subject->problem.count);
        if (!best || trial->timing.seconds < best->timing.seconds)
            best = trial;
    }
    REQUIRE(!best);
    trial_run(best);
    return best->timing;
}

Baseline baseline_measure(size_t problem) {
    Subject *subject = &subjects[problem];
    Baseline baseline = {.powers = calloc(subject->problem.count, sizeof(float))};
    baseline.dense = subject_best(subject, true);
    baseline.max = subject_best(subject, false);
    for (uint32_t i = 0; i < subject->problem.count; i++) {
        uint32_t bits = (uint32_t)(host_keys[i] >> 32);
        memcpy(&baseline.powers[i], &bits, sizeof bits);
    }
    return baseline;
}
