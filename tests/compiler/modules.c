/* Linked and loaded modules, run through the daemon. Most of it needs a GPU. */
#include "tests/compiler/harness.h"
#include "tests/support/client.h"

static const char offset_source[] =
    "static __device__ int offset = 7;\n"
    "extern \"C\" __global__ void add(int *x) { x[0] = x[1] + offset; offset = -1; }\n";

static int setup(void **state) {
    *state = test_daemon();
    return 0;
}

static kiln_input text_input(kiln_format format, const char *text) {
    return (kiln_input){format, text};
}

static Str fetched(kiln *k, const char *source, const char *option, kiln_format format) {
    kiln_compile_options options = {sizeof options, WORDS(option), .no_load = true};
    kiln_module module;
    void *data;
    size_t size;
    kiln_ok(k, kiln_compile(k, source, &options, &module));
    kiln_ok(k, kiln_fetch(k, module, format, &data, &size));
    test_defer(free, data);
    return (Str){data, size};
}

/* Runs one thread on the two ints {0, second}, and gives the first. */
static int run_on_pair(kiln *k, kiln_module module, const char *kernel, int second) {
    int pair[2] = {0, second};
    kiln_buffer buffer = test_upload(k, pair, sizeof pair);
    kiln_ok(k, kiln_launch(k, test_kernel(k, module, kernel), kiln_dim1(1), kiln_dim1(1),
                           ARGS(KILN_BUFFER(buffer)), NULL));
    kiln_ok(k, kiln_read(k, buffer, 0, pair, sizeof pair));
    check_int(pair[1], ==, second);
    return pair[0];
}

static int global_int(kiln *k, kiln_module module, const char *name) {
    int value;
    kiln_ok(k, kiln_read_global(k, module, name, 0, &value, sizeof value));
    return value;
}

/* The second round finds the module warm, and its static variable must have been reset. */
static void offset_check(kiln *k, Str data) {
    for (int round = 0; round < 2; round++) {
        kiln_module module;
        int x = (int)random_below(1000000);
        kiln_ok(k, kiln_load(k, data.data, data.size, NULL, &module));
        check_int(global_int(k, module, "offset"), ==, 7);
        check_int(run_on_pair(k, module, "add", x), ==, x + 7);
        check_int(global_int(k, module, "offset"), ==, -1);
        kiln_ok(k, kiln_free(k, module));
    }
}

TEST(a_link_is_cached_and_fetched_on_any_device) {
    kiln *k = test_connect();
    kiln_input inputs[] = {text_input(KILN_SOURCE, copy_kernel_source),
                           text_input(KILN_PTX, copy_function_ptx)};
    kiln_setting jit[] = {{"verbose", KILN_VALUE_BOOL, true}, {NULL}};
    kiln_link_options options = {sizeof options, jit, .no_load = true};
    kiln_module module;
    for (int round = 0; round < 2; round++) {
        kiln_ok(k, kiln_link(k, inputs, 2, &options, &module));
        check_int(kiln_build_info(k)->cached, ==, round);
        check_text(kiln_log(k), "registers");
    }
    void *cubin;
    size_t size;
    kiln_ok(k, kiln_fetch(k, module, KILN_CUBIN, &cubin, &size));
    test_defer(free, cubin);
    assert_non_null(memmem(cubin, size, ".text.copy_down", strlen(".text.copy_down")));
    kiln_fails(k, kiln_link(k, inputs, 1, &options, &module), KILN_COMPILE_FAILED,
               "unresolved symbol 'copy_down'");
    check_text(kiln_log(k), "Undefined reference");
}

TEST(a_kernel_calls_a_function_that_exists_only_as_ptx) {
    skip_without_gpu();
    kiln *k = test_connect();
    kiln_input inputs[] = {text_input(KILN_SOURCE, copy_kernel_source),
                           text_input(KILN_PTX, copy_function_ptx)};
    for (int lto = 0; lto < 2; lto++) {
        kiln_setting jit[] = {{"lto", KILN_VALUE_BOOL, lto}, {NULL}};
        kiln_module module;
        kiln_ok(k, kiln_link(k, inputs, 2, &(kiln_link_options){sizeof(kiln_link_options), jit},
                             &module));
        check_int(run_on_pair(k, module, "call", 1), ==, 1);
    }
}

