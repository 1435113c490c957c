/* Counted loops.
 *
 * The obvious loop, which adds the step and compares with `stop`, may never end: an integer wraps
 * around when `stop` is near its type's limit, and a large float absorbs a small step. So an
 * integer loop counts down the unsigned distance that is left, and a float loop computes its
 * counter as start + turn * step, which also keeps rounding errors from adding up. */
#include <math.h>

#include "client/ptx/program.h"

/* What lies between the counter and `stop`, in rising order whichever way the loop runs. */
typedef struct {
    kiln_ptx_value low, high;
    kiln_ptx_value ahead; /* the predicate that there is a turn to run */
} Span;

static kiln_ptx_type type_as(kiln_ptx_type type, char family) {
    return type_with(family, type_table[type].size);
}

static bool constant_step_valid(kiln_ptx *ptx, kiln_ptx_type type, kiln_ptx_value step) {
    if (type_in(type, INTEGERS))
        type = type_as(type, step.kind == VALUE_NEGATIVE ? 's' : 'u');
    if (!operand_require(ptx, step, type, USE_READ, "loop", "step"))
        return false;
    double value = constant_as_double(step);
    if (type == KILN_PTX_F32 ? (float)value == 0 : value == 0)
        return program_fail(ptx, "loop", "the step is zero");
    return isfinite(value) || program_fail(ptx, "loop", "the step is not finite");
}

static bool loop_valid(kiln_ptx *ptx, kiln_ptx_type type, kiln_ptx_value start, kiln_ptx_value stop,
                       kiln_ptx_value step) {
    if (!program_in_function(ptx, "loop"))
        return false;
    if (!type_in(type, INTEGERS | REALS))
        return program_fail(ptx, "loop", "a counter cannot have the type .%s", type_name(type));
    return operand_require(ptx, start, type, USE_READ, "loop", "start") &&
           operand_require(ptx, stop, type, USE_READ, "loop", "stop") &&
           (value_is_constant(step) ? constant_step_valid(ptx, type, step)
                                    : operand_require(ptx, step, type, USE_READ, "loop", "step"));
}

/* A value that the loop's body can neither change nor release. */
static kiln_ptx_value snapshot(kiln_ptx *ptx, kiln_ptx_type type, kiln_ptx_value value) {
    return value_is_constant(value) ? value : kiln_ptx_register_with(ptx, type, value);
}

static Span loop_span(kiln_ptx *ptx, const Block *loop) {
    Span span = {loop->counter, loop->stop, kiln_ptx_register(ptx, KILN_PTX_PRED)};
    if (value_is_constant(loop->step)) {
        if (constant_as_double(loop->step) < 0)
            span = (Span){loop->stop, loop->counter, span.ahead};
        kiln_ptx_op(ptx, "setp.lt", span.ahead, span.low, span.high);
        return span;
    }
    kiln_ptx_value rising = kiln_ptx_register(ptx, KILN_PTX_PRED), zero = kiln_ptx_int(0);
    span.low = kiln_ptx_register(ptx, loop->type);
    span.high = kiln_ptx_register(ptx, loop->type);
    kiln_ptx_op(ptx, "setp.gt", rising, loop->step, zero);
    kiln_ptx_op(ptx, "selp", span.low, loop->counter, loop->stop, rising);
    kiln_ptx_op(ptx, "selp", span.high, loop->stop, loop->counter, rising);
    kiln_ptx_op(ptx, "setp.lt", span.ahead, span.low, span.high);
    kiln_ptx_op(ptx, "setp.ne.and", span.ahead, loop->step, zero, span.ahead); /* false for NaN */
    return span;
}

static kiln_ptx_value step_magnitude(kiln_ptx *ptx, kiln_ptx_type type, kiln_ptx_value step) {
    if (value_is_constant(step))
        return kiln_ptx_uint(step.kind == VALUE_NEGATIVE ? -step.bits : step.bits);
    if (!type_in(kiln_ptx_type_of(ptx, step), SIGNED))
        return step;
    /* The lowest signed value is its own abs, which is right when read as unsigned. */
    kiln_ptx_value magnitude = kiln_ptx_register(ptx, type_as(type, 'u'));
    kiln_ptx_op(ptx, "abs", magnitude, step);
    return magnitude;
}

