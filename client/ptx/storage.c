/* Registers and variables. */
#include <inttypes.h>

#include "client/ptx/program.h"

enum { VECTOR_BYTES = 16, VALUES_PER_LINE = 8 };

static kiln_ptx_value register_new(kiln_ptx *ptx, kiln_ptx_type type, unsigned lanes) {
    if (!program_in_function(ptx, "register"))
        return kiln_ptx_none();
    if (!type_in(type, TYPE(PRED) | NUMBERS)) {
        program_fail(ptx, "register", "no register has the type .%s", type_name(type));
        return kiln_ptx_none();
    }
    Symbol symbol = {SYMBOL_REGISTER, .scope = ptx->function.scope, .type = type, .lanes = lanes};
    unsigned number = ptx->function.registers[type][lanes]++;
    return symbol_new(ptx, symbol, "%%%s%s_%u", lanes_prefix(lanes), type_name(type), number);
}

static void register_set(kiln_ptx *ptx, kiln_ptx_value reg, kiln_ptx_type type,
                         kiln_ptx_value value) {
    if (!program_ok(ptx))
        return;
    if (type == KILN_PTX_F16 && value_is_constant(value))
        kiln_ptx_op(ptx, "cvt.rn.f16.f64", reg, value);
    else if (type == KILN_PTX_PRED && value.kind == VALUE_NEGATED)
        kiln_ptx_op(ptx, "not", reg, kiln_ptx_not(value));
    else if (operand_symbol(ptx, value, SYMBOL_VARIABLE) ||
             operand_require(ptx, value, type, USE_READ, "register", "initial value"))
        kiln_ptx_op(ptx, "mov", reg, value);
}

kiln_ptx_value kiln_ptx_register(kiln_ptx *ptx, kiln_ptx_type type) {
    return register_new(ptx, type, 1);
}

kiln_ptx_value kiln_ptx_register_with(kiln_ptx *ptx, kiln_ptx_type type, kiln_ptx_value initial) {
    kiln_ptx_value reg = register_new(ptx, type, 1);
    register_set(ptx, reg, type, initial);
    return reg;
}

kiln_ptx_value kiln_ptx_vector(kiln_ptx *ptx, kiln_ptx_type type, unsigned lanes,
                               const kiln_ptx_value *initial) {
    if ((lanes != 2 && lanes != 4) || !type_in(type, NUMBERS) ||
        lanes * type_table[type].size > VECTOR_BYTES) {
        program_fail(ptx, "vector", "%u lanes of .%s are not 2 or 4 numbers within 128 bits", lanes,
                     type_name(type));
        return kiln_ptx_none();
    }
    kiln_ptx_value vector = register_new(ptx, type, lanes);
    for (unsigned lane = 0; initial && lane < lanes; lane++)
        register_set(ptx, kiln_ptx_lane(vector, lane), type, initial[lane]);
    return vector;
}

void kiln_ptx_release(kiln_ptx *ptx, kiln_ptx_value reg) {
    if (!program_in_function(ptx, "release"))
        return;
    Symbol *symbol = operand_symbol(ptx, reg, SYMBOL_REGISTER);
    if (!symbol)
        program_fail(ptx, "release", "the operand is not a whole register of this builder");
    else if (operand_require(ptx, reg, symbol->type, USE_WRITE | USE_VECTOR, "release", "operand"))
        symbol->released = true;
}

kiln_ptx_value kiln_ptx_special(kiln_ptx *ptx, const char *name) {
    name = name ? name + (name[0] == '%') : "";
    const Special *special = special_find(name);
    if (!special) {
        program_fail(ptx, "special", "%%%s is not a known special register", name);
        return kiln_ptx_none();
    }
    kiln_ptx_value reg = register_new(ptx, special->type, 1);
    if (program_ok(ptx)) {
        program_require_sm(ptx, special->sm, name);
        function_line(ptx, "mov.%s %s, %%%s;", type_name(special->type), symbol_of(ptx, reg)->name,
                      name);
        ptx->function.instructions++;
    }
    return reg;
}

/* PTX has no initialisers of .f16. */
static const char *storage_type_name(kiln_ptx_type type) {
    return type_name(type == KILN_PTX_F16 ? KILN_PTX_B16 : type);
}

