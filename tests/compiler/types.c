/* What the compiler reports of the types of kernels' parameters. */
#include "proto/param.h"
#include "tests/compiler/harness.h"

/* "*f32 f32x2 -" for (float *, float2, a struct). */
static const char *scalars_of(Value artifact, const char *kernel) {
    msgpack_object_array list = map_array(artifact_symbol(artifact, "kernels", kernel), "params");
    const char *text = "";
    for (uint32_t i = 0; i < list.size; i++) {
        Param param = param_decode(&list.ptr[i]);
        text = text_format("%s%s%s%s%s", text, i ? " " : "", param.pointer ? "*" : "",
                           param.scalar.kind ? scalar_name(param.scalar) : "-",
                           param.lanes > 1 ? text_format("x%d", param.lanes) : "");
    }
    return text;
}

TEST(every_type_is_told_by_what_it_is_made_of) {
    static const char *const rows[][2] = {
        {"const real *__restrict__", "*f32"},
        {"volatile unsigned long long *", "*u64"},
        {"size_t", "u64"},
        {"bool", "bool"},
        {"signed char", "i8"},
        {"char", "-"},
        {"const char *", "*-"},
        {"unsigned char *", "*u8"},
        {"const double &", "*f64"},
        {"void *", "*-"},
        {"float **", "*u64"},
        {"const double (*)[3][4]", "*f64"},
        {"float (*)(int, float)", "-"},
        {"cuComplex", "f32x2"},
        {"const cuda::std::complex<double> *", "*f64x2"},
        {"uchar4 *", "*u8x4"},
        {"longlong2", "i64x2"},
        {"double4_32a *", "*f64x4"},
        {"dim3", "u32x3"},
        {"half", "f16"},
        {"half2 *", "*f16x2"},
        {"nv_bfloat16 *", "*bf16"},
        {"Pair<float, int> *", "*-"},
        {"Pair<float *, Pair<int, int>>", "-"},
        {"not_complex<float>", "-"},
        {"Mode", "-"},
    };
    const char *types = "int";
    const char *expected = "i32";
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        types = text_format("%s, %s", types, rows[i][0]);
        expected = text_format("%s %s", expected, rows[i][1]);
    }
    Value artifact = built(
        build(COMPILE(""), text_format("#include <cuComplex.h>\n#include <cuda/std/complex>\n"
                                       "#include <cuda_bf16.h>\n#include <cuda_fp16.h>\n"
                                       "typedef float real; enum Mode { fast };\n"
                                       "template <class A, class B> struct Pair { A a; B b; };\n"
                                       "template <class T> struct not_complex { T part; };\n"
                                       "extern \"C\" __global__ void plain(%s) {}\n"
                                       "__global__ void mangled(%s) {}\n",
                                       types, types)));
    assert_string_equal(scalars_of(artifact, "plain"), expected);
    assert_string_equal(scalars_of(artifact, "mangled"), expected);
    assert_string_equal(
        field_text(value_at(artifact_symbol(artifact, "kernels", "plain"), "params.1"), "type"),
        "float const*");
    assert_null(strstr(field_text(artifact, "ptx"), "kiln"));
}

static const char hidden_kernels[] =
    "#define KERNEL(name, T) extern \"C\" __global__ void name##_##T(T *) {}\n"
    "KERNEL(fill, short)\n"
    "namespace a { typedef double real; struct Pair { int a, b; }; }\n"
    "namespace a { namespace b { extern \"C\" __global__ void nested(real *, Pair) {} } }\n"
    "extern \"C\" __global__ void all(float4 *) {}\n"
    "#if 0\n"
    "extern \"C\" __global__ void gone(int *) {}\n"
    "#endif\n"
    "template <class T> struct Wide { typedef double type; };\n"
    "template <class T> __global__ void widen(const T *, typename Wide<T>::type *) {}\n";

TEST(macros_namespaces_and_traits_hide_nothing) {
    static const char *const options[] = {"-w", "-G", "-rdc=true", "-dlto", "--std=c++03"};
    for (size_t i = 0; i < COUNT_OF(options); i++) {
        Value artifact = built(
            build(COMPILE("options: [%s], names: ['widen<float>']"), hidden_kernels, options[i]));
        assert_string_equal(scalars_of(artifact, "fill_short"), "*i16");
        assert_string_equal(scalars_of(artifact, "nested"), "*f64 -");
        assert_string_equal(scalars_of(artifact, "all"), "*f32x4");
        assert_string_equal(scalars_of(artifact, "widen<float>"), "*f32 *f64");
        assert_null(strstr(field_text(artifact, "log"), "could not be determined"));
    }
}

