#include "tests/ptx/programs.h"

static void builder_free(void *p) {
    kiln_ptx_free(p);
}

kiln_ptx *builder_new(void) {
    kiln_ptx *p = kiln_ptx_new();
    test_defer(builder_free, p);
    return p;
}

const char *builder_render(kiln_ptx *p, const char *target) {
    const char *text = kiln_ptx_render(p, target);
    check(text, "the builder refused: %s", kiln_ptx_error(p));
    return text;
}

static kiln_ptx_value count_turns(kiln_ptx *p, uint32_t from, kiln_ptx_type type,
                                  kiln_ptx_value start, kiln_ptx_value stop, kiln_ptx_value step) {
    kiln_ptx_value count = REG_WITH(U32, INT(from));
    kiln_ptx_loop(p, type, start, stop, step);
    OP("add", count, count, INT(1));
    kiln_ptx_end(p);
    return count;
}

static kiln_ptx_value down_from_five(kiln_ptx *p) {
    return count_turns(p, 0, KILN_PTX_U32, INT(5), INT(0), INT(-1));
}

static kiln_ptx_value up_to_four(kiln_ptx *p) {
    return count_turns(p, 1, KILN_PTX_S32, INT(0), INT(4), INT(1));
}

static kiln_ptx_value float_registers(kiln_ptx *p) {
    return count_turns(p, 0, KILN_PTX_F32, REG_WITH(F32, INT(2)), REG_WITH(F32, INT(4)), INT(1));
}

static kiln_ptx_value float_down(kiln_ptx *p) {
    return count_turns(p, 0, KILN_PTX_F64, INT(1), INT(0), REG_WITH(F64, REAL(-0.25)));
}

static kiln_ptx_value empty_range(kiln_ptx *p) {
    return count_turns(p, 7, KILN_PTX_S64, INT(3), INT(3), INT(1));
}

static kiln_ptx_value zero_step(kiln_ptx *p) {
    return count_turns(p, 7, KILN_PTX_S32, INT(9), INT(0), REG_WITH(S32, INT(0)));
}

static kiln_ptx_value near_the_limit(kiln_ptx *p) {
    return count_turns(p, 0, KILN_PTX_S32, INT(INT32_MAX - 10), INT(INT32_MAX), INT(4));
}

static kiln_ptx_value signed_step(kiln_ptx *p) {
    return count_turns(p, 0, KILN_PTX_U16, INT(10), INT(0), REG_WITH(S16, INT(-3)));
}

static kiln_ptx_value nest(kiln_ptx *p) {
    kiln_ptx_value count = REG_WITH(U32, INT(0));
    kiln_ptx_loop(p, KILN_PTX_U32, INT(0), INT(3), INT(1));
    kiln_ptx_loop(p, KILN_PTX_U32, INT(0), INT(4), INT(1));
    OP("add", count, count, INT(1));
    kiln_ptx_end(p);
    kiln_ptx_end(p);
    return count;
}

/* 0 + 1 + 3 + 4 */
static kiln_ptx_value early_exits(kiln_ptx *p) {
    kiln_ptx_value sum = REG_WITH(U32, INT(0)), test = REG(PRED);
    kiln_ptx_value i = kiln_ptx_loop(p, KILN_PTX_U32, INT(0), INT(100), INT(1));
    OP("setp.eq", test, i, INT(2));
    kiln_ptx_continue(p, test);
    OP("setp.lt", test, i, INT(5));
    kiln_ptx_if(p, test);
    OP("add", sum, sum, i);
    kiln_ptx_else(p);
    kiln_ptx_break(p, NONE);
    kiln_ptx_end(p);
    kiln_ptx_end(p);
    return sum;
}

/* 300 - 2, by way of every state space. */
static kiln_ptx_value variables(kiln_ptx *p) {
    kiln_ptx_value big =
        kiln_ptx_variable(p, KILN_PTX_CONST, KILN_PTX_S32, "big", 2, (int32_t[]){1, 300});
    kiln_ptx_value small =
        kiln_ptx_variable(p, KILN_PTX_GLOBAL, KILN_PTX_S8, "small", 2, (int8_t[]){1, -2});
    kiln_ptx_value stack = kiln_ptx_variable(p, KILN_PTX_LOCAL, KILN_PTX_S32, "stack", 4, NULL);
    kiln_ptx_value a = REG(S32), b = REG(S32);
    OP("ld", a, AT(big, 4));
    OP("ld", b, AT(small, 1));
    OP("st", AT(stack, 8), b);
    OP("ld.local", b, AT(REG_WITH(U64, stack), 8));
    OP("add", a, a, b);
    return a;
}

