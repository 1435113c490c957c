/*
 * Product + cuFFT + reduce, with the product formed in each Way, at several batch sizes. They are
 * given every advantage: sizes are compile-time constants, zeros are written before the clock
 * starts, and the reduction yields only a power and an index, eight bytes a template, in pinned
 * memory. The other baseline is the one kernel of signal_cufftdx.cu, if the build has it.
 */
#include <pthread.h>
#include <stdio.h>

#include "daemon/device/driver.h"
#include "tests/bench/signal.h"
#include "tests/support/system.h"

/* The product as whole rows, as a load callback, or as the band of rows that are otherwise zero. */
typedef enum { WAY_ROWS, WAY_CALLBACK, WAY_BAND, WAY_COUNT } Way;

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
    "extern \"C\" __global__ void band(float2 *z, float2 *h, float2 *s, unsigned bins) {\n"
    "    unsigned first = blockIdx.x * 1024 + threadIdx.x, at[4];\n"
    "    float2 value[4];\n"
    "    for (unsigned i = 0; i < 4; i++) {\n"
    "        unsigned bin = min(first + i * 256, bins - 1);\n"
    "        at[i] = bin / LENGTH * N + bin % LENGTH;\n"
    "        float2 a = __ldg(h + bin), b = __ldg(s + bin % LENGTH);\n"
    "        value[i] = make_float2(a.x * b.x + a.y * b.y, a.x * b.y - a.y * b.x);\n"
    "    }\n"
    "    for (unsigned i = 0; i < 4; i++)\n"
    "        z[at[i]] = value[i];\n"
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
static const uint32_t BATCH_SAMPLES[] = {1 << 27, 1 << 22, 1 << 21};
enum { REPEATS = 3, ROWS_MAX = 1 << 20, SUBJECTS_MAX = 128 };
#define WORK_BYTES (8 * GIB)

typedef struct {
    const Subject *subject;
    Way way;
    uint32_t batch;
    cufftHandle plan;
    bool dense;
} Trial;

struct Subject {
    Problem problem;
    CUfunction product, band, reduce;
    void *fragment;
    size_t fragment_size;
    pthread_t preparer;
    Trial trials[COUNT_OF(BATCH_SAMPLES) * WAY_COUNT];
    size_t trial_count;
    bool measured;
    Baseline baseline;
};

/* A kernel of signal_cufftdx.cu, and how it wants to be launched. */
typedef struct {
    Problem problem;
    CUfunction function;
    uint32_t threads, transforms, shared;
} FusedTrial;

static CUcontext context;
static CUdeviceptr data, dense, work, padded, keys;
static void *segment;
static uint64_t *host_keys;
static CUmodule cufftdx;
static Subject subjects[SUBJECTS_MAX];
static size_t subject_count;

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

void baseline_open(kiln *k, uint64_t seed) {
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
    work = device_alloc(WORK_BYTES);
    padded = device_alloc(BATCH_SAMPLES[0] * 8ULL);
    keys = device_alloc(ROWS_MAX * sizeof *host_keys);
    host_keys = aligned_alloc(4096, ROWS_MAX * sizeof *host_keys);
    REQUIRE(cu.cuMemHostRegister(host_keys, ROWS_MAX * sizeof *host_keys, 0));
    CUfunction fill = NULL;
    uint64_t count = DATA_BYTES / sizeof(float);
    REQUIRE(cu.cuModuleGetFunction(&fill, module_build(k, FILL_SOURCE, NULL), "fill"));
    launch(fill, FILL_BLOCKS, (void *[]){&data, &count, &seed});
    char path[PATH_MAX];
    program_path(path, "bench-cufftdx.cubin");
    CLEANUP(pointer_free) char *cubin = file_slurp(path, NULL);
    if (!cubin || cu.cuModuleLoadData(&cufftdx, cubin))
        fputs("bench-signal: skipped cuFFTDx; build with KILN_MATHDX for this GPU to have it\n",
              stderr);
}

/* False if cuFFT refuses, as it does a callback for a large prime. */
static bool trial_plan(Trial *trial) {
    const Subject *subject = trial->subject;
    long long n = subject->problem.n;
    size_t work_size = 0;
    REQUIRE(cu.cufftCreate(&trial->plan));
    REQUIRE(cu.cufftSetAutoAllocation(trial->plan, 0));
    if (trial->way == WAY_CALLBACK &&
        (!cu.cufftXtSetJITCallback ||
         cu.cufftXtSetJITCallback(trial->plan, "product_at", subject->fragment,
                                  subject->fragment_size, CUFFT_CB_LD_COMPLEX, &segment)))
        return false;
    if (cu.cufftMakePlanMany64(trial->plan, 1, &n, NULL, 1, n, NULL, 1, n, CUFFT_C2C, trial->batch,
                               &work_size))
        return false;
    return work_size <= WORK_BYTES &&
           (!work_size || !cu.cufftSetWorkArea(trial->plan, (void *)work));
}

