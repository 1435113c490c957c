/* Loading and linking compiled code, none of which needs a GPU. */
#include <elf.h>

#include "tests/compiler/harness.h"

static const char counter_source[] =
    "__device__ int counter = 1;\n"
    "extern \"C\" __global__ void add(int *p, float x) { *p = counter += x; }\n";
static const char function_source[] =
    "extern \"C\" __device__ void copy_down(int *x) { *x = x[1]; }";

/* It would keep some 80 values in registers, and divides, takes a root and could fuse. */
static const char busy_source[] =
    "extern \"C\" __global__ void busy(float *p, int n) {\n"
    "  float v[80];\n"
    "  for (int i = 0; i < 80; i++) v[i] = p[i];\n"
    "  _Pragma(\"unroll 1\") while (n--)\n"
    "    for (int i = 0; i < 80; i++) v[i] = v[i] * v[79 - i] + p[n];\n"
    "  for (int i = 0; i < 80; i++) p[i] = v[i];\n"
    "}\n";
static const char arithmetic_source[] =
    "extern \"C\" __global__ void k(float *p) { *p = sqrtf(p[1] / p[2]) * p[3] + p[4]; }";

static Str compiled(const char *source, const char *option, const char *format) {
    return map_str(built(build(COMPILE_ONLY("options: [%s]"), source, option)), format);
}

static void counter_check(Value artifact, const char *kinds) {
    assert_string_equal(kernel_kinds(artifact, "add"), kinds);
    artifact_symbol(artifact, "globals", "counter");
}

static bool bytes_contain(Str bytes, const void *part, size_t size) {
    return memmem(bytes.data, bytes.size, part, size);
}

TEST(ptx_and_cubins_load) {
    Value source = built(build(COMPILE(""), counter_source));
    counter_check(built(build(LOAD(""), BYTES(map_str(source, "ptx")))), "if");
    Value loaded = built(build(LOAD(""), BYTES(map_str(source, "cubin"))));
    counter_check(loaded, "");
    assert_true(str_equal(map_str(loaded, "cubin"), map_str(source, "cubin")));
    counter_check(built(build(LOAD(""), BYTES(compiled(counter_source, "-dc", "cubin")))), "");
    Str specific = compiled(counter_source, "-arch=sm_90a", "ptx");
    counter_check(built(build(LOAD(""), BYTES(specific))), "if");
}

TEST(ptx_written_by_hand_is_understood) {
    static const char ptx[] = "\xef\xbb\xbf/* .entry no() */ // .entry nor()\r\n"
                              ".version 8.0\r\n.target sm_75\r\n.address_size 64\r\n"
                              ".entry typed(.param .u64 .ptr .global .align 16 a, .param .f64 b,\n"
                              "  .param .align 4 .b8 c[12]) .maxntid 64, 1, 1 { { ret; } }\n"
                              ".entry untyped(.param .b32 a) { ret; }\n";
    Value artifact = built(build(LOAD(""), BIN(ptx, sizeof ptx)));
    check_int(value_count(artifact, "kernels"), ==, 2);
    assert_string_equal(kernel_kinds(artifact, "typed"), "ifb");
    assert_string_equal(kernel_kinds(artifact, "untyped"), "u");
    Str wrong = str_from(".version 8.0\n.target sm_75\n.address_size 64\n.entry k() { oops; }");
    refused(build(LOAD(""), BYTES(wrong)), ERR_COMPILE_FAILED, "line 4", "oops");
}

TEST(a_wrong_architecture_is_named) {
    Value artifact = built(build(COMPILE_ONLY("options: ['-arch=sm_86']"), counter_source));
    Str cubin = map_str(artifact, "cubin");
    refused(build(LOAD(""), BYTES(cubin)), ERR_BAD_ARGUMENT, "sm_86", "sm_90");
    refused(build_with(&(Setup){"sm_80"}, LOAD(""), BYTES(cubin)), ERR_BAD_ARGUMENT, "sm_86");
    built(build_with(&(Setup){"sm_89"}, LOAD(""), BYTES(cubin)));
    refused(build_with(&(Setup){"sm_80"}, LOAD(""), BYTES(map_str(artifact, "ptx"))),
            ERR_BAD_ARGUMENT, "compute_86", "sm_80");
    Str specific = compiled(counter_source, "-arch=sm_100a", "cubin");
    refused(build_with(&(Setup){"sm_103"}, LOAD(""), BYTES(specific)), ERR_BAD_ARGUMENT, "sm_100a");
}

