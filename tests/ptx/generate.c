#include "tests/ptx/generate.h"

#include <ctype.h>

#include "tests/ptx/programs.h"

enum { OPCODE_SIZE = 96, MAX_OPERANDS = 5, MAX_DEPTH = 3, FUNCTIONS = 2 };

typedef struct {
    kiln_ptx *p;
    kiln_ptx_value out, variable, label;
    kiln_ptx_value registers[TYPE_COUNT][2];
    kiln_ptx_value callee; /* takes and returns a `callee_type`; void while there is none */
    kiln_ptx_type callee_type;
} Scope;

static kiln_ptx_type random_type(Types types) {
    kiln_ptx_type type = KILN_PTX_VOID;
    while (types && !type_in(type, types))
        type = (kiln_ptx_type)random_below(TYPE_COUNT);
    return type;
}

static kiln_ptx_value random_constant(kiln_ptx_type type) {
    if (type_in(type, FLOATS))
        return REAL(random_normal());
    if (type == KILN_PTX_PRED)
        return INT((int64_t)random_below(2));
    unsigned dropped = 64 - 8 * type_table[type].size;
    return type_table[type].family == 's' ? INT((int64_t)random_u64() >> dropped)
                                          : kiln_ptx_uint(random_u64() >> dropped);
}

static kiln_ptx_value random_register(const Scope *scope, kiln_ptx_type type) {
    if (type_in(type, BYTES))
        type = type_with(type_table[type].family, 2U << random_below(3));
    return scope->registers[type][random_below(2)];
}

static kiln_ptx_value random_source(const Scope *scope, kiln_ptx_type type) {
    bool constant = type != KILN_PTX_F16 && random_below(4) == 0;
    return constant ? random_constant(type) : random_register(scope, type);
}

static kiln_ptx_value random_guard(const Scope *scope) {
    kiln_ptx_value predicate = random_register(scope, KILN_PTX_PRED);
    return random_below(2) ? predicate : kiln_ptx_not(predicate);
}

static kiln_ptx_value random_operand(const Scope *scope, char role, kiln_ptx_type type,
                                     kiln_ptx_type from, unsigned lanes) {
    if (lanes > 1 && strchr("MmVv", role))
        return kiln_ptx_vector(scope->p, type, lanes, NULL);
    switch (tolower(role)) {
    case 'a':
        return AT(scope->out, 16 * ((int64_t)random_below(9) - 4));
    case 'x':
        return scope->variable;
    case 'l':
        return scope->label;
    case 'b':
        return INT((int64_t)random_below(16));
    case 'n':
        return random_guard(scope);
    case 'p':
        type = KILN_PTX_PRED;
        break;
    case 'u':
        return role == 'U' || random_below(2) ? random_register(scope, KILN_PTX_U32)
                                              : INT((int64_t)random_below(32));
    case 'w':
        type = type_with(type_table[type].family, 2 * type_table[type].size);
        break;
    default:
        type = role == 'c' ? from : type;
    }
    return isupper(role) ? random_register(scope, type) : random_source(scope, type);
}

static void opcode_add(char *opcode, const char *word, size_t size) {
    size_t used = strlen(opcode);
    snprintf(opcode + used, OPCODE_SIZE - used, ".%.*s", (int)size, word);
}

/* Adds the `choice`-th combination of the modifiers; false if there are not that many. */
static bool modifiers_choose(const char *groups, uint64_t choice, char *opcode) {
    while (*groups) {
        size_t size = strcspn(groups, " "), options = 1;
        for (size_t i = 0; i < size; i++)
            options += groups[i] == '|' || groups[i] == '?';
        const char *word = groups;
        for (uint64_t skip = choice % options; skip; skip--)
            word += strcspn(word, "|?") + 1;
        if (word < groups + size)
            opcode_add(opcode, word, strcspn(word, "|? "));
        choice /= options;
        groups += size + (groups[size] == ' ');
    }
    return choice == 0;
}

static bool form_emit(const Scope *scope, const Form *form, kiln_ptx_type type, kiln_ptx_type from,
                      uint64_t choice) {
    char opcode[OPCODE_SIZE];
    snprintf(opcode, sizeof opcode, "%s", form->name);
    bool exists = modifiers_choose(form->modifiers, choice, opcode);
    if (type)
        opcode_add(opcode, type_name(type), strlen(type_name(type)));
    if (from)
        opcode_add(opcode, type_name(from), strlen(type_name(from)));
    unsigned lanes = type_in(type, NUMBERS) ? 1U << random_below(type_in(type, ANY64) ? 2 : 3) : 1;
    kiln_ptx_value operands[MAX_OPERANDS];
    size_t count = strlen(form->operands);
    for (size_t i = 0; i < count; i++)
        operands[i] = random_operand(scope, form->operands[i], type, from, lanes);
    kiln_ptx_emit(scope->p, random_below(4) ? NONE : random_guard(scope), opcode, operands, count);
    return exists;
}

