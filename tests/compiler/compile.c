/* One source: what is accepted, what is found in it, and what it cannot get at. */
#include <elf.h>

#include "daemon/common/confine.h"
#include "daemon/common/sanitizer.h"
#include "tests/compiler/harness.h"

static const char empty_kernel[] = "extern \"C\" __global__ void k() {}";

static const char module_source[] =
    "static __device__ bool only_written;\n"
    "__constant__ float weights[4];\n"
    "namespace { __device__ int unnamed; }\n"
    "namespace ns {\n"
    "__device__ int counter = 3;\n"
    "static __constant__ int hidden = 5;\n"
    "template <class T, int N> __global__ void scale(T *data, T by) { data[N] *= by; }\n"
    "}\n"
    "struct Pair { char c; double d; };\n"
    "extern \"C\" __global__ void all(float *p, bool b, double d, float2 v, Pair s, short i) {\n"
    "  static int calls;\n"
    "  only_written = true;\n"
    "  unnamed = ++calls;\n"
    "  assert(p);\n"
    "  printf(\"%f\", sinf(*p) * weights[b] * ns::hidden);\n"
    "}\n";

static void module_check(Value artifact) {
    static const char *const globals[] = {"only_written", "weights",    "unnamed",
                                          "ns::counter",  "ns::hidden", "all::calls"};
    for (size_t i = 0; i < COUNT_OF(globals); i++)
        artifact_symbol(artifact, "globals", globals[i]);
    /* Not the format string, nor assert's text, nor sinf's table. */
    check_int(value_count(artifact, "globals"), ==, COUNT_OF(globals));
    check_int(value_count(artifact, "kernels"), ==, 2);
    assert_string_equal(kernel_kinds(artifact, "all"), "iifbbi");
    Value scale = artifact_symbol(artifact, "kernels", "ns::scale<float, 3>");
    assert_string_equal(kernel_kinds(artifact, "ns::scale<float, 3>"), "if");
    assert_string_equal(field_text(map_get(artifact, "names"), "ns::scale<float,3>"),
                        field_text(scale, "symbol"));
    assert_true(map_bool(artifact, "prints"));
    assert_true(map_f64(artifact, "wall_ms") > 0);
}

static unsigned elf_type(Str bytes) {
    Elf64_Ehdr header;
    check_int(bytes.size, >, sizeof header);
    memcpy(&header, bytes.data, sizeof header);
    return header.e_type;
}

TEST(every_kind_of_build_loads_with_the_same_symbols) {
    static const char *const options[] = {"-w", "-G", "-rdc=true", "-dlto", "-arch=compute_80"};
    for (size_t i = 0; i < COUNT_OF(options); i++) {
        Value artifact = built(build(COMPILE("options: [%s], names: [%s]"), module_source,
                                     options[i], "ns::scale<float,3>"));
        module_check(artifact);
        check_text(field_text(artifact, "ptx"), ".entry all(");
        bool relocatable = strcmp(options[i], "-rdc=true") == 0;
        check_int(elf_type(map_str(artifact, "cubin")), ==, relocatable ? ET_REL : ET_EXEC);
        check_int(map_get(artifact, "image") != NULL, ==, relocatable);
        check_int(map_get(artifact, "ltoir") != NULL, ==, strcmp(options[i], "-dlto") == 0);
    }
}

TEST(compile_time_constants_are_no_globals) {
    Value artifact =
        built(build(COMPILE("headers: {n.h: %s}"),
                    "#include \"n.h\"\n"
                    "template <int K> struct Shape { static constexpr int size = K * K; };\n"
                    "namespace ns { const float gain = 2.5f; }\n"
                    "__device__ int unused = 4;\n"
                    "__constant__ const int limit = 5;\n"
                    "__global__ void k(float *p) { const int unused = 1; p[unused] = "
                    "Shape<n>::size * ns::gain; }\n",
                    "constexpr int m = 3, n = 4;"));
    artifact_symbol(artifact, "globals", "unused");
    artifact_symbol(artifact, "globals", "limit");
    check(value_count(artifact, "globals") == 2, "%s", value_show(map_get(artifact, "globals")));
}

TEST(a_callback_needs_no_kernel_and_no_load) {
    Value artifact = built(build(COMPILE_ONLY("options: ['-dlto', '-rdc']"),
                                 "#include <cufftXt.h>\n"
                                 "__device__ cufftComplex load(void *in, size_t i, void *, void *)"
                                 "{ return cuConjf(((cufftComplex *)in)[i]); }\n"));
    check_int(map_str(artifact, "ltoir").size, >, 0);
    assert_null(map_get(artifact, "cubin"));
}