TEST(a_kernel_may_share_its_name_with_a_device_function) {
    Value artifact =
        built(build(COMPILE(""), "template <class T> __device__ void scale(T *, T) {}\n"
                                 "extern \"C\" __global__ void scale(double *) {}\n"
                                 "extern \"C\" __global__ void other(short *) {}\n"));
    assert_string_equal(scalars_of(artifact, "other"), "*i16");
    assert_string_equal(scalars_of(artifact, "scale"), "*f64");
}

TEST(globals_tell_what_they_are_made_of) {
    static const char *const rows[][2] = {
        {"weights", "f32"}, {"ns::hidden", "f64"}, {"grid", "i16"}, {"taps", "f32"},
        {"where", "u64"},   {"text", ""},          {"pair", ""},    {"k::calls", ""}};
    Value artifact =
        built(build(COMPILE(""), "__constant__ float weights[4];\n"
                                 "namespace ns { static __device__ volatile double hidden; }\n"
                                 "namespace { __device__ short grid[2][3]; }\n"
                                 "__constant__ const float2 taps[1] = {{1, 2}};\n"
                                 "__device__ float *where; __device__ char text[8];\n"
                                 "struct Pair { int a; float b; }; __device__ Pair pair;\n"
                                 "__global__ void k(int i) { static int calls; ns::hidden = "
                                 "++calls + grid[i][i]++ + taps[i].x; }\n"));
    for (size_t i = 0; i < COUNT_OF(rows); i++)
        assert_string_equal(field_text(artifact_symbol(artifact, "globals", rows[i][0]), "scalar"),
                            rows[i][1]);
}

TEST(any_number_of_kernels_may_be_in_a_namespace) {
    const char *source = "";
    for (int i = 0; i < 130; i++)
        source = text_format("%snamespace n { extern \"C\" __global__ void k%d(%s *) {} }\n",
                             source, i, i % 2 ? "float" : "int");
    Value artifact = built(build(COMPILE(""), source));
    for (int i = 0; i < 130; i++)
        assert_string_equal(scalars_of(artifact, text_format("k%d", i)), i % 2 ? "*f32" : "*i32");
}

TEST(linked_sources_keep_their_types) {
    const char *other = "extern \"C\" __global__ void other(float2 *) {}";
    for (int lto = 0; lto < 2; lto++) {
        Value artifact =
            built(build(lto ? LINK(SOURCE SOURCE, "jit: {lto: true}") : LINK(SOURCE SOURCE, ""),
                        hidden_kernels, other));
        assert_string_equal(scalars_of(artifact, "nested"), "*f64 -");
        assert_string_equal(scalars_of(artifact, "other"), "*f32x2");
    }
}

TEST(compiled_code_has_the_types_that_its_symbols_spell) {
    Value made = built(build(COMPILE(""), "__global__ void mangled(const float *, double) {}\n"
                                          "extern \"C\" __global__ void plain(float *) {}\n"));
    Value cubin = built(build(LOAD(""), BYTES(map_str(made, "cubin"))));
    assert_string_equal(scalars_of(cubin, "mangled"), "*f32 f64");
    assert_string_equal(kernel_kinds(cubin, "mangled"), "if");
    assert_string_equal(scalars_of(cubin, "plain"), "");
    Value ptx = built(build(LOAD(""), BYTES(map_str(made, "ptx"))));
    assert_string_equal(scalars_of(ptx, "mangled"), "*f32 f64");
    assert_string_equal(scalars_of(ptx, "plain"), "-");
}

TEST(the_search_for_types_leaves_no_trace_in_errors) {
    const Outcome *outcome =
        refused(build(COMPILE(""), "extern \"C\" __global__ void k(int *p) { *p = flaot;\n"),
                ERR_COMPILE_FAILED, "source.cu(1)", "flaot");
    assert_null(strstr(outcome->error.log, "kiln"));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_type_is_told_by_what_it_is_made_of),
        cmocka_unit_test(macros_namespaces_and_traits_hide_nothing),
        cmocka_unit_test(a_kernel_may_share_its_name_with_a_device_function),
        cmocka_unit_test(globals_tell_what_they_are_made_of),
        cmocka_unit_test(any_number_of_kernels_may_be_in_a_namespace),
        cmocka_unit_test(linked_sources_keep_their_types),
        cmocka_unit_test(compiled_code_has_the_types_that_its_symbols_spell),
        cmocka_unit_test(the_search_for_types_leaves_no_trace_in_errors),
    };
    return test_main(tests, NULL, NULL);
}