static void scope_open(Scope *scope) {
    kiln_ptx *p = scope->p;
    scope->out = PARAM(U64, "out");
    scope->variable =
        kiln_ptx_variable(p, KILN_PTX_LOCAL, random_type(BYTES | NUMBERS), "v", 8, NULL);
    scope->label = kiln_ptx_label(p, NULL);
    for (kiln_ptx_type type = 0; type < TYPE_COUNT; type++)
        for (int i = 0; i < 2 && type_in(type, NUMBERS | TYPE(PRED)); i++)
            scope->registers[type][i] = kiln_ptx_register_with(p, type, random_constant(type));
    /* Unknown to the assembler, so that it cannot fold every branch away. */
    OP("ld.global", scope->registers[KILN_PTX_U32][0], AT(scope->out, 0));
    OP("setp.eq", scope->registers[KILN_PTX_PRED][0], scope->registers[KILN_PTX_U32][0], INT(0));
}

static void scope_close(const Scope *scope) {
    kiln_ptx *p = scope->p;
    kiln_ptx_place(p, scope->label);
    for (kiln_ptx_type type = 0; type < TYPE_COUNT; type++)
        if (type_in(type, NUMBERS))
            OP("st.global", AT(scope->out, 8 * (int64_t)type), random_register(scope, type));
}

void generate_all_forms(kiln_ptx *p, unsigned sm) {
    Scope scope = {p};
    kiln_ptx_kernel(p, "all_forms");
    scope_open(&scope);
    /* What follows is checked in full but costs no code generation. */
    OP("bra", scope.label);
    for (const Form *form = form_table; form < form_table + form_count; form++)
        for (kiln_ptx_type type = 0; type < TYPE_COUNT && form->sm <= sm; type++)
            for (kiln_ptx_type from = 0; from < TYPE_COUNT; from++) {
                bool more = type_in(type, form->types ? form->types : TYPE(VOID)) &&
                            type_in(from, form->from ? form->from : TYPE(VOID));
                for (uint64_t choice = 0; more; choice++)
                    more = form_emit(&scope, form, type, from, choice);
            }
    scope_close(&scope);
    kiln_ptx_end(p);
}

static void random_instruction(const Scope *scope) {
    const Form *form = &form_table[random_below(form_count)];
    if (strcmp(form->name, "ret") != 0)
        form_emit(scope, form, random_type(form->types), random_type(form->from), random_u64());
}

static void random_block(const Scope *scope, unsigned depth, bool in_loop);

static void random_loop(const Scope *scope, unsigned depth) {
    kiln_ptx *p = scope->p;
    kiln_ptx_type type = random_type(INTEGERS | REALS);
    kiln_ptx_value step =
        random_below(2) ? random_register(scope, type) : INT(random_below(2) ? 3 : -2);
    kiln_ptx_value start = random_source(scope, type), stop = random_source(scope, type);
    OP("mov", random_register(scope, type), kiln_ptx_loop(p, type, start, stop, step));
    random_block(scope, depth + 1, true);
    kiln_ptx_end(p);
}

static void random_block(const Scope *scope, unsigned depth, bool in_loop) {
    kiln_ptx *p = scope->p;
    for (uint64_t left = depth ? random_below(8) : 30; left; left--) {
        uint64_t kind = random_below(12);
        if (kind == 0 && depth < MAX_DEPTH) {
            random_loop(scope, depth);
        } else if (kind == 1 && depth < MAX_DEPTH) {
            kiln_ptx_if(p, random_guard(scope));
            random_block(scope, depth + 1, in_loop);
            kiln_ptx_else(p);
            random_block(scope, depth + 1, in_loop);
            kiln_ptx_end(p);
        } else if (kind == 2 && in_loop) {
            (random_below(2) ? kiln_ptx_break : kiln_ptx_continue)(p, random_guard(scope));
        } else if (kind == 3 && scope->callee_type) {
            kiln_ptx_call(p, random_below(4) ? random_register(scope, scope->callee_type) : NONE,
                          scope->callee,
                          LIST(scope->out, random_source(scope, scope->callee_type)));
        } else {
            random_instruction(scope);
        }
    }
}

void generate_program(kiln_ptx *p) {
    static const char *const names[FUNCTIONS] = {"first", "second"};
    Scope scope = {p};
    for (size_t i = 0; i < FUNCTIONS; i++) {
        kiln_ptx_type type = random_type(ANY32 | ANY64);
        kiln_ptx_value function = kiln_ptx_function(p, names[i], type);
        scope_open(&scope);
        scope.registers[type][1] = kiln_ptx_param(p, type, "x");
        random_block(&scope, 1, false);
        scope_close(&scope);
        kiln_ptx_return(p, random_source(&scope, type));
        kiln_ptx_end(p);
        scope.callee = function;
        scope.callee_type = type;
    }
    kiln_ptx_kernel(p, "generated");
    scope_open(&scope);
    kiln_ptx_param(p, random_type(BYTES | NUMBERS), "x");
    random_block(&scope, 0, false);
    scope_close(&scope);
    kiln_ptx_end(p);
}