TEST(truncated_and_foreign_data_is_refused) {
    Str cubin = compiled(counter_source, "-dc", "cubin");
    size_t sizes[] = {4, 63, 64, cubin.size - 1, 64 + random_below(cubin.size - 64)};
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        refused(build(LOAD(""), BIN(cubin.data, sizes[i])), ERR_BAD_ARGUMENT, "truncated");
        refused(build(LINK(BINARY(cubin), ""), BIN(cubin.data, sizes[i])), ERR_BAD_ARGUMENT,
                "input 0", "truncated");
    }
    char *program = file_text("/proc/self/exe");
    refused(build(LOAD(""), BIN(program, 4096)), ERR_BAD_ARGUMENT, "not a cubin");
    refused(build(LOAD(""), BIN("", 0)), ERR_BAD_ARGUMENT, "not PTX");
    refused(build(LINK(BINARY(ptx), ""), BYTES(cubin)), ERR_BAD_ARGUMENT, "not PTX");
    refused(build(LINK(BINARY(fatbin), ""), BYTES(cubin)), ERR_BAD_ARGUMENT, "not a fatbin");
    refused(build(LINK(BINARY(ltoir), ""), BYTES(cubin)), ERR_BAD_ARGUMENT, "not LTO-IR");
    refused(build(LINK(BINARY(object), ""), BYTES(cubin)), ERR_BAD_ARGUMENT, "kind 'object'");
}

/* A cubin that loads as it is meets only kiln's own code, so no damage may crash the compiler. */
TEST(damaged_cubins_are_refused_or_described) {
    Str cubin = compiled(counter_source, "-w", "cubin");
    Elf64_Ehdr header;
    memcpy(&header, cubin.data, sizeof header);
    unsigned refusals = 0;
    for (int round = 0; round < 100; round++) {
        char *copy = memcpy(test_memory(cubin.size), cubin.data, cubin.size);
        for (int i = 0; i < 3; i++)
            copy[header.e_shoff + random_below(cubin.size - header.e_shoff)] = (char)random_u64();
        Outcome *outcome = build(LOAD(""), BIN(copy, cubin.size));
        refusals += outcome->error.code == ERR_BAD_ARGUMENT;
    }
    check_int(refusals, >, 25);
}

TEST(fatbins_load_however_they_are_compressed) {
    static const char *const compressions[] = {"none", "speed", "size"};
    Value source = built(build(COMPILE(""), counter_source));
    Str cubin = map_str(source, "cubin");
    for (size_t i = 0; i < COUNT_OF(compressions); i++) {
        Str fatbin = fatbin_make(cubin, map_str(source, "ptx"), 90, compressions[i]);
        Value loaded = built(build(LOAD(""), BYTES(fatbin)));
        counter_check(loaded, "if");
        check_bytes(map_str(loaded, "cubin").data, cubin.data, cubin.size);
        refused(build(LOAD(""), BIN(fatbin.data, fatbin.size - 1)), ERR_BAD_ARGUMENT, "truncated");
        refused(build_with(&(Setup){"sm_80"}, LOAD(""), BYTES(fatbin)), ERR_BAD_ARGUMENT,
                "no code for sm_80", "sm_90", "compute_90");
    }
}

