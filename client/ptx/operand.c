/* Operands: how they are made, printed and checked against a place. */
#include <inttypes.h>
#include <math.h>

#include "client/ptx/program.h"

kiln_ptx_value kiln_ptx_none(void) {
    return (kiln_ptx_value){.kind = VALUE_NONE};
}

kiln_ptx_value kiln_ptx_int(int64_t value) {
    return (kiln_ptx_value){.kind = value < 0 ? VALUE_NEGATIVE : VALUE_NATURAL,
                            .bits = (uint64_t)value};
}

kiln_ptx_value kiln_ptx_uint(uint64_t value) {
    return (kiln_ptx_value){.kind = VALUE_NATURAL, .bits = value};
}

kiln_ptx_value kiln_ptx_float(double value) {
    kiln_ptx_value constant = {.kind = VALUE_FLOAT};
    memcpy(&constant.bits, &value, sizeof value);
    return constant;
}

kiln_ptx_value kiln_ptx_lane(kiln_ptx_value vector, unsigned lane) {
    vector.kind = vector.kind == VALUE_SYMBOL ? VALUE_LANE : VALUE_INVALID;
    vector.bits = lane;
    return vector;
}

kiln_ptx_value kiln_ptx_not(kiln_ptx_value predicate) {
    if (predicate.kind == VALUE_NEGATED)
        predicate.kind = VALUE_SYMBOL;
    else
        predicate.kind = predicate.kind == VALUE_SYMBOL ? VALUE_NEGATED : VALUE_INVALID;
    return predicate;
}

kiln_ptx_value kiln_ptx_at(kiln_ptx_value base, int64_t offset) {
    bool valid = base.kind == VALUE_SYMBOL || base.kind == VALUE_ADDRESS;
    base.kind = valid ? VALUE_ADDRESS : VALUE_INVALID;
    base.bits += (uint64_t)offset;
    return base;
}

double constant_as_double(kiln_ptx_value constant) {
    if (constant.kind == VALUE_NATURAL)
        return (double)constant.bits;
    if (constant.kind == VALUE_NEGATIVE)
        return (double)(int64_t)constant.bits;
    double value;
    memcpy(&value, &constant.bits, sizeof value);
    return value;
}

Symbol *operand_symbol(const kiln_ptx *ptx, kiln_ptx_value value, SymbolKind kind) {
    Symbol *symbol = symbol_of(ptx, value);
    return symbol && value.kind == VALUE_SYMBOL && symbol->kind == kind ? symbol : NULL;
}

kiln_ptx_type kiln_ptx_type_of(const kiln_ptx *ptx, kiln_ptx_value value) {
    const Symbol *symbol = symbol_of(ptx, value);
    bool is_register = symbol && symbol->kind == SYMBOL_REGISTER && value.kind != VALUE_ADDRESS;
    return is_register ? symbol->type : KILN_PTX_VOID;
}

unsigned operand_lanes(const kiln_ptx *ptx, kiln_ptx_value value) {
    const Symbol *symbol = operand_symbol(ptx, value, SYMBOL_REGISTER);
    return symbol ? symbol->lanes : 1;
}

/* Floats are printed as their bits, which is exact and independent of the locale. */
static void constant_print(kiln_ptx_value value, kiln_ptx_type type, Text *text) {
    if (type == KILN_PTX_F32) {
        float narrow = (float)constant_as_double(value);
        uint32_t bits;
        memcpy(&bits, &narrow, sizeof bits);
        text_add(text, "0f%08" PRIX32, bits);
    } else if (type == KILN_PTX_F64) {
        text_add(text, "0d%016" PRIX64, kiln_ptx_float(constant_as_double(value)).bits);
    } else if (value.kind == VALUE_FLOAT) {
        text_add(text, "%#g", constant_as_double(value)); /* reached only by error messages */
    } else if (value.kind == VALUE_NEGATIVE) {
        text_add(text, "%" PRId64, (int64_t)value.bits);
    } else {
        text_add(text, "%" PRIu64, value.bits);
    }
}

void operand_print(const kiln_ptx *ptx, kiln_ptx_value value, kiln_ptx_type type, Text *text) {
    const Symbol *symbol = symbol_of(ptx, value);
    if (value_is_constant(value))
        constant_print(value, type, text);
    else if (!symbol)
        text_add(text, "?");
    else if (value.kind == VALUE_LANE)
        text_add(text, "%s.%c", symbol->name, "xyzw?"[min_u64(value.bits, MAX_LANES)]);
    else if (value.kind == VALUE_ADDRESS && value.bits)
        text_add(text, "[%s+%" PRId64 "]", symbol->name, (int64_t)value.bits);
    else if (value.kind == VALUE_ADDRESS)
        text_add(text, "[%s]", symbol->name);
    else
        text_add(text, "%s%s", value.kind == VALUE_NEGATED ? "!" : "", symbol->name);
}

