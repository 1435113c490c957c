/* CUDA C++ through the daemon. The same assertions hold on a GPU, which is what makes them true. */
#include <math.h>

#include "tests/support/client.h"

__asm__(".pushsection .rodata\n"
        "language_source: .incbin \"" KILN_TEST_DIR "/language.cu\"\n"
        ".byte 0\n"
        ".popsection");
extern const char language_source[] __attribute__((visibility("hidden")));

enum { WARP = 32, COLUMNS = 16 };

static kiln *k;
static kiln_module module;

static void load(void) {
    kiln_compile_options options = {sizeof options, .names = WORDS("generic<int, 7, Mode::plain>")};
    kiln_ok(k, kiln_compile(k, language_source, &options, &module));
}

static int setup(void **state) {
    *state = test_daemon(.flags = NULL);
    return 0;
}

static void begin(void) {
    k = test_connect(.checked = true);
    load();
}

static void run(const char *name, uint32_t grid, uint32_t block, const kiln_arg *args,
                size_t count) {
    kiln_ok(k, kiln_launch(k, test_kernel(k, module, name), kiln_dim1(grid), kiln_dim1(block), args,
                           count, NULL));
}

/* Runs one thread of a kernel and returns the int that it stores through its first parameter. */
static int run_for_int(const char *name) {
    kiln_buffer out = test_alloc(k, sizeof(int));
    const kiln_arg args[] = {KILN_BUFFER(out), KILN_BUFFER(out)};
    run(name, 1, 1, args, test_kernel(k, module, name)->param_count);
    return *(int *)test_download(k, out, sizeof(int));
}

static int *random_ints(size_t count) {
    int *values = test_memory(count * sizeof *values);
    for (size_t i = 0; i < count; i++)
        values[i] = (int)random_below(2000001) - 1000000;
    return values;
}

TEST(test_grids_and_blocks_have_three_dimensions) {
    enum { THREADS = 5 * 3 * 7, COUNT = THREADS * 2 * 3 * 4 };
    begin();
    kiln_buffer out = test_alloc(k, COUNT * sizeof(unsigned));
    kiln_ok(k, kiln_launch(k, test_kernel(k, module, "indices"), kiln_dim3(2, 3, 4),
                           kiln_dim3(5, 3, 7), ARGS(KILN_BUFFER(out)), NULL));
    const unsigned *got = test_download(k, out, COUNT * sizeof *got);
    for (unsigned i = 0; i < COUNT; i++) {
        unsigned t = i % THREADS;
        unsigned b = i / THREADS;
        check_int(got[i], ==,
                  t % 5 | t / 5 % 3 << 4 | t / 15 << 8 | b % 2 << 12 | b / 2 % 3 << 16 |
                      b / 6 << 20);
    }
}

TEST(test_static_and_dynamic_shared_memory) {
    enum { BLOCKS = 5, THREADS = 256, COUNT = BLOCKS * THREADS, SKIP = 15000 };
    begin();
    const int *in = random_ints(COUNT);
    kiln_buffer out = test_alloc(k, COUNT * sizeof *in);
    kiln_buffer sums = test_alloc(k, BLOCKS * sizeof *in);
    const kiln_kernel *kernel = test_kernel(k, module, "shared");
    check_int(kernel->shared, ==, THREADS * sizeof(int));
    check_int(kernel->max_threads, ==, THREADS);
    kiln_launch_options options = {sizeof options, .shared = (SKIP + THREADS) * sizeof(int)};
    kiln_ok(k, kiln_launch(k, kernel, kiln_dim1(BLOCKS), kiln_dim1(THREADS),
                           ARGS(KILN_BUFFER(test_upload(k, in, COUNT * sizeof *in)),
                                KILN_BUFFER(out), KILN_BUFFER(sums), KILN_I32(SKIP)),
                           &options));
    const int *reversed = test_download(k, out, COUNT * sizeof *in);
    int expected[BLOCKS] = {0};
    for (int i = 0; i < COUNT; i++) {
        check_int(reversed[i], ==, in[i ^ (THREADS - 1)]);
        expected[i / THREADS] += in[i];
    }
    check_bytes(test_download(k, sums, sizeof expected), expected, sizeof expected);
}