TEST(headers_and_macros_reach_the_code) {
    unsigned a = 100000 + (unsigned)random_below(100000);
    unsigned b = 100000 + (unsigned)random_below(100000);
    Value artifact = built(build(COMPILE("headers: {'sub/a.h': %s, 'first.h': %s, 'stdint.h': %s}, "
                                         "options: ['-D', %s, '--pre-include=first.h']"),
                                 "\xef\xbb\xbf#include <stdint.h>\r\n#include "
                                 "\"sub/a.h\"\r\n#define SUM \\\r\n (A + B + C)\r\n"
                                 "__global__ void k(mine *p) { *p = SUM; }\r\n",
                                 text_format("\xef\xbb\xbf#define A %u\r\n", a), "#define C 7",
                                 "typedef int mine;", text_format("B=%u", b)));
    check_text(field_text(artifact, "ptx"), text_format(", %u;", a + b + 7));
    assert_false(map_bool(artifact, "prints"));
}

TEST(the_usual_headers_compile) {
    static const char *const headers[] = {
        "cuda_fp16.h", "assert.h", "float.h",   "inttypes.h", "limits.h",    "math.h",   "stdarg.h",
        "stdbool.h",   "stddef.h", "stdint.h",  "stdio.h",    "stdlib.h",    "string.h", "time.h",
        "cassert",     "cfloat",   "cinttypes", "climits",    "cmath",       "cstddef",  "cstdint",
        "cstdio",      "cstdlib",  "cstring",   "limits",     "type_traits", "utility"};
    const char *source =
        "struct S { char c; double d; };\n"
        "static_assert(offsetof(S, d) == 8 && sizeof(std::int64_t) == 8 && UINT8_MAX == 255);\n"
        "static_assert(INT_MAX == 0x7fffffff && INFINITY > FLT_MAX && M_PI > 3.14);\n"
        "static_assert(FLT_MAX == std::numeric_limits<float>::max());\n"
        "static_assert(FLT_MIN == std::numeric_limits<float>::min());\n"
        "static_assert(FLT_EPSILON == std::numeric_limits<float>::epsilon());\n"
        "static_assert(DBL_MAX == std::numeric_limits<double>::max());\n"
        "static_assert(DBL_MIN == std::numeric_limits<double>::min());\n"
        "static_assert(DBL_EPSILON == std::numeric_limits<double>::epsilon());\n"
        "static_assert(std::is_same<std::uint8_t, unsigned char>::value);\n"
        "using namespace std;\n"
        "__global__ void k(float *p, __half h, uint64_t u) {\n"
        "  printf(\"%\" PRIu64, u);\n"
        "  *p = sqrt(*p) + std::fabs(__half2float(h)) + NAN;\n"
        "}\n";
    for (size_t i = 0; i < COUNT_OF(headers); i++)
        source = text_format("#include <%s>\n%s", headers[i], source);
    Value artifact = built(build(COMPILE(""), source));
    assert_string_equal(field_text(artifact, "log"), "");
    assert_string_equal(kernel_kinds(artifact, "k"), "ibi");
    check_int(value_count(artifact, "globals"), ==, 0);
}

TEST(complex_numbers_arrays_and_algorithms_compile) {
    Value artifact = built(build(
        COMPILE(""),
        "#include <algorithm>\n#include <array>\n#include <complex>\n"
        "using namespace std;\n"
        "__global__ void k(complex<float> *z, array<float, 2> x, float *out) {\n"
        "  *z = std::exp(*z) + exp(*z) + std::pow(*z, 2.0f) + polar(1.0f, x[0]);\n"
        "  *out = std::sqrtf(std::abs(*z)) + sqrt(x[0]) + std::sqrt(x[1]) + max(x[0], x[1]) +\n"
        "         std::pow(x[0], 2.0f) + *min_element(x.begin(), x.end());\n"
        "}\n"));
    check(value_count(artifact, "globals") == 0, "%s", value_show(map_get(artifact, "globals")));
}

TEST(host_code_brings_the_advice_to_use_default_device) {
    static const char *const sources[] = {
        "int seven() { return 7; }\n__global__ void k(int *p) { *p = seven(); }",
        "int table[2] = {1, 2};\n__global__ void k(int *p) { *p = table[*p]; }",
        "struct Pair { Pair() {} int a, b; };\n__global__ void k(Pair *p) { *p = Pair(); }",
        "constexpr int two(int x) { return 2 * x; }\n__global__ void k(int *p) { *p = two(*p); }",
        "#include <cuda.h>\n__global__ void k(CUdeviceptr *p) { *p = 0; }",
    };
    for (size_t i = 0; i < COUNT_OF(sources); i++) {
        refused(build(COMPILE(""), sources[i]), ERR_COMPILE_FAILED, "-default-device");
        built(build(COMPILE("options: ['-default-device']"), sources[i]));
    }
    assert_null(
        strstr(build(COMPILE(""), "__global__ void k(flaot *p) {}")->error.message, "-default"));
}