/* Emits `name` on unsigned integers, for which wrapping around is as good as signed arithmetic. */
static void unsigned_op(kiln_ptx *ptx, const char *name, kiln_ptx_type type, kiln_ptx_value result,
                        kiln_ptx_value a, kiln_ptx_value b) {
    CLEANUP(text_clear) Text opcode = {0};
    text_add(&opcode, "%s.%s", name, type_name(type_as(type, 'u')));
    ptx->error.failed |= opcode.failed;
    kiln_ptx_op(ptx, text_string(&opcode), result, a, b);
}

static void loop_enter(kiln_ptx *ptx, Block *loop) {
    bool is_float = type_in(loop->type, REALS);
    if (is_float) {
        loop->turn = kiln_ptx_register_with(ptx, KILN_PTX_U64, kiln_ptx_int(0));
        kiln_ptx_place(ptx, loop->top);
    }
    Span span = loop_span(ptx, loop);
    kiln_ptx_op_if(ptx, kiln_ptx_not(span.ahead), "bra", loop->end);
    if (!is_float) {
        loop->stride = step_magnitude(ptx, loop->type, loop->step);
        loop->left = kiln_ptx_register(ptx, type_as(loop->type, 'u'));
        kiln_ptx_op(ptx, "sub", loop->left, span.high, span.low);
        kiln_ptx_place(ptx, loop->top);
    }
}

kiln_ptx_value kiln_ptx_loop(kiln_ptx *ptx, kiln_ptx_type type, kiln_ptx_value start,
                             kiln_ptx_value stop, kiln_ptx_value step) {
    Block *loop =
        loop_valid(ptx, type, start, stop, step) ? block_open(ptx, BLOCK_LOOP, "done") : NULL;
    if (!loop)
        return kiln_ptx_none();
    kiln_ptx_type step_type = kiln_ptx_type_of(ptx, step);
    loop->type = type;
    loop->top = kiln_ptx_label(ptx, "loop");
    loop->next = kiln_ptx_label(ptx, "next");
    loop->counter = kiln_ptx_register_with(ptx, type, start);
    if (type_in(type, REALS))
        loop->start = snapshot(ptx, type, start);
    loop->stop = snapshot(ptx, type, stop);
    loop->step = snapshot(ptx, type_in(step_type, INTEGERS) ? step_type : type, step);
    loop_enter(ptx, loop);
    if (program_ok(ptx))
        symbol_of(ptx, loop->counter)->read_only = true;
    return loop->counter;
}

static void integer_advance(kiln_ptx *ptx, const Block *loop) {
    kiln_ptx_value again = kiln_ptx_register(ptx, KILN_PTX_PRED);
    kiln_ptx_op(ptx, "setp.gt", again, loop->left, loop->stride);
    kiln_ptx_op(ptx, "sub", loop->left, loop->left, loop->stride);
    if (loop->step.kind == VALUE_NEGATIVE)
        unsigned_op(ptx, "sub", loop->type, loop->counter, loop->counter, loop->stride);
    else
        unsigned_op(ptx, "add", loop->type, loop->counter, loop->counter, loop->step);
    kiln_ptx_op_if(ptx, again, "bra", loop->top);
}

static void float_advance(kiln_ptx *ptx, const Block *loop) {
    kiln_ptx_op(ptx, "add", loop->turn, loop->turn, kiln_ptx_int(1));
    kiln_ptx_op(ptx, "cvt.rn", loop->counter, loop->turn);
    kiln_ptx_op(ptx, "fma.rn", loop->counter, loop->counter, loop->step, loop->start);
    kiln_ptx_op(ptx, "bra", loop->top);
}

void loop_close(kiln_ptx *ptx, const Block *loop) {
    Symbol *counter = symbol_of(ptx, loop->counter);
    counter->read_only = false;
    kiln_ptx_place(ptx, loop->next);
    if (type_in(loop->type, REALS))
        float_advance(ptx, loop);
    else
        integer_advance(ptx, loop);
    counter->released = true;
}
