/* Built programs, run through kiln. The CPU device cannot run PTX. */
#include <math.h>

#include "tests/ptx/programs.h"
#include "tests/support/client.h"

static kiln *k;
static kiln_module kernels;

static int setup(void **state) {
    if (!test_on_gpu())
        return 0;
    *state = test_daemon();
    k = test_connect();
    kiln_ptx *p = builder_new();
    build_kernels(p);
    kiln_ok(k, kiln_load(k, builder_render(p, kiln_device_info(k)->target), 0, NULL, &kernels));
    return 0;
}

static void launch(kiln_module module, const char *name, uint32_t grid, uint32_t block,
                   const kiln_arg *args, size_t count) {
    const kiln_kernel *kernel = test_kernel(k, module, name);
    kiln_ok(k, kiln_launch(k, kernel, kiln_dim1(grid), kiln_dim1(block), args, count, NULL));
}

static void check_float(kiln_buffer buffer, float expected) {
    const float *got = test_download(k, buffer, sizeof *got);
    check(*got == expected, "the kernel stored %g, not %g", *got, expected);
}

TEST(test_add_one) {
    skip_without_gpu();
    kiln_buffer out = test_alloc(k, sizeof(float));
    launch(kernels, "add_one", 1, 1, ARGS(KILN_F32(1), KILN_F32(2), KILN_BUFFER(out)));
    check_float(out, 4);
}

TEST(test_loops_count) {
    skip_without_gpu();
    kiln_buffer out = test_alloc(k, 4 * counter_count);
    for (size_t i = 0; i < counter_count; i++)
        launch(kernels, counters[i].name, 1, 1, ARGS(KILN_BUFFER_AT(out, 4 * i)));
    const uint32_t *got = test_download(k, out, 4 * counter_count);
    unsigned wrong = 0;
    for (size_t i = 0; i < counter_count; i++)
        if (got[i] != counters[i].expected) {
            print_message("%s stored %u, not %u\n", counters[i].name, got[i], counters[i].expected);
            wrong++;
        }
    check_int(wrong, ==, 0);
}

static float *random_floats(size_t count) {
    float *values = test_memory(count * sizeof *values);
    for (size_t i = 0; i < count; i++)
        values[i] = (float)random_normal();
    return values;
}

TEST(test_saxpy_matches_the_host) {
    skip_without_gpu();
    enum { N = 1000000, BLOCK = 256, SIZE = (N + 1) * sizeof(float) };
    const float a = (float)random_normal(), *x = random_floats(N + 1), *y = random_floats(N + 1);
    kiln_buffer xs = test_upload(k, x, SIZE), ys = test_upload(k, y, SIZE);
    launch(kernels, "saxpy", N / BLOCK + 1, BLOCK,
           ARGS(KILN_U32(N), KILN_F32(a), KILN_BUFFER(xs), KILN_BUFFER(ys)));
    const float *got = test_download(k, ys, SIZE);
    for (size_t i = 0; i <= N; i++) {
        float expected = i < N ? fmaf(a, x[i], y[i]) : y[i];
        check(got[i] == expected, "y[%zu] is %g, not %g", i, got[i], expected);
    }
}

TEST(test_vectors_shared_memory_and_a_struct) {
    skip_without_gpu();
    enum { COUNT = 32 * 4 };
    const float *data = random_floats(COUNT), pair[] = {0, 2.5F};
    kiln_buffer buffer = test_upload(k, data, COUNT * sizeof *data);
    launch(kernels, "reverse", 1, 32,
           ARGS(KILN_BUFFER(buffer), KILN_I8(-3), KILN_BYTES(pair, sizeof pair)));
    const float *got = test_download(k, buffer, COUNT * sizeof *got);
    for (size_t i = 0; i < COUNT; i++) {
        float source = data[(31 - i / 4) * 4 + i % 4];
        float expected = i % 4 ? source : fmaf(source, 2.5F, -3);
        check(got[i] == expected, "element %zu is %g, not %g", i, got[i], expected);
    }
}

static kiln_module link_with(void (*build)(kiln_ptx *), const char *source) {
    kiln_ptx *p = builder_new();
    build(p);
    const kiln_input inputs[] = {{KILN_SOURCE, source}, {KILN_PTX, builder_render(p, NULL)}};
    kiln_module module;
    kiln_code code = kiln_link(k, inputs, COUNT_OF(inputs), NULL, &module);
    check(code == KILN_OK, "%s\n%s", kiln_error(k), kiln_log(k));
    return module;
}

TEST(test_cuda_calls_a_built_function) {
    skip_without_gpu();
    kiln_module module =
        link_with(build_blend, "extern \"C\" __device__ float blend(float, double, int);\n"
                               "__global__ void use(float *x) { *x = blend(*x, 0.25, -3); }\n");
    kiln_buffer x = test_upload(k, &(float){1.5F}, sizeof(float));
    launch(module, "use", 1, 1, ARGS(KILN_BUFFER(x)));
    check_float(x, -4.25F);
}

TEST(test_a_built_kernel_calls_cuda) {
    skip_without_gpu();
    kiln_module module = link_with(
        build_use_twice, "extern \"C\" __device__ float twice(float x) { return 2 * x; }");
    kiln_buffer x = test_upload(k, &(float){21}, sizeof(float));
    launch(module, "use_twice", 1, 1, ARGS(KILN_BUFFER(x)));
    check_float(x, 42);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_add_one),
        cmocka_unit_test(test_loops_count),
        cmocka_unit_test(test_saxpy_matches_the_host),
        cmocka_unit_test(test_vectors_shared_memory_and_a_struct),
        cmocka_unit_test(test_cuda_calls_a_built_function),
        cmocka_unit_test(test_a_built_kernel_calls_cuda),
    };
    return test_main(tests, setup, NULL);
}
