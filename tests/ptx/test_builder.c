/* What the builder prints, and what it refuses. */
#include <math.h>

#include "tests/ptx/programs.h"

/* Each use starts a fresh builder, inside the kernel `k`. */
#define REFUSED(call, ...)                           \
    do {                                             \
        kiln_ptx *p = kernel_open();                 \
        call;                                        \
        check_refused(p, #call, WORDS(__VA_ARGS__)); \
    } while (0)
#define PRINTS(expected, opcode, ...) \
    check_printed(p, kiln_ptx_format(p, NONE, opcode, LIST(__VA_ARGS__)), expected)
#define VARIABLE(space, type, count) \
    kiln_ptx_variable(p, KILN_PTX_##space, KILN_PTX_##type, "v", count, NULL)
#define LOOP(type, start, stop, step) kiln_ptx_loop(p, KILN_PTX_##type, start, stop, step)

static kiln_ptx *kernel_open(void) {
    kiln_ptx *p = builder_new();
    kiln_ptx_kernel(p, "k");
    return p;
}

static void check_refused(kiln_ptx *p, const char *call, const char *const *words) {
    check(kiln_ptx_error(p), "this was accepted: %s", call);
    check_text_at(__FILE__, __LINE__, kiln_ptx_error(p), words);
    assert_null(kiln_ptx_render(p, NULL));
}

static void check_printed(const kiln_ptx *p, const char *text, const char *expected) {
    check(text, "%s was refused: %s", expected, kiln_ptx_error(p));
    assert_string_equal(text, expected);
}

TEST(test_program_is_readable) {
    kiln_ptx *p = kernel_open();
    kiln_ptx_value out = PARAM(U64, "out"), positive = REG(PRED), x = REG_WITH(F32, REAL(1.5));
    OP("setp.gt", positive, x, INT(0));
    kiln_ptx_if(p, positive);
    OP("st.global", AT(out, 8), x);
    kiln_ptx_end(p);
    kiln_ptx_raw(p, "prefetch.global.L2 %1; // %0", LIST(x, AT(out, -4)));
    kiln_ptx_end(p);
    assert_string_equal(builder_render(p, "sm_90"),
                        ".version 7.8\n"
                        ".target sm_90\n"
                        ".address_size 64\n"
                        "\n"
                        ".visible .entry k(\n"
                        "    .param .u64 out)\n"
                        "{\n"
                        "    .reg .pred %pred_<1>;\n"
                        "    .reg .u64 %u64_<1>;\n"
                        "    .reg .f32 %f32_<1>;\n"
                        "\n"
                        "    ld.param.u64 %u64_0, [out];\n"
                        "    mov.f32 %f32_0, 0f3FC00000;\n"
                        "    setp.gt.f32 %pred_0, %f32_0, 0f00000000;\n"
                        "        @!%pred_0 bra $skip_0;\n"
                        "        st.global.f32 [%u64_0+8], %f32_0;\n"
                        "$skip_0:\n"
                        "    prefetch.global.L2 [%u64_0+-4]; // %f32_0\n"
                        "    ret;\n"
                        "}\n");
    check_text(builder_render(p, NULL), ".version 7.0\n.target sm_75\n");
    kiln_ptx_require_version(p, 8, 3);
    check_text(builder_render(p, "sm_80"), ".version 8.3\n.target sm_80\n");
}

TEST(test_operands_complete_the_opcode) {
    kiln_ptx *p = kernel_open();
    kiln_ptx_value s = REG(S32), u = REG(U32), wide = REG(S64), f = REG(F32), h = REG(F16);
    kiln_ptx_value pair = kiln_ptx_vector(p, KILN_PTX_F64, 2, NULL),
                   bytes = VARIABLE(SHARED, U8, 64);
    PRINTS("mul.wide.s32 %s64_0, %s32_0, -3;", "mul.wide", wide, s, INT(-3));
    PRINTS("add.rz.ftz.sat.f32 %f32_0, %f32_0, 0f40000000;", "add.sat.f32.ftz.rz", f, f, INT(2));
    PRINTS("shl.b32 %s32_0, %s32_0, %u32_0;", "shl", s, s, u);
    PRINTS("shr.s32 %s32_0, %s32_0, 1;", "shr", s, s, INT(1));
    PRINTS("max.u32 %u32_0, %s32_0, %u32_0;", "max.u32", u, s, u);
    PRINTS("cvt.rzi.s32.f32 %s32_0, %f32_0;", "cvt.rzi", s, f);
    PRINTS("mov.b16 %f16_0, %f16_0;", "mov", h, h);
    PRINTS("mov.b32 %u32_0, %f32_0;", "mov.b32", u, f);
    PRINTS("ld.shared.u8 %u32_0, [v+63];", "ld", u, AT(AT(bytes, 60), 3));
    PRINTS("ld.shared.u32 %u32_0, [v+60];", "ld.u32", u, AT(bytes, 60));
    PRINTS("st.global.v2.f64 [%s64_0], %v2f64_0;", "st.global", AT(wide, 0), pair);
    PRINTS("neg.f64 %v2f64_0.y, 0dBFF0000000000000;", "neg", kiln_ptx_lane(pair, 1), REAL(-1));
    check_printed(p, kiln_ptx_format(p, kiln_ptx_not(REG(PRED)), "exit", NULL, 0),
                  "@!%pred_0 exit;");
    kiln_ptx_end(p);
    assert_null(strstr(builder_render(p, NULL), "mul"));
}

TEST(test_first_error_is_kept_with_its_instruction) {
    kiln_ptx *p = kernel_open();
    kiln_ptx_value x = REG_WITH(F32, INT(0)), n = REG(U32);
    assert_null(kiln_ptx_error(p));
    OP("add.f32", x, x, n);
    OP("nonsense");
    build_kernels(p);
    assert_null(kiln_ptx_render(p, NULL));
    assert_string_equal(kiln_ptx_error(p),
                        "kernel k, instruction 2: add.f32 %f32_0, %f32_0, %u32_0: "
                        "operand 3 is .u32, but must be .f32");
}

TEST(test_null_builder_reports_memory) {
    build_kernels(NULL);
    build_blend(NULL);
    build_use_twice(NULL);
    assert_null(kiln_ptx_render(NULL, NULL));
    assert_string_equal(kiln_ptx_error(NULL), "out of memory");
    kiln_ptx_free(NULL);
}

TEST(test_bad_instructions) {
    REFUSED(OP("frob", REG(U32)), "frob %u32_0", "no such instruction");
    REFUSED(OP(NULL), "no such instruction");
    REFUSED(OP("add", REG(U32), INT(1)), "takes 3 operands, not 2");
    REFUSED(OP("mul", REG(U32), INT(1), INT(2)), "needs one", "lo|hi");
    REFUSED(OP("add.rn.rz", REG(F32), INT(1), INT(2)), "only one");
    REFUSED(OP("add.wide", REG(U32), INT(1), INT(2)), ".wide does not apply");
    REFUSED(OP("add.rn", REG(U32), INT(1), INT(2)), "no such form for .u32");
    REFUSED(OP("shl", REG(F32), REG(F32), INT(2)), "no such form for .f32");
    REFUSED(OP("cvt", REG(F32), REG(U32)), "needs one", "rn|rz");
    REFUSED(OP("setp.lt", REG(PRED), REG(U32), REG(S32)), "mixes signed and unsigned");
    REFUSED(OP("setp.lt", REG(PRED), INT(1), INT(2)), "no register gives the type");
    REFUSED(OP("mul.wide", REG(U32), REG(U32), INT(2)), "operand 1 is .u32, but must be .u64");
    REFUSED(OP("mov.u32", INT(1), INT(2)), "operand 1 must be a .u32 register");
    REFUSED(OP("mov", REG(U32), REAL(1)), "operand 2 is a float");
    REFUSED(OP("mov", REG(U32), INT(-1)), "does not fit .u32");
    REFUSED(OP("mov", REG(S16), INT(32768)), "does not fit .s16");
    REFUSED(OP("mov", REG(F32), REAL(1e39)), "does not fit .f32");
    REFUSED(OP("bar.sync", INT(16)), "below 16");
    REFUSED(OP("bra", REG(U64)), "must be a label");
    REFUSED(kiln_ptx_op_if(p, REG(U32), "exit"), "@%u32_0 exit", "guard", ".pred");
    REFUSED(kiln_ptx_raw(p, "mov.u32 %0, %1;", LIST(REG(U32))), "%1 is missing");
}

TEST(test_bad_memory_accesses) {
    REFUSED(OP("ld", REG(U32), REG(U64)), "must be an address");
    REFUSED(OP("ld", REG(U32), AT(REG(U32), 0)), "64-bit");
    REFUSED(OP("ld", REG(U32), AT(INT(64), 0)), "address of something");
    REFUSED(OP("ld", REG(U32), AT(REG(U64), INT64_C(1) << 32)), "beyond 32 bits");
    REFUSED(OP("ld.global", REG(U32), AT(VARIABLE(SHARED, U32, 4), 0)), "is in .shared");
    REFUSED(OP("ld", REG(U32), AT(VARIABLE(SHARED, U32, 4), 16)), "outside", "16 bytes");
    REFUSED(OP("ld", REG(U32), AT(VARIABLE(SHARED, U32, 4), 2)), "not aligned");
    REFUSED(OP("st", AT(VARIABLE(CONST, U32, 4), 0), REG(U32)), ".const does not apply");
    REFUSED(OP("ld.v4", REG(F32), AT(REG(U64), 0)), "no operand is a .v4");
    REFUSED(OP("ld", REG(F32), AT(VARIABLE(SHARED, U32, 4), 0)), "is .f32, but must be .u32");
    REFUSED(VARIABLE(LOCAL, U32, 0), "not 0");
    REFUSED(VARIABLE(GLOBAL, PRED, 1), ".pred");
    REFUSED(kiln_ptx_variable(p, KILN_PTX_SHARED, KILN_PTX_U8, "v", 1, ""), "no initial value");
}

TEST(test_bad_registers) {
    kiln_ptx_value r;
    REFUSED((r = REG(U32), kiln_ptx_release(p, r), REG(U32), OP("mov", r, INT(1))), "mov %u32_0, 1",
            "released");
    REFUSED((r = REG(U32), kiln_ptx_release(p, r), kiln_ptx_release(p, r)), "released");
    REFUSED(OP("mov", r, INT(1)), "another builder");
    REFUSED((r = REG(U32), kiln_ptx_end(p), kiln_ptx_kernel(p, "j"), OP("mov", r, INT(1))),
            "kernel j", "another function");
    REFUSED(REG(U8), ".u8");
    REFUSED(kiln_ptx_register(p, (kiln_ptx_type)99), ".unknown");
    REFUSED(REG_WITH(U32, REG(F32)), "initial value", "must be .u32");
    REFUSED(kiln_ptx_vector(p, KILN_PTX_F64, 4, NULL), "128 bits");
    REFUSED((r = kiln_ptx_vector(p, KILN_PTX_F32, 2, NULL), OP("neg", r, r)), "is a vector");
    REFUSED((r = kiln_ptx_vector(p, KILN_PTX_F32, 2, NULL), OP("mov", kiln_ptx_lane(r, 2), INT(0))),
            "no lane 2");
    REFUSED(kiln_ptx_special(p, "tid"), "%tid is not");
}

TEST(test_bad_control_flow) {
    kiln_ptx_value r;
    REFUSED((OP("bra", kiln_ptx_label(p, "out")), OP("exit"), kiln_ptx_end(p)),
            "instruction 1: bra $out_0", "never placed");
    REFUSED((r = kiln_ptx_label(p, NULL), kiln_ptx_place(p, r), kiln_ptx_place(p, r)),
            "already placed");
    REFUSED(LOOP(S32, INT(0), INT(4), INT(0)), "loop", "step is zero");
    REFUSED(LOOP(F32, INT(0), INT(4), REAL(1e-60)), "step is zero");
    REFUSED(LOOP(F32, INT(0), INT(4), REAL(NAN)), "not finite");
    REFUSED(LOOP(S32, INT(0), INT(4), REAL(0.5)), "step", "is a float");
    REFUSED(LOOP(U32, INT(4), INT(-1), INT(-1)), "stop (-1) does not fit .u32");
    REFUSED(LOOP(B32, INT(0), INT(4), INT(1)), ".b32");
    REFUSED(OP("mov", LOOP(S32, INT(0), INT(4), INT(1)), INT(0)), "read-only");
    REFUSED((r = LOOP(S32, INT(0), INT(4), INT(1)), kiln_ptx_end(p), REG_WITH(S32, r)), "released");
    REFUSED((LOOP(S32, INT(0), INT(4), INT(1)), kiln_ptx_render(p, NULL)),
            "loop or if has not been ended");
    REFUSED(kiln_ptx_break(p, NONE), "no loop");
    REFUSED(kiln_ptx_else(p), "not an if");
    REFUSED(kiln_ptx_if(p, REG(U32)), "condition", ".pred");
    REFUSED((kiln_ptx_end(p), kiln_ptx_end(p)), "no kernel or function is open");
}

static kiln_ptx_value function_open(kiln_ptx *p) {
    kiln_ptx_end(p);
    kiln_ptx_value f = kiln_ptx_function(p, "f", KILN_PTX_F32);
    PARAM(S32, "n");
    return f;
}

TEST(test_bad_functions_and_targets) {
    kiln_ptx_value f;
    REFUSED(kiln_ptx_kernel(p, "inner"), "do not nest");
    REFUSED(PARAM(U32, "a b"), "\"a b\" is not a C identifier");
    REFUSED(PARAM(U32, NULL), "not a C identifier");
    REFUSED((PARAM(U32, "v"), VARIABLE(GLOBAL, U32, 1)), "\"v\" is already in use");
    REFUSED(kiln_ptx_return(p, INT(1)), "no result");
    REFUSED((function_open(p), PARAM(U8, "c")), "32 or 64 bits");
    REFUSED((function_open(p), kiln_ptx_end(p)), "function f", "never returns");
    REFUSED((function_open(p), OP("ret")), "has a result");
    REFUSED((function_open(p), kiln_ptx_return(p, REG(F64))), "must be .f32");
    REFUSED(kiln_ptx_call(p, NONE, function_open(p), NULL, 0), "call f",
            "takes 1 arguments, not 0");
    REFUSED((f = function_open(p), kiln_ptx_call(p, NONE, f, LIST(REG(F32)))), "call f",
            "must be .s32");
    REFUSED((kiln_ptx_end(p), kiln_ptx_render(p, "sm_9")), "\"sm_9\" is not a target", "sm_90");
    REFUSED((OP("redux.sync.add", REG(U32), INT(1), INT(1)), kiln_ptx_end(p),
             kiln_ptx_render(p, "sm_75")),
            "instruction 1: redux.sync.add.u32", "needs sm_80");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_program_is_readable),
        cmocka_unit_test(test_operands_complete_the_opcode),
        cmocka_unit_test(test_first_error_is_kept_with_its_instruction),
        cmocka_unit_test(test_null_builder_reports_memory),
        cmocka_unit_test(test_bad_instructions),
        cmocka_unit_test(test_bad_memory_accesses),
        cmocka_unit_test(test_bad_registers),
        cmocka_unit_test(test_bad_control_flow),
        cmocka_unit_test(test_bad_functions_and_targets),
    };
    return test_main(tests, NULL, NULL);
}