TEST(fetched_code_loads_and_runs) {
    skip_without_gpu();
    kiln *k = test_connect();
    offset_check(k, fetched(k, offset_source, "-w", KILN_PTX));
    offset_check(k, fetched(k, offset_source, "-w", KILN_CUBIN));
    offset_check(k, fetched(k, offset_source, "-rdc=true", KILN_CUBIN));
    offset_check(k, fetched(k, offset_source, "-dlto", KILN_LTOIR));
}

TEST(a_fatbin_loads_and_runs) {
    skip_without_gpu();
    kiln *k = test_connect();
    unsigned number = (unsigned)strtoul(kiln_device_info(k)->target + strlen("sm_"), NULL, 10);
    Str cubin = fetched(k, offset_source, "-w", KILN_CUBIN);
    offset_check(k, fatbin_make(cubin, (Str){0}, number, "size"));
    Str older = fetched(k, offset_source, "-arch=compute_75", KILN_PTX);
    offset_check(k, fatbin_make((Str){0}, older, 75, "speed"));
}

TEST(statics_of_one_name_are_both_reachable) {
    skip_without_gpu();
    kiln *k = test_connect();
    kiln_input inputs[] = {text_input(KILN_SOURCE, offset_source),
                           text_input(KILN_SOURCE, "static __device__ int offset = 9;\n"
                                                   "__global__ void get(int *x) { *x = offset; }")};
    kiln_module module;
    kiln_ok(k, kiln_link(k, inputs, 2, NULL, &module));
    check_int(global_int(k, module, "offset"), ==, 7);
    check_int(global_int(k, module, "offset$1"), ==, 9);
    kiln_ok(k, kiln_write_global(k, module, "offset$1", 0, &(int){11}, sizeof(int)));
    check_int(run_on_pair(k, module, "get", 0), ==, 11);
    check_int(run_on_pair(k, module, "add", 0), ==, 7);
}

TEST(bound_symbols_are_their_buffers) {
    skip_without_gpu();
    kiln *k = test_connect();
    kiln_input input = text_input(
        KILN_SOURCE, "extern __device__ int table[];\n"
                     "extern __device__ int result;\n"
                     "__device__ int *pointer = &result;\n"
                     "__global__ void look(int *x) { *pointer = *x = table[x[1]] ^ table[3]; }\n");
    for (int lto = 0; lto < 2; lto++) {
        int *table = test_random_memory(64 * sizeof *table);
        kiln_buffer buffer = test_upload(k, table, 64 * sizeof *table);
        kiln_buffer result = test_alloc(k, sizeof(int));
        kiln_setting jit[] = {{"lto", KILN_VALUE_BOOL, lto}, {NULL}};
        kiln_symbol symbols[] = {
            {"table", {buffer, 8 * sizeof *table}}, {"result", {result}}, {NULL}};
        kiln_module module;
        kiln_ok(k,
                kiln_link(k, &input, 1,
                          &(kiln_link_options){sizeof(kiln_link_options), jit, symbols}, &module));
        int expected = table[8 + 20] ^ table[8 + 3];
        check_int(run_on_pair(k, module, "look", 20), ==, expected);
        check_int(*(int *)test_download(k, result, sizeof(int)), ==, expected);
    }
}

TEST(cub_and_cooperative_groups_sum_a_block) {
    skip_without_gpu();
    kiln *k = test_connect();
    int values[128];
    int expected = 0;
    for (size_t i = 0; i < COUNT_OF(values); i++)
        expected += values[i] = (int)random_below(1000000);
    kiln_buffer in = test_upload(k, values, sizeof values);
    kiln_buffer out = test_alloc(k, 2 * sizeof(int));
    kiln_ok(k, kiln_launch(k, test_kernel(k, test_compile(k, block_sum_source), "sum"),
                           kiln_dim1(1), kiln_dim1(COUNT_OF(values)),
                           ARGS(KILN_BUFFER(in), KILN_BUFFER(out)), NULL));
    const int *sums = test_download(k, out, 2 * sizeof(int));
    check_int(sums[0], ==, expected);
    check_int(sums[1], ==, expected);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_link_is_cached_and_fetched_on_any_device),
        cmocka_unit_test(a_kernel_calls_a_function_that_exists_only_as_ptx),
        cmocka_unit_test(fetched_code_loads_and_runs),
        cmocka_unit_test(a_fatbin_loads_and_runs),
        cmocka_unit_test(cub_and_cooperative_groups_sum_a_block),
        cmocka_unit_test(statics_of_one_name_are_both_reachable),
        cmocka_unit_test(bound_symbols_are_their_buffers),
    };
    return test_main(tests, setup, NULL);
}
