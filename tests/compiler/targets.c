/* Every architecture that CUDA 13 serves. Each release lays out their cubins in its own way. */
#include "tests/compiler/harness.h"

static const char *const targets[] = {"sm_75",  "sm_80",  "sm_86",  "sm_89", "sm_90",
                                      "sm_100", "sm_103", "sm_110", "sm_120"};

static const char source[] =
    "__device__ int calls = 3;\n"
    "__constant__ float gain;\n"
    "constexpr int folded = 4;\n"
    "extern \"C\" __global__ void axpy(float a, const float *x, float *y) {\n"
    "  __shared__ float part[32];\n"
    "  part[threadIdx.x] = a * x[threadIdx.x] * gain;\n"
    "  __syncthreads();\n"
    "  y[threadIdx.x] += part[31 - threadIdx.x] * folded;\n"
    "  printf(\"%d\", ++calls);\n"
    "}\n";

static Value module_check(const char *target, const Outcome *outcome) {
    check(outcome->ok, "%s: %s", target, outcome->error.message);
    artifact_symbol(outcome->artifact, "kernels", "axpy");
    artifact_symbol(outcome->artifact, "globals", "calls");
    artifact_symbol(outcome->artifact, "globals", "gain");
    assert_true(map_bool(outcome->artifact, "prints"));
    return outcome->artifact;
}

TEST(a_source_its_cubin_and_its_ptx_load) {
    for (size_t i = 0; i < COUNT_OF(targets); i++) {
        const Setup setup = {targets[i]};
        Value made = module_check(targets[i], build_with(&setup, COMPILE(""), source));
        assert_string_equal(kernel_kinds(made, "axpy"), "fii");
        check(value_count(made, "globals") == 2, "%s: %s", targets[i],
              value_show(map_get(made, "globals")));
        module_check(targets[i], build_with(&setup, LOAD(""), BYTES(map_str(made, "cubin"))));
        module_check(targets[i], build_with(&setup, LOAD(""), BYTES(map_str(made, "ptx"))));
    }
}

TEST(sources_link_and_keep_their_statics_apart) {
    const char *first = "static __device__ int count; __device__ int next() { return ++count; }";
    const char *second = "static __device__ int count; __device__ int next();\n"
                         "__global__ void k(int *p) { *p = next() + ++count; }";
    for (size_t i = 0; i < COUNT_OF(targets); i++) {
        Value made = module_check(targets[i],
                                  build_with(&(Setup){targets[i]}, LINK(SOURCE SOURCE SOURCE, ""),
                                             source, first, second));
        artifact_symbol(made, "globals", "count");
        module_check(targets[i],
                     build_with(&(Setup){targets[i]}, LOAD(""), BYTES(map_str(made, "cubin"))));
    }
}

/* CUB puts the architecture into its namespace's name. It is slow to compile, so two must do. */
TEST(cub_leaves_no_globals) {
    for (size_t i = 0; i < COUNT_OF(targets); i += COUNT_OF(targets) - 1) {
        Value made = built(build_with(&(Setup){targets[i]}, COMPILE(""), block_sum_source));
        check(value_count(made, "globals") == 0, "%s", value_show(map_get(made, "globals")));
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_source_its_cubin_and_its_ptx_load),
        cmocka_unit_test(sources_link_and_keep_their_statics_apart),
        cmocka_unit_test(cub_leaves_no_globals),
    };
    return test_main(tests, NULL, NULL);
}