TEST(fallback_chooses_within_a_fatbin) {
    Value source = built(build(COMPILE_ONLY("options: ['-arch=sm_80']"), counter_source));
    Str cubin = map_str(source, "cubin");
    Str fatbin = fatbin_make(cubin, map_str(source, "ptx"), 80, "size");
    Setup newer = {"sm_86"};
    Value binary = built(build_with(&newer, LOAD("jit: {fallback: binary}"), BYTES(fatbin)));
    check_bytes(map_str(binary, "cubin").data, cubin.data, cubin.size);
    Value assembled =
        built(build_with(&newer, LOAD("jit: {fallback: ptx, verbose: true}"), BYTES(fatbin)));
    check_text(field_text(assembled, "log"), "'add' for 'sm_86'");
    counter_check(built(build(LOAD(""), BYTES(fatbin))), "if");
}

TEST(any_mix_of_inputs_links) {
    static const char *const forms[][2] = {{"ptx", "-dc"}, {"cubin", "-dc"}, {"ltoir", "-dlto"}};
    for (size_t i = 0; i < COUNT_OF(forms); i++) {
        Str function = compiled(function_source, forms[i][1], forms[i][0]);
        Str kernel = compiled(copy_kernel_source, forms[i][1], forms[i][0]);
        artifact_symbol(built(build(LINK(SOURCE "{kind: %s, data: %p}", ""), copy_kernel_source,
                                    forms[i][0], BYTES(function))),
                        "kernels", "call");
        artifact_symbol(built(build(LINK("{kind: %s, data: %p}, " BINARY(ptx), ""), forms[i][0],
                                    BYTES(kernel), BYTES(str_from(copy_function_ptx)))),
                        "kernels", "call");
    }
    Value inlined =
        built(build(LINK(SOURCE SOURCE, "jit: {lto: true}"), copy_kernel_source, function_source));
    assert_null(strstr(field_text(inlined, "ptx"), "copy_down"));
    assert_string_equal(kernel_kinds(inlined, "call"), "i");
    built(build_with(&(Setup){.host = true},
                     "{action: link, load: false, inputs: [" SOURCE SOURCE "]}", copy_kernel_source,
                     function_source));
}

TEST(a_fatbin_links) {
    Str fatbin = fatbin_make(compiled(function_source, "-dc", "cubin"), (Str){0}, 90, "size");
    artifact_symbol(
        built(build(LINK(SOURCE BINARY(fatbin), ""), copy_kernel_source, BYTES(fatbin))), "kernels",
        "call");
}

TEST(a_failed_link_names_the_cause) {
    refused(build(LINK(SOURCE, ""), copy_kernel_source), ERR_COMPILE_FAILED,
            "unresolved symbol 'copy_down'");
    refused(build(LINK(SOURCE, "jit: {lto: true}"),
                  "namespace ns { __device__ int f(int); } __global__ void k() { ns::f(1); }"),
            ERR_COMPILE_FAILED, "unresolved symbol '_ZN2ns1fEi'", "'ns::f'");
    refused(build(LINK(SOURCE SOURCE, ""), counter_source, counter_source), ERR_COMPILE_FAILED,
            "Multiple definition of '");
    refused(build(LINK(SOURCE BINARY(ptx), ""),
                  "extern __device__ int x; __global__ void k() { x = 1; }",
                  BYTES(str_from(".version 8.0\n.target sm_75\n.address_size 64\n"
                                 ".visible .global .u8 x;"))),
            ERR_COMPILE_FAILED, "Size doesn't match for 'x'");
    refused(build(LINK(SOURCE "{kind: source, data: oops, name: mine.cu}", ""), counter_source),
            ERR_COMPILE_FAILED, "input 1", "mine.cu(1)");
    refused(build(LINK(SOURCE BINARY(cubin), ""), copy_kernel_source,
                  BYTES(compiled(function_source, "-w", "cubin"))),
            ERR_BAD_ARGUMENT, "input 1", "-rdc=true");
}

TEST(statics_of_one_name_stay_apart) {
    static const char source[] = "static __device__ int count; __global__ void %s() { count++; }";
    Value artifact = built(build(LINK(SOURCE SOURCE, ""), text_format(source, "first"),
                                 text_format(source, "second")));
    Value again = built(build(LOAD(""), BYTES(map_str(artifact, "cubin"))));
    check_int(value_count(again, "globals"), ==, 2);
    Value renamed = value_find_text(again, "globals", "symbol", "count$1");
    assert_non_null(value_find_text(again, "globals", "symbol", "count"));
    assert_string_equal(field_text(renamed, "name"), "count");
}