TEST(every_documented_option_is_accepted) {
    char *page = file_text("docs/compiling.md");
    char *section = strstr(page, "\n## Options");
    assert_non_null(section);
    *strstr(section, "\n## Link") = '\0';
    unsigned rows = 0;
    for (char *line; (line = strsep(&section, "\n"));) {
        if (strncmp(line, "| ", 2) != 0 || !strchr(line, '`'))
            continue;
        const char *prefix = strncmp(line, "| ptxas", 7) == 0 ? "-Xptxas=" : "";
        /* Each row's options are tried together. */
        const char *row = text_format("%s", line);
        Pack request = {0};
        pack_format(&request,
                    "{action: compile, load: true, inputs: [{data: %s, headers: {name.h: %s}",
                    empty_kernel, "");
        pack_array(&request, "options");
        for (char *word; strsep(&line, "`") && (word = strsep(&line, "`"));)
            pack_text(&request, NULL, text_format("%s%s", prefix, word));
        Outcome *outcome = build_packed(&(Setup){0}, &request);
        check(outcome->ok, "%s\n%s", row, outcome->error.message);
        rows++;
    }
    check_int(rows, >=, 8);
}

TEST(refused_options_are_named) {
    static const char *const options[] = {"-I/somewhere",
                                          "--include-path=/somewhere",
                                          "--pre-include=/some/file",
                                          "-Xptxas=--options-file=/some/file",
                                          "-Xptxas=-v,-o=/some/file",
                                          "--create-pch=/some/file",
                                          "--fdevice-time-trace=/some/file",
                                          "-Xnvvm=-x",
                                          "-O3",
                                          "--std=c++99",
                                          "-maxrregcount=x",
                                          "-lineinfo=1",
                                          "-DA=1\n#include <x>",
                                          "-D",
                                          "-arch=pentium",
                                          "--typo",
                                          ""};
    for (size_t i = 0; i < COUNT_OF(options); i++)
        refused(build(COMPILE("options: [%s]"), empty_kernel, options[i]), ERR_BAD_ARGUMENT,
                text_format("option '%s'", options[i]));
    refused(build(COMPILE("options: ['-arch=sm_80']"), empty_kernel), ERR_BAD_ARGUMENT, "sm_80",
            "sm_90");
    built(build(COMPILE_ONLY("options: ['-arch=sm_80']"), empty_kernel));
}

TEST(malformed_requests_are_refused) {
    refused(build(COMPILE("options: [5]"), ""), ERR_BAD_ARGUMENT, "option 0", "an integer");
    refused(build(COMPILE("headers: {a: 5}"), ""), ERR_BAD_ARGUMENT, "header 'a'");
    refused(build(COMPILE("headers: {a: b, a: c}"), ""), ERR_BAD_ARGUMENT, "'a' is given twice");
    refused(build(COMPILE("names: [%s]"), "", "k\n#error"), ERR_BAD_ARGUMENT, "line break");
    refused(build(COMPILE("names: [missing]"), ""), ERR_COMPILE_FAILED, "missing");
    refused(build("{action: compile, load: true, inputs: [{data: %p}]}", BIN("a\0b", 3)),
            ERR_BAD_ARGUMENT, "NUL");
    refused(build(LINK("", "")), ERR_BAD_ARGUMENT, "inputs, got 0");
}

TEST(an_error_is_quoted_and_the_log_is_bounded) {
    const Outcome *outcome =
        refused(build(COMPILE(""), "#define W _Pragma(\"message(\\\"a long remark\\\")\")\n"
                                   "#define W8 W W W W W W W W\n"
                                   "#define W64 W8 W8 W8 W8 W8 W8 W8 W8\n"
                                   "#define W512 W64 W64 W64 W64 W64 W64 W64 W64\n"
                                   "W512 W512 W512 W512\n"
                                   "__global__ void k() { oops(); } // std::bad_alloc\n"),
                ERR_COMPILE_FAILED, "source.cu(6)", "oops");
    check_int(strlen(outcome->error.log), <=, 64 * KIB);
    check_text(outcome->error.log, "a long remark", "bytes left out", "oops");
}