static void keys_clear(Problem problem) {
    REQUIRE(cu.cuMemsetD32Async(keys, 0, 2 * (size_t)problem.count * problem.segments, NULL));
}

static void keys_fetch(Problem problem) {
    size_t size = (size_t)problem.count * problem.segments * sizeof *host_keys;
    REQUIRE(cu.cuMemcpyAsync((CUdeviceptr)host_keys, keys, size, NULL));
}

static void trial_run(void *argument) {
    const Trial *trial = argument;
    Problem problem = trial->subject->problem;
    uint32_t batch = trial->batch;
    Way way = trial->way;
    uint32_t samples = batch * (way == WAY_BAND ? problem.length : problem.n);
    if (!trial->dense)
        keys_clear(problem);
    for (uint64_t first = 0; first < problem.count; first += batch) {
        CUdeviceptr templates = data + SEGMENT_BYTES + first * problem.length * 8;
        CUdeviceptr z = dense + (trial->dense ? first * problem.n * 8 : 0);
        CUdeviceptr row_keys = keys + first * sizeof *host_keys;
        CUdeviceptr input = way == WAY_CALLBACK ? templates : way == WAY_BAND ? padded : z;
        if (way != WAY_CALLBACK)
            launch(way == WAY_BAND ? trial->subject->band : trial->subject->product,
                   (samples + 1023) / 1024, (void *[]){&input, &templates, &data, &samples});
        REQUIRE(cu.cufftXtExec(trial->plan, (void *)input, (void *)z, CUFFT_INVERSE));
        if (!trial->dense)
            launch(trial->subject->reduce, (batch * ((problem.n + 511) / 512) + 7) / 8,
                   (void *[]){&z, &row_keys, &batch});
    }
    if (!trial->dense)
        keys_fetch(problem);
    REQUIRE(cu.cuStreamSynchronize(NULL));
}

/* A power of two divides the count, so no trial is left with a partial batch. */
static uint32_t batch_within(Problem problem, uint64_t samples) {
    uint32_t batch = 1;
    while (batch < problem.count && 2 * (uint64_t)batch * problem.n <= samples)
        batch *= 2;
    return batch;
}

static void subject_compile(Subject *subject) {
    kiln *k = bench_connect();
    char n[32];
    char length[32];
    char source[sizeof CALLBACK_SOURCE + sizeof KERNEL_SOURCE];
    snprintf(n, sizeof n, "-DN=%uu", subject->problem.n);
    snprintf(length, sizeof length, "-DLENGTH=%uu", subject->problem.length);
    snprintf(source, sizeof source, "%s%s", CALLBACK_SOURCE, KERNEL_SOURCE);
    CUmodule module = module_build(k, source, (const char *[]){n, length, NULL});
    REQUIRE(cu.cuModuleGetFunction(&subject->product, module, "product"));
    REQUIRE(cu.cuModuleGetFunction(&subject->band, module, "band"));
    REQUIRE(cu.cuModuleGetFunction(&subject->reduce, module, "reduce"));
    subject->fragment =
        code_build(k, CALLBACK_SOURCE, (const char *[]){n, length, "-dlto", "-rdc=true", NULL},
                   KILN_LTOIR, &subject->fragment_size);
    kiln_close(k);
}

/* Compiles and plans take most of the benchmark's time, so each subject has a thread for them. */
static void *subject_prepare(void *argument) {
    Subject *subject = argument;
    if (subject->problem.segments > 1)
        return NULL;
    REQUIRE(cu.cuCtxSetCurrent(context));
    subject_compile(subject);
    for (size_t i = 0, previous = 0; i < COUNT_OF(BATCH_SAMPLES); i++) {
        uint32_t batch = batch_within(subject->problem, BATCH_SAMPLES[i]);
        for (Way way = 0; way < WAY_COUNT && batch != previous; way++) {
            Trial *trial = &subject->trials[subject->trial_count];
            *trial = (Trial){subject, way, batch};
            if (trial_plan(trial))
                subject->trial_count++;
            else
                cu.cufftDestroy(trial->plan);
        }
        previous = batch;
    }
    REQUIRE(!subject->trial_count);
    return NULL;
}