TEST(a_bound_symbol_becomes_its_address) {
    static const char source[] = "extern __device__ float table[];\n"
                                 "extern __device__ double one;\n"
                                 "__device__ double *pointer = &one;\n"
                                 "__global__ void k(float *p) { *p = table[threadIdx.x]; }\n";
    static const char *const targets[] = {"sm_80", "sm_90"};
    uint64_t table = random_u64() & ~(uint64_t)7;
    uint64_t one = random_u64() & ~(uint64_t)7;
    for (size_t i = 0; i < COUNT_OF(targets); i++) {
        Value artifact = built(build_with(
            &(Setup){targets[i]}, LINK(SOURCE, "symbols: {table: %lu, one: %lu, unused: 8}"),
            source, table, one));
        Str cubin = map_str(artifact, "cubin");
        assert_true(bytes_contain(cubin, &one, 8));
        assert_true(bytes_contain(cubin, &table, 4));
        assert_true(bytes_contain(cubin, (char *)&table + 4, 4));
        artifact_symbol(artifact, "globals", "pointer");
        check_int(value_count(artifact, "globals"), ==, 1);
    }
    refused(build(LINK(SOURCE, "symbols: {table: 8}"), source), ERR_COMPILE_FAILED,
            "unresolved symbol 'one'");
    refused(build(LINK(SOURCE, "symbols: {'a;b': 8}"), source), ERR_BAD_ARGUMENT, "'a;b'");
    refused(build_with(&(Setup){"sm_100"}, LINK(SOURCE, "symbols: {table: 8, one: 8}"), source),
            ERR_UNSUPPORTED, "sm_100");
}

static long registers_used(const Outcome *outcome) {
    const char *used = strstr(field_text(built(outcome), "log"), "Used ");
    assert_non_null(used);
    return strtol(used + strlen("Used "), NULL, 10);
}

TEST(jit_bounds_the_registers) {
    Str ptx = compiled(busy_source, "-w", "ptx");
#define REGISTERS(jit) registers_used(build(LOAD("jit: {verbose: true, " jit "}"), BYTES(ptx)))
    check_int(REGISTERS(""), >, 64);
    check_int(REGISTERS("max_registers: 40"), <=, 40);
    check_int(REGISTERS("threads_per_block: 1024"), <=, 64);
    check_int(REGISTERS("max_threads_per_block: 512, min_blocks_per_sm: 4"), <=, 32);
    check_int(
        registers_used(build(LINK(SOURCE, "jit: {verbose: true, max_registers: 40}"), busy_source)),
        <=, 40);
}

/* The machine code of the one kernel, since the rest of a cubin records the options anyway. */
static Str kernel_code(const Outcome *outcome) {
    Str cubin = map_str(built(outcome), "cubin");
    Elf64_Ehdr header;
    memcpy(&header, cubin.data, sizeof header);
    for (size_t i = header.e_shnum; i-- > 0;) {
        Elf64_Shdr section;
        memcpy(&section, cubin.data + header.e_shoff + i * sizeof section, sizeof section);
        if (section.sh_flags & SHF_EXECINSTR)
            return (Str){cubin.data + section.sh_offset, section.sh_size};
    }
    test_fail("the cubin has no code");
}