bool operand_refuse(Text *why, const char *format, ...) {
    va_list args;
    va_start(args, format);
    text_add_list(why, format, args);
    va_end(args);
    return false;
}

bool operand_usable(const kiln_ptx *ptx, kiln_ptx_value value, Text *why) {
    if (value_is_constant(value))
        return true;
    if (value.kind == VALUE_NONE)
        return operand_refuse(why, "is missing");
    if (value.kind == VALUE_INVALID)
        return operand_refuse(why, "is a lane, negation or address of something that has none");
    const Symbol *symbol = symbol_of(ptx, value);
    if (!symbol)
        return operand_refuse(why, "belongs to another builder");
    if (symbol->scope && symbol->scope != ptx->function.scope)
        return operand_refuse(why, "belongs to another function");
    if (symbol->released)
        return operand_refuse(why, "is a released register");
    if (value.kind == VALUE_LANE && (symbol->lanes < 2 || value.bits >= symbol->lanes))
        return operand_refuse(why, "has no lane %" PRIu64, value.bits);
    return true;
}

static bool constant_in_range(kiln_ptx_value value, kiln_ptx_type type) {
    if (type == KILN_PTX_PRED)
        return value.bits <= 1;
    if (type_in(type, REALS)) {
        double real = constant_as_double(value);
        return type == KILN_PTX_F64 || !isinf((float)real) || isinf(real);
    }
    uint64_t largest = UINT64_MAX >> (64 - 8 * type_table[type].size);
    if (value.kind == VALUE_NEGATIVE)
        return type_table[type].family != 'u' && ~value.bits <= largest / 2;
    return value.bits <= (type_table[type].family == 's' ? largest / 2 : largest);
}

static bool constant_fits(kiln_ptx_value value, kiln_ptx_type type, Text *why) {
    if (type == KILN_PTX_F16)
        return operand_refuse(why, "is a constant, which .f16 takes only from a register");
    if (value.kind == VALUE_FLOAT && !type_in(type, REALS))
        return operand_refuse(why, "is a float, but must be .%s", type_name(type));
    return constant_in_range(value, type) ||
           operand_refuse(why, "does not fit .%s", type_name(type));
}

/* PTX's rule: signedness does not matter, and untyped bits go with anything of their size. */
static bool type_serves(kiln_ptx_type have, kiln_ptx_type want, bool may_be_wider) {
    const TypeInfo *a = &type_table[have], *b = &type_table[want];
    bool both_whole = !type_in(have, FLOATS) && !type_in(want, FLOATS);
    if (a->size != b->size)
        return may_be_wider && both_whole && a->size > b->size;
    return have == want || both_whole || a->family == 'b' || b->family == 'b';
}

bool operand_fits(const kiln_ptx *ptx, kiln_ptx_value value, kiln_ptx_type type, unsigned use,
                  Text *why) {
    if (!operand_usable(ptx, value, why))
        return false;
    if (value_is_constant(value) && !(use & USE_WRITE))
        return constant_fits(value, type, why);
    kiln_ptx_type have = kiln_ptx_type_of(ptx, value);
    unsigned lanes = operand_lanes(ptx, value);
    if (have == KILN_PTX_VOID)
        return operand_refuse(why, "must be a .%s register", type_name(type));
    if (value.kind == VALUE_NEGATED && !(use & USE_NEGATED))
        return operand_refuse(why, "cannot be negated here");
    if (lanes > 1 && !(use & USE_VECTOR))
        return operand_refuse(why, "is a vector; pass one of its lanes");
    if ((use & USE_WRITE) && symbol_of(ptx, value)->read_only)
        return operand_refuse(why, "is a loop's counter, which is read-only");
    return type_serves(have, type, (use & USE_WIDER) && lanes == 1) ||
           operand_refuse(why, "is .%s, but must be .%s", type_name(have), type_name(type));
}

bool operand_require(kiln_ptx *ptx, kiln_ptx_value value, kiln_ptx_type type, unsigned use,
                     const char *what, const char *role) {
    CLEANUP(text_clear) Text why = {0};
    if (operand_fits(ptx, value, type, use, &why))
        return true;
    CLEANUP(text_clear) Text shown = {0};
    operand_print(ptx, value, KILN_PTX_VOID, &shown);
    return program_fail(ptx, what, "the %s (%s) %s", role, text_string(&shown), text_string(&why));
}