const Counter counters[] = {
    {"down_from_five", down_from_five, 5},
    {"up_to_four", up_to_four, 5},
    {"float_registers", float_registers, 2},
    {"float_down", float_down, 4},
    {"empty_range", empty_range, 7},
    {"zero_step", zero_step, 7},
    {"near_the_limit", near_the_limit, 3},
    {"signed_step", signed_step, 4},
    {"nest", nest, 12},
    {"early_exits", early_exits, 8},
    {"variables", variables, 298},
};
const size_t counter_count = COUNT_OF(counters);

static void build_add_one(kiln_ptx *p) {
    kiln_ptx_kernel(p, "add_one");
    kiln_ptx_value a = PARAM(F32, "a"), b = PARAM(F32, "b"), out = PARAM(U64, "out");
    kiln_ptx_value sum = REG_WITH(F32, REAL(1));
    OP("add", sum, sum, a);
    OP("add", sum, sum, b);
    OP("st.global", AT(out, 0), sum);
    kiln_ptx_end(p);
}

static void build_saxpy(kiln_ptx *p) {
    kiln_ptx_kernel(p, "saxpy");
    kiln_ptx_value n = PARAM(U32, "n"), a = PARAM(F32, "a"), x = PARAM(U64, "x"),
                   y = PARAM(U64, "y");
    kiln_ptx_value i = kiln_ptx_special(p, "tid.x"), past = REG(PRED), xi = REG(F32), yi = REG(F32);
    OP("mad.lo", i, kiln_ptx_special(p, "ctaid.x"), kiln_ptx_special(p, "ntid.x"), i);
    OP("setp.ge", past, i, n);
    kiln_ptx_op_if(p, past, "ret");
    OP("mad.wide", x, i, INT(4), x);
    OP("mad.wide", y, i, INT(4), y);
    OP("ld.global.nc", xi, AT(x, 0));
    OP("ld.global", yi, AT(y, 0));
    OP("fma.rn", yi, a, xi, yi);
    OP("st.global", AT(y, 0), yi);
    kiln_ptx_end(p);
}

static void build_reverse(kiln_ptx *p) {
    kiln_ptx_kernel(p, "reverse");
    kiln_ptx_value data = PARAM(U64, "data"), bias = PARAM(S8, "bias");
    kiln_ptx_value pair = kiln_ptx_variable(p, KILN_PTX_PARAM, KILN_PTX_F32, "pair", 2, NULL);
    kiln_ptx_value tile = kiln_ptx_variable(p, KILN_PTX_SHARED, KILN_PTX_F32, "tile", 128, NULL);
    kiln_ptx_value i = kiln_ptx_special(p, "tid.x"), base = REG_WITH(U64, tile), slot = REG(U64);
    kiln_ptx_value v = kiln_ptx_vector(p, KILN_PTX_F32, 4, NULL), scale = REG(F32),
                   shift = REG(F32);
    OP("mad.wide", data, i, INT(16), data);
    OP("ld.global", v, AT(data, 0));
    OP("mad.wide", slot, i, INT(16), base);
    OP("st.shared", AT(slot, 0), v);
    OP("bar.sync", INT(0));
    OP("sub", i, INT(31), i);
    OP("mad.wide", slot, i, INT(16), base);
    OP("ld.shared", v, AT(slot, 0));
    OP("ld", scale, AT(pair, 4));
    OP("cvt.rn", shift, bias);
    OP("fma.rn", kiln_ptx_lane(v, 0), kiln_ptx_lane(v, 0), scale, shift);
    OP("st.global", AT(data, 0), v);
    kiln_ptx_end(p);
}

void build_kernels(kiln_ptx *p) {
    for (size_t i = 0; i < counter_count; i++) {
        kiln_ptx_kernel(p, counters[i].name);
        kiln_ptx_value out = PARAM(U64, "out");
        OP("st.global", AT(out, 0), counters[i].build(p));
        kiln_ptx_end(p);
    }
    build_add_one(p);
    build_saxpy(p);
    build_reverse(p);
}

void build_blend(kiln_ptx *p) {
    kiln_ptx_function(p, "blend", KILN_PTX_F32);
    kiln_ptx_value a = PARAM(F32, "a"), b = PARAM(F64, "b"), k = PARAM(S32, "k");
    kiln_ptx_value factor = REG(F32), term = REG(F32);
    OP("cvt.rn", factor, k);
    OP("cvt.rn", term, b);
    OP("fma.rn", a, a, factor, term);
    kiln_ptx_return(p, a);
    kiln_ptx_end(p);
}

void build_use_twice(kiln_ptx *p) {
    kiln_ptx_value twice =
        kiln_ptx_extern(p, "twice", KILN_PTX_F32, (kiln_ptx_type[]){KILN_PTX_F32}, 1);
    kiln_ptx_kernel(p, "use_twice");
    kiln_ptx_value data = PARAM(U64, "data"), x = REG(F32);
    OP("ld.global", x, AT(data, 0));
    kiln_ptx_call(p, x, twice, LIST(x));
    OP("st.global", AT(data, 0), x);
    kiln_ptx_end(p);
}