static void warp_expect(const int *in, int threads, int t, int row[COLUMNS]) {
    const int *warp = in + (t - t % WARP);
    int lane = t % WARP;
    unsigned odd = 0;
    unsigned alike = 0;
    int odd_lanes_least = warp[1];
    row[8] = warp[0];
    for (int i = 0; i < WARP; i++) {
        odd |= (warp[i] & 1U) << i;
        alike |= (unsigned)((warp[i] & 3) == (in[t] & 3)) << i;
        row[7] += warp[i];
        row[8] = warp[i] > row[8] ? warp[i] : row[8];
        odd_lanes_least = i % 2 && warp[i] < odd_lanes_least ? warp[i] : odd_lanes_least;
    }
    row[0] = warp[5];
    row[1] = warp[lane % 8 >= 3 ? lane - 3 : lane];
    row[2] = warp[lane % 16 < 13 ? lane + 3 : lane];
    row[3] = warp[lane ^ 9];
    row[4] = (int)odd;
    row[5] = t / WARP == 1 ? 1 : 2;
    row[6] = (int)alike;
    row[9] = lane % 2 ? odd_lanes_least : warp[2];
    for (int i = 0; i < threads; i++)
        row[10] += in[i] & 1;
    row[11] = 1 + 4;
}

TEST(test_shuffles_votes_and_reductions) {
    enum { THREADS = 96 };
    begin();
    const int *in = random_ints(THREADS);
    kiln_buffer out = test_alloc(k, sizeof(int[THREADS][COLUMNS]));
    run("warps", 1, THREADS,
        ARGS(KILN_BUFFER(test_upload(k, in, THREADS * sizeof *in)), KILN_BUFFER(out)));
    int(*got)[COLUMNS] = test_download(k, out, sizeof(int[THREADS][COLUMNS]));
    for (int t = 0; t < THREADS; t++) {
        int row[COLUMNS] = {0};
        warp_expect(in, THREADS, t, row);
        for (int i = 0; i < COLUMNS; i++)
            check(got[t][i] == row[i], "thread %d, column %d: %d, not %d", t, i, got[t][i], row[i]);
    }
}

TEST(test_atomics_and_locks) {
    enum { BLOCKS = 3, THREADS = 70, COUNT = BLOCKS * THREADS };
    struct {
        uint64_t wide;
        double real;
        float single;
        int low, high;
        unsigned bits, ring, lock, guarded, padding;
    } expected = {.ring = COUNT % 100, .guarded = COUNT};
    begin();
    const int *in = random_ints(COUNT);
    for (int i = 0; i < COUNT; i++) {
        expected.wide += (uint64_t)in[i] << 24;
        expected.real += in[i] / 4.0;
        expected.single += (float)(in[i] & 7);
        expected.low = in[i] < expected.low ? in[i] : expected.low;
        expected.high = in[i] > expected.high ? in[i] : expected.high;
        expected.bits ^= (unsigned)in[i];
    }
    kiln_buffer totals = test_alloc(k, sizeof expected);
    run("atomics", BLOCKS, THREADS,
        ARGS(KILN_BUFFER(test_upload(k, in, COUNT * sizeof *in)), KILN_BUFFER(totals)));
    check_bytes(test_download(k, totals, sizeof expected), &expected, sizeof expected);
}

TEST(test_a_block_can_wait_for_an_earlier_one) {
    begin();
    kiln_buffer turn = test_alloc(k, sizeof(int));
    run("chain", 40, 1, ARGS(KILN_BUFFER(turn)));
    check_int(*(int *)test_download(k, turn, sizeof(int)), ==, 40);
}