static void element_print(kiln_ptx_type type, const char *bytes, Text *text) {
    unsigned size = type_table[type].size;
    uint64_t bits = 0;
    memcpy(&bits, bytes, size); /* every host of a CUDA device is little-endian */
    uint64_t sign = (uint64_t)1 << (8 * size - 1);
    if (type_in(type, REALS))
        text_add(text, "0%c%0*" PRIX64, size == 4 ? 'f' : 'd', 2 * (int)size, bits);
    else if (type_table[type].family == 's')
        text_add(text, "%" PRId64, (int64_t)((bits ^ sign) - sign));
    else
        text_add(text, "%" PRIu64, bits);
}

static void initializer_print(kiln_ptx_type type, size_t count, const char *initial, Text *text) {
    text_add(text, " = {");
    for (size_t i = 0; i < count; i++) {
        if (i)
            text_add(text, "%s", i % VALUES_PER_LINE ? ", " : ",\n    ");
        element_print(type, initial + i * type_table[type].size, text);
    }
    text_add(text, "}");
}

static bool variable_valid(kiln_ptx *ptx, kiln_ptx_space space, kiln_ptx_type type,
                           const char *name, size_t count, bool has_initial) {
    if ((unsigned)space >= SPACE_COUNT)
        return program_fail(ptx, name, "%u is not a state space", (unsigned)space);
    if (!type_in(type, BYTES | NUMBERS))
        return program_fail(ptx, name, "no variable has the type .%s", type_name(type));
    if ((count == 0 && space != KILN_PTX_SHARED) || count > UINT32_MAX)
        return program_fail(ptx, name, "a variable has 1 to 2^32 - 1 elements, not %zu", count);
    if (has_initial && space != KILN_PTX_GLOBAL && space != KILN_PTX_CONST)
        return program_fail(ptx, name, "a .%s variable has no initial value", space_names[space]);
    if (space == KILN_PTX_PARAM && !ptx->function.is_kernel)
        return program_fail(ptx, name, "only a kernel takes an array as a parameter");
    return space != KILN_PTX_LOCAL || program_in_function(ptx, name);
}

static void variable_declare(kiln_ptx *ptx, const Symbol *symbol, size_t count,
                             const void *initial) {
    CLEANUP(text_clear) Text line = {0};
    text_add(&line, ".%s .align %" PRIu64 " .%s %s[%.0zu]", space_names[symbol->space],
             symbol->align, storage_type_name(symbol->type), symbol->name, count);
    if (initial)
        initializer_print(symbol->type, count, initial, &line);
    ptx->error.failed |= line.failed;
    if (symbol->space == KILN_PTX_PARAM) {
        function_add_param(ptx, "%s", text_string(&line));
    } else if (symbol->scope) {
        text_add(&ptx->function.declarations, "    %s;\n", text_string(&line));
    } else {
        const char *linkage = symbol->space != KILN_PTX_SHARED ? ".visible " : "";
        text_add(&ptx->module, "\n%s%s;\n", count ? linkage : ".extern ", text_string(&line));
    }
}

kiln_ptx_value kiln_ptx_variable(kiln_ptx *ptx, kiln_ptx_space space, kiln_ptx_type type,
                                 const char *name, size_t count, const void *initial) {
    if (!program_ok(ptx) || !variable_valid(ptx, space, type, name ? name : "", count, initial))
        return kiln_ptx_none();
    bool in_module = space == KILN_PTX_GLOBAL || space == KILN_PTX_CONST || count == 0;
    Symbol symbol = {
        SYMBOL_VARIABLE,
        .scope = in_module ? 0 : ptx->function.scope,
        .type = type,
        .space = space,
        .size = count * type_table[type].size,
        /* A parameter is laid out as the host's struct is; the rest can be read as vectors. */
        .align = space == KILN_PTX_PARAM ? type_table[type].size : VECTOR_BYTES,
    };
    kiln_ptx_value variable = symbol_new_named(ptx, symbol, name);
    if (program_ok(ptx))
        variable_declare(ptx, symbol_of(ptx, variable), count, initial);
    return variable;
}