Subject *baseline_subject(Problem problem) {
    for (size_t i = 0; i < subject_count; i++)
        if (!memcmp(&subjects[i].problem, &problem, sizeof problem))
            return &subjects[i];
    Subject *subject = &subjects[subject_count++];
    subject->problem = problem;
    REQUIRE(pthread_create(&subject->preparer, NULL, subject_prepare, subject));
    return subject;
}

void baseline_await(void) {
    for (size_t i = 0; i < subject_count; i++)
        pthread_join(subjects[i].preparer, NULL);
}

static void best_keep(double *best, void (*run)(void *), void *trial) {
    double seconds = median_seconds(run, trial, REPEATS);
    if (*best == 0 || seconds < *best)
        *best = seconds;
}

/* Takes the powers that the last trial left. If an earlier one left some too, they must agree. */
static void powers_keep(Subject *subject) {
    size_t pairs = (size_t)subject->problem.count * subject->problem.segments;
    bool known = subject->baseline.powers;
    float *powers = known ? subject->baseline.powers : calloc(pairs, sizeof *powers);
    for (size_t i = 0; i < pairs; i++) {
        uint32_t bits = (uint32_t)(host_keys[i] >> 32);
        float power = 0;
        memcpy(&power, &bits, sizeof bits);
        REQUIRE(known && !(power > 0.9999F * powers[i] && power < 1.0001F * powers[i]));
        powers[i] = power;
    }
    subject->baseline.powers = powers;
}

static void fused_run(void *argument) {
    const FusedTrial *trial = argument;
    Problem problem = trial->problem;
    uint32_t pairs = problem.count * problem.segments;
    CUdeviceptr templates = data + SEGMENT_BYTES;
    keys_clear(problem);
    REQUIRE(cu.cuLaunchKernel(trial->function, (pairs + trial->transforms - 1) / trial->transforms,
                              1, 1, trial->threads, trial->transforms, 1, trial->shared, NULL,
                              (void *[]){&templates, &data, &keys, &problem.segments, &pairs},
                              NULL));
    keys_fetch(problem);
    REQUIRE(cu.cuStreamSynchronize(NULL));
}

static void cufftdx_measure(Subject *subject) {
    Problem problem = subject->problem;
    if (!cufftdx || problem.length != problem.n / 2 + 1 ||
        (uint64_t)problem.count * problem.segments > ROWS_MAX)
        return;
    for (unsigned points = 8; points <= 32; points *= 2) {
        FusedTrial trial = {problem};
        char name[64];
        CUdeviceptr shape = 0;
        snprintf(name, sizeof name, "loudest_%u_%u", problem.n, points);
        if (cu.cuModuleGetFunction(&trial.function, cufftdx, name))
            continue;
        snprintf(name, sizeof name, "shape_%u_%u", problem.n, points);
        REQUIRE(cu.cuModuleGetGlobal(&shape, NULL, cufftdx, name));
        REQUIRE(cu.cuMemcpyAsync((CUdeviceptr)&trial.threads, shape, 3 * sizeof(uint32_t), NULL));
        REQUIRE(cu.cuStreamSynchronize(NULL));
        REQUIRE(cu.cuFuncSetAttribute(
            trial.function, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, (int)trial.shared));
        best_keep(&subject->baseline.cufftdx_max, fused_run, &trial);
        powers_keep(subject);
    }
}

const Baseline *baseline_measure(Subject *subject) {
    Baseline *baseline = &subject->baseline;
    if (subject->measured)
        return baseline;
    subject->measured = true;
    for (size_t i = 0; i < subject->trial_count; i++) {
        Trial *trial = &subject->trials[i];
        if (trial->way == WAY_BAND)
            REQUIRE(cu.cuMemsetD32Async(padded, 0, 2 * (size_t)subject->problem.n * trial->batch,
                                        NULL));
        trial->dense = 8ULL * subject->problem.n * subject->problem.count <= DENSE_BYTES;
        if (trial->dense)
            best_keep(&baseline->cufft_dense, trial_run, trial);
        trial->dense = false;
        best_keep(&baseline->cufft_max, trial_run, trial);
        cu.cufftDestroy(trial->plan);
    }
    if (subject->trial_count)
        powers_keep(subject);
    cufftdx_measure(subject);
    return baseline;
}