TEST(test_math_half_and_complex) {
    enum { THREADS = 200, FIRST_HALF = 13 };
    begin();
    float in[THREADS];
    for (int t = 0; t < THREADS; t++)
        in[t] = (float)(6 * random_uniform() - 3);
    kiln_buffer out = test_alloc(k, sizeof(float[THREADS][COLUMNS]));
    run("math", 1, THREADS, ARGS(KILN_BUFFER(test_upload(k, in, sizeof in)), KILN_BUFFER(out)));
    float(*got)[COLUMNS] = test_download(k, out, sizeof(float[THREADS][COLUMNS]));
    for (int t = 0; t < THREADS; t++) {
        double x = in[t];
        // clang-format off
        const double row[COLUMNS] = {
            sin(M_PI * x), cos(M_PI * x), sin(x), exp(x), log(fabs(x) + 1), 1 / hypot(x, 1),
            atan2(x, 2), exp2(x), erf(x), exp(x), x * x + 1, fmax(x, 0.5), 2 * x, x, 2 * x};
        // clang-format on
        for (int i = 0; i < COLUMNS; i++)
            check(fabs(got[t][i] - row[i]) <= (i < FIRST_HALF ? 2e-6 : 5e-4) * fabs(row[i]) + 2e-7,
                  "column %d of %.9g: %.9g, not %.9g", i, x, got[t][i], row[i]);
    }
}

TEST(test_intrinsics) {
    enum { SLOTS = 64 };
    begin();
    kiln_buffer out = test_alloc(k, sizeof(int[SLOTS]));
    run("facts", 1, 1, ARGS(KILN_BUFFER(out), KILN_I32(1)));
    const int *lines = test_download(k, out, sizeof(int[SLOTS]));
    for (int i = 1; i <= lines[0]; i++)
        print_error("language.cu:%d does not hold\n", lines[i]);
    check_int(lines[0], ==, 0);
    check_int(lines[SLOTS - 1], ==, 1);
}

static int run_globals(void) {
    kiln_buffer out = test_alloc(k, sizeof(int));
    run("globals", 1, 1, ARGS(KILN_BUFFER(out), KILN_I32(2)));
    return *(int *)test_download(k, out, sizeof(int));
}

TEST(test_each_module_has_fresh_globals) {
    enum { FRESH = 5 + 3 + 100 + 1000 };
    begin();
    check_int(run_globals(), ==, FRESH);
    kiln_ok(k, kiln_write_global(k, module, "weights", 8, &(float){53}, sizeof(float)));
    check_int(run_globals(), ==, FRESH + 50 + 3);
    int hidden;
    kiln_ok(k, kiln_read_global(k, module, "space::hidden", 0, &hidden, sizeof hidden));
    check_int(hidden, ==, 102);
    float idle;
    short pair[2];
    kiln_ok(k, kiln_read_global(k, module, "idle", 0, &idle, sizeof idle));
    kiln_ok(k, kiln_read_global(k, module, "idle_pair", 0, pair, sizeof pair));
    check(idle == -1.5F && pair[0] == -2 && pair[1] == 300, "%f, %d, %d", idle, pair[0], pair[1]);
    kiln_module first = module;
    load();
    check_int(run_globals(), ==, FRESH);
    /* The next is a used instance, reset. */
    kiln_ok(k, kiln_free(k, first));
    kiln_ok(k, kiln_free(k, module));
    load();
    check_int(run_globals(), ==, FRESH);
}

TEST(test_parameters_of_every_shape) {
    const struct {
        char tag;
        double scale;
        short offsets[3];
    } mixed = {3, 0.5, {0, 0, -20}};
    const float vector[4] = {0, 0, 0, 0.25F};
    const uint16_t half = 0x4000;
    begin();
    kiln_buffer out = test_alloc(k, sizeof(double));
    run("parameters", 1, 1,
        ARGS(KILN_BUFFER(out), KILN_BOOL(true), KILN_BYTES(&mixed, sizeof mixed), KILN_I8(-100),
             KILN_BYTES(vector, sizeof vector), KILN_BYTES(&half, sizeof half),
             KILN_I64(1LL << 40)));
    double got = *(double *)test_download(k, out, sizeof got);
    check(got == 1 + 1.5 - 20 - 100 + 0.25 + 2 + 0x1p40, "the sum is %f", got);
}