TEST(no_file_outside_the_toolkit_can_be_included) {
    if (!confine_has_landlock())
        test_skip("this kernel has no Landlock");
    char planted[PATH_MAX];
    scratch_path(planted, "planted.h");
    assert_true(file_put(planted, str_from("#error the_planted_text\n")));
    setenv("KILN_PLANTED", "the_planted_text", 1);
    /* The CPU device's tools may read the system's headers, but NVRTC still may not. */
    const char *const paths[] = {planted, text_format("../../../../../../..%s", planted),
                                 "/proc/self/environ", "/usr/include/elf.h"};
    for (size_t i = 0; i < 2 * COUNT_OF(paths); i++) {
        const Outcome *outcome = refused(build_with(&(Setup){.host = i % 2}, COMPILE(""),
                                                    text_format("#include \"%s\"", paths[i / 2])),
                                         ERR_COMPILE_FAILED, "cannot open source file");
        assert_null(strstr(outcome->error.log, "the_planted_text"));
    }
    const Outcome *outcome =
        refused(build(COMPILE(""), text_format("#line 1 \"%s\"\noops", planted)),
                ERR_COMPILE_FAILED, "planted.h");
    assert_null(strstr(outcome->error.log, "the_planted_text"));
}

static const char *macro_bomb(void) {
    const char *source = "#define A0 1,1,1,1\n";
    for (int i = 0; i < 20; i++)
        source = text_format("%s#define A%d A%d,A%d,A%d,A%d\n", source, i + 1, i, i, i, i);
    return text_format("%s__device__ int a[] = {A20};", source);
}

TEST(a_macro_bomb_meets_the_time_limit) {
    refused(build_with(&(Setup){.seconds = 1}, COMPILE(""), macro_bomb()), ERR_TIMEOUT, "1 s");
}

TEST(running_out_of_memory_is_a_limit) {
    if (SANITIZED)
        test_skip("a sanitizer needs the whole address space");
    /* Too little to load NVRTC, to start its thread, and to finish. */
    for (uint64_t mebibytes = 64; mebibytes <= 256; mebibytes += 96)
        refused(build_with(&(Setup){.memory = mebibytes * MIB}, COMPILE(""), macro_bomb()),
                ERR_LIMIT, text_format("%d MiB of memory", (int)mebibytes));
}

TEST(what_clients_cannot_share_is_refused) {
    refused(build(COMPILE(""), "__managed__ int total;"), ERR_UNSUPPORTED, "'total'",
            "__managed__");
    refused(build(COMPILE("options: ['-rdc']"),
                  "__global__ void child() {} __global__ void k() { child<<<1, 1>>>(); }"),
            ERR_UNSUPPORTED, "dynamic parallelism");
}

TEST(the_cpu_device_gets_a_shared_object) {
    Setup host = {.host = true};
    Value artifact =
        built(build_with(&host, COMPILE("names: [%s]"), module_source, "ns::scale<float,3>"));
    module_check(artifact);
    check_int(map_str(artifact, "image").size, >, 0);
    refused(build_with(&host, COMPILE(""), "__global__ void k() { oops(); }"), ERR_COMPILE_FAILED,
            "identifier \"oops\" is undefined");
    refused(build_with(&host, LOAD(""), BYTES(map_str(artifact, "ptx"))), ERR_UNSUPPORTED,
            "CPU device");
    refused(build_with(&host, LINK(SOURCE, ""), empty_kernel), ERR_UNSUPPORTED, "CPU device");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_kind_of_build_loads_with_the_same_symbols),
        cmocka_unit_test(compile_time_constants_are_no_globals),
        cmocka_unit_test(a_callback_needs_no_kernel_and_no_load),
        cmocka_unit_test(headers_and_macros_reach_the_code),
        cmocka_unit_test(the_usual_headers_compile),
        cmocka_unit_test(complex_numbers_arrays_and_algorithms_compile),
        cmocka_unit_test(host_code_brings_the_advice_to_use_default_device),
        cmocka_unit_test(every_documented_option_is_accepted),
        cmocka_unit_test(refused_options_are_named),
        cmocka_unit_test(malformed_requests_are_refused),
        cmocka_unit_test(an_error_is_quoted_and_the_log_is_bounded),
        cmocka_unit_test(no_file_outside_the_toolkit_can_be_included),
        cmocka_unit_test(a_macro_bomb_meets_the_time_limit),
        cmocka_unit_test(running_out_of_memory_is_a_limit),
        cmocka_unit_test(what_clients_cannot_share_is_refused),
        cmocka_unit_test(the_cpu_device_gets_a_shared_object),
    };
    return test_main(tests, NULL, NULL);
}