TEST(jit_changes_the_code) {
#define LINKED(jit) build(LINK(SOURCE, "jit: {" jit "}"), arithmetic_source)
#define PTX_OF(jit) field_text(built(LINKED(jit)), "ptx")
    check_text(PTX_OF(""), "div.rn.f32", "sqrt.rn.f32", "fma.rn.f32");
    check_text(PTX_OF("prec_div: false, ftz: true"), "div.full.ftz.f32");
    check_text(PTX_OF("prec_sqrt: false, lto: true"), "sqrt.approx.f32");
    assert_null(strstr(PTX_OF("fma: false"), "fma."));
    check_text(PTX_OF("target: sm_90a"), ".target sm_90a");
    assert_true(
        bytes_contain(map_str(built(LINKED("line_info: true")), "cubin"), ".debug_line", 11));
    assert_true(bytes_contain(map_str(built(LINKED("debug: true")), "cubin"), ".debug_info", 11));

    Str ptx = compiled("__global__ void k(float *p) { p[threadIdx.x] *= p[99]; }", "-w", "ptx");
#define CODE_OF(jit) kernel_code(build(LOAD("jit: {" jit "}"), BYTES(ptx)))
    Str plain = CODE_OF("");
    assert_true(str_equal(plain, CODE_OF("optimization_level: 4, cache_mode: none")));
    assert_false(str_equal(plain, CODE_OF("optimization_level: 0")));
    assert_false(str_equal(plain, CODE_OF("cache_mode: cg")));
    built(LINKED("position_independent: true, override_directives: true, max_registers: 32"));
}

TEST(jit_drops_what_is_not_referenced) {
    static const char source[] = "__device__ int kept, spare;\n"
                                 "__global__ void wanted() {} __global__ void other() {}\n";
    Value artifact = built(build(LINK(SOURCE, "jit: {lto: true, referenced_kernels: [wanted], "
                                              "referenced_variables: [kept]}"),
                                 source));
    artifact_symbol(artifact, "kernels", "wanted");
    artifact_symbol(artifact, "globals", "kept");
    check_int(value_count(artifact, "kernels") + value_count(artifact, "globals"), ==, 2);
    artifact =
        built(build(LINK(SOURCE, "jit: {lto: true, optimize_unused_variables: true}"), source));
    check_int(value_count(artifact, "globals"), ==, 0);
}

TEST(bad_jit_options_are_named) {
#define REFUSED(jit, ...) refused(LINKED(jit), ERR_BAD_ARGUMENT, "jit", __VA_ARGS__)
    REFUSED("typo: 1", "unknown field 'typo'");
    REFUSED("max_registers: 256", "max_registers", "1 to 255");
    REFUSED("threads_per_block: 0", "threads_per_block");
    REFUSED("debug: yes", "debug", "a boolean");
    REFUSED("cache_mode: all", "cache_mode", "cg");
    REFUSED("target: sm_80", "sm_80", "sm_90");
    REFUSED("referenced_kernels: ['a -o b']", "referenced_kernels");
}

TEST(the_manual_lists_every_driver_option) {
    const char *page = file_text("docs/compiling.md");
    const Enumerator *lists[] = {enumerators_read("CUjit_option_enum", "CU_JIT_"),
                                 enumerators_read("CUlibraryOption_enum", "CU_LIBRARY_")};
    for (size_t i = 0; i < COUNT_OF(lists); i++)
        for (const Enumerator *option = lists[i]; option->name; option++)
            check(strstr(page, text_format("`%s`", option->name)), "%s is not listed",
                  option->name);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(ptx_and_cubins_load),
        cmocka_unit_test(ptx_written_by_hand_is_understood),
        cmocka_unit_test(a_wrong_architecture_is_named),
        cmocka_unit_test(truncated_and_foreign_data_is_refused),
        cmocka_unit_test(damaged_cubins_are_refused_or_described),
        cmocka_unit_test(fatbins_load_however_they_are_compressed),
        cmocka_unit_test(fallback_chooses_within_a_fatbin),
        cmocka_unit_test(any_mix_of_inputs_links),
        cmocka_unit_test(a_fatbin_links),
        cmocka_unit_test(a_failed_link_names_the_cause),
        cmocka_unit_test(statics_of_one_name_stay_apart),
        cmocka_unit_test(a_bound_symbol_becomes_its_address),
        cmocka_unit_test(jit_bounds_the_registers),
        cmocka_unit_test(jit_changes_the_code),
        cmocka_unit_test(jit_drops_what_is_not_referenced),
        cmocka_unit_test(bad_jit_options_are_named),
        cmocka_unit_test(the_manual_lists_every_driver_option),
    };
    return test_main(tests, NULL, NULL);
}