TEST(test_kernels_of_every_linkage) {
    begin();
    check_int(run_for_int("generic<int, 7, Mode::plain>"), ==, 7);
    check_int(run_for_int("_Z7genericIiLin3EL4Mode1EEvPT_"), ==, -6);
    check_int(run_for_int("_Z10overloadedPi"), ==, 1);
    check_int(run_for_int("_Z10overloadedPiP5Mixed"), ==, 2);
    check_int(run_for_int("space::inner"), ==, 3);
    check_int(run_for_int("space::unnamed"), ==, 4);
    check_int(run_for_int("internal"), ==, 5);
    check_int(run_for_int("write"), ==, 6);
}

TEST(test_headers_and_options) {
    const kiln_header headers[] = {
        {"lib/outer.h",
         "#pragma once\n#include \"lib/inner.h\"\nconstexpr VALUE outer = 2 * inner;"},
        {"lib/inner.h", "constexpr int inner = 20;"},
        {"first.h", "typedef unsigned long long uint64_t; constexpr uint64_t index = 300;"},
        {0}};
    kiln_compile_options options = {
        sizeof options, WORDS("-DVALUE=int", "-DON", "-DF(x)=(x+1)", "--pre-include=first.h"),
        headers};
    k = test_connect(.checked = true);
    kiln_ok(k, kiln_compile(k,
                            "#include \"lib/outer.h\"\n"
                            " #  include <lib/outer.h> // again\n"
                            "#if defined(__CUDACC__) && __CUDACC_RTC__\n"
                            "__device__ void unused() { asm(\"trap;\"); }\n"
                            "__global__ void sum(VALUE *out) { *out = F(outer) + ON + index; }\n"
                            "#endif",
                            &options, &module));
    check_int(run_for_int("sum"), ==, 342);
}

TEST(test_standard_headers) {
    k = test_connect(.checked = true);
    module = test_compile(k, "#include <stdint.h>\n#include <stdio.h>\n#include <cmath>\n"
                             "#include <math.h>\n#include <cufftXt.h>\n#include <type_traits>\n"
                             "__global__ void area(int32_t *out, uintptr_t *) {\n"
                             "    static_assert(std::is_same<cufftComplex, float2>::value);\n"
                             "    static_assert(std::is_same<int64_t, long long>::value);\n"
                             "    *out = M_PI * pow(10.0f, 2) + sqrt(4.0f) + std::abs(*out);\n"
                             "}");
    check_int(run_for_int("area"), ==, 316);
}

TEST(test_printf) {
    begin();
    run("greet", 1, 2, ARGS(KILN_F32(1.5)));
    kiln_ok(k, kiln_sync(k));
    check_text(kiln_output(k), "thread 0 has 1.50 and text\n", "thread 1 has 1.50 and text\n");
}

/* A fault may be known by the time the launch is answered. */
static kiln_code run_to_end(const char *name, uint32_t timeout_ms, const kiln_arg *args,
                            size_t count) {
    kiln_launch_options options = {sizeof options, .timeout_ms = timeout_ms};
    kiln_code code = kiln_launch(k, test_kernel(k, module, name), kiln_dim1(1), kiln_dim1(4), args,
                                 count, &options);
    return code ? code : kiln_sync(k);
}

TEST(test_faults_end_the_context) {
    begin();
    kiln_ok(k, run_to_end("insist", 0, ARGS(KILN_I32(4))));
    kiln_fails(k, run_to_end("insist", 0, ARGS(KILN_I32(3))), KILN_DEVICE_FAULT, "assert");
    check_text(kiln_output(k), "thread: [3,0,0] Assertion `threadIdx.x < limit` failed.");
    kiln_fails(k, run_to_end("store", 0, ARGS(KILN_U64(8))), KILN_DEVICE_FAULT, "illegal");
    check_int(run_to_end("give_up", 0, NULL, 0), ==, KILN_DEVICE_FAULT);
    check_int(run_to_end("endless", 200, NULL, 0), ==, KILN_TIMEOUT);
    check_int(run_for_int("internal"), ==, 5);
}

static void need_cpu_device(void) {
    if (test_on_gpu())
        test_skip("only the CPU device refuses this");
    k = test_connect(.checked = true);
}

TEST(test_what_the_host_cannot_compile_is_unsupported) {
    static const struct {
        const char *source, *reason;
    } cases[] = {
        {"__global__ void f(int *p) { asm(\"mov.u32 %0, %%laneid;\" : \"=r\"(*p)); }",
         "inline assembly"},
        {"__global__ void f(float *p) { asm(\"neg.f32 %0, %0;\" : \"+f\"(*p)); }",
         "inline assembly"},
        {"\n__global__ void f() { asm volatile(\"ret;\"); }", "inline assembly (line 2)"},
        {"__global__ void f(int *p) { *p = __isShared(p); }", "__isShared"},
        {"struct S { int a;\n#ifdef __CUDA_ARCH__\nint b;\n#endif\n}; __global__ void f(S) {}",
         "another size"},
        {"#ifdef __CUDA_ARCH__\n__global__ void only_there() {}\n#endif", "only_there"},
    };
    need_cpu_device();
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        kiln_fails(k, kiln_compile(k, cases[i].source, NULL, &module), KILN_UNSUPPORTED,
                   "CPU device", cases[i].reason);
}

TEST(test_ptx_and_cubins_are_unsupported) {
    need_cpu_device();
    kiln_compile_options options = {sizeof options, .no_load = true};
    kiln_ok(k, kiln_compile(k, "__global__ void f() { asm(\"ret;\"); }", &options, &module));
    for (kiln_format format = KILN_PTX; format <= KILN_CUBIN; format++) {
        void *data;
        size_t size;
        kiln_ok(k, kiln_fetch(k, module, format, &data, &size));
        test_defer(free, data);
        kiln_fails(k, kiln_load(k, data, size, NULL, &(kiln_module){0}), KILN_UNSUPPORTED,
                   "CPU device");
    }
}

TEST(test_the_host_compiler_reads_no_private_file) {
    need_cpu_device();
    if (!value_at(daemon_stats(*state), "landlock")->via.boolean)
        test_skip("this kernel has no Landlock");
    char path[PATH_MAX];
    char source[2 * PATH_MAX];
    scratch_path(path, "private.h");
    check(file_put(path, str_from("#error confidential\n")), "cannot write %s", path);
    snprintf(source, sizeof source, "#ifndef __CUDA_ARCH__\n#include \"%s\"\n#endif", path);
    kiln_fails(k, kiln_compile(k, source, NULL, &module), KILN_UNSUPPORTED, "fatal error");
    check(!strstr(kiln_log(k), "confidential"), "the log quotes the file: %s", kiln_log(k));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_grids_and_blocks_have_three_dimensions),
        cmocka_unit_test(test_static_and_dynamic_shared_memory),
        cmocka_unit_test(test_shuffles_votes_and_reductions),
        cmocka_unit_test(test_atomics_and_locks),
        cmocka_unit_test(test_a_block_can_wait_for_an_earlier_one),
        cmocka_unit_test(test_math_half_and_complex),
        cmocka_unit_test(test_intrinsics),
        cmocka_unit_test(test_each_module_has_fresh_globals),
        cmocka_unit_test(test_parameters_of_every_shape),
        cmocka_unit_test(test_kernels_of_every_linkage),
        cmocka_unit_test(test_headers_and_options),
        cmocka_unit_test(test_standard_headers),
        cmocka_unit_test(test_printf),
        cmocka_unit_test(test_faults_end_the_context),
        cmocka_unit_test(test_what_the_host_cannot_compile_is_unsupported),
        cmocka_unit_test(test_ptx_and_cubins_are_unsupported),
        cmocka_unit_test(test_the_host_compiler_reads_no_private_file),
    };
    return test_main(tests, setup, NULL);
}
