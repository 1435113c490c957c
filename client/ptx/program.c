#include "client/ptx/program.h"

kiln_ptx *kiln_ptx_new(void) {
    return calloc(1, sizeof(kiln_ptx));
}

void kiln_ptx_free(kiln_ptx *ptx) {
    if (!ptx)
        return;
    for (uint32_t i = 0; i < ptx->symbol_count; i++) {
        free(ptx->symbols[i]->name);
        text_clear(&ptx->symbols[i]->params);
        text_clear(&ptx->symbols[i]->first_use);
        free(ptx->symbols[i]);
    }
    free((void *)ptx->symbols);
    free(ptx->named);
    function_clear(&ptx->function);
    text_clear(&ptx->module);
    text_clear(&ptx->output);
    text_clear(&ptx->error);
    text_clear(&ptx->sm_cause);
    free(ptx);
}

const char *kiln_ptx_error(const kiln_ptx *ptx) {
    return !ptx || ptx->error.failed ? "out of memory" : ptx->error.data;
}

void program_locate(const kiln_ptx *ptx, const char *what, Text *text) {
    const Function *function = &ptx->function;
    if (function->scope)
        text_add(text, "%s %s, instruction %u: ", function->is_kernel ? "kernel" : "function",
                 symbol_of(ptx, function->self)->name, function->instructions + 1);
    text_add(text, "%s", what);
}

bool program_fail(kiln_ptx *ptx, const char *what, const char *format, ...) {
    if (!program_ok(ptx))
        return false;
    program_locate(ptx, what, &ptx->error);
    text_add(&ptx->error, ": ");
    va_list args;
    va_start(args, format);
    text_add_list(&ptx->error, format, args);
    va_end(args);
    return false;
}

bool program_in_function(kiln_ptx *ptx, const char *what) {
    return program_ok(ptx) &&
           (ptx->function.scope || program_fail(ptx, what, "no kernel or function is open"));
}

void program_require_sm(kiln_ptx *ptx, unsigned sm, const char *what) {
    if (sm <= ptx->sm)
        return;
    ptx->sm = sm;
    text_clear(&ptx->sm_cause);
    program_locate(ptx, what, &ptx->sm_cause);
}

const char *program_output(kiln_ptx *ptx) {
    ptx->error.failed |= ptx->output.failed;
    return program_ok(ptx) ? ptx->output.data : NULL;
}

void kiln_ptx_require_version(kiln_ptx *ptx, unsigned major, unsigned minor) {
    if (major > 99 || minor > 99)
        program_fail(ptx, ".version", "%u.%u is not a version of PTX", major, minor);
    if (program_ok(ptx))
        ptx->version = (unsigned)max_u64(ptx->version, 100 * major + minor);
}

static const Target *target_find(kiln_ptx *ptx, const char *name) {
    CLEANUP(text_clear) Text known = {0};
    for (const Target *target = target_table; target < target_table + target_count; target++) {
        if (!name || strcmp(name, target->name) == 0)
            return target;
        text_add(&known, " %s", target->name);
    }
    program_fail(ptx, "render", "\"%s\" is not a target; these are:%s", name, text_string(&known));
    return NULL;
}

const char *kiln_ptx_render(kiln_ptx *ptx, const char *target_name) {
    if (program_ok(ptx) && ptx->function.scope)
        program_fail(ptx, "render", "a %s has not been ended",
                     ptx->function.block ? "loop or if" : "kernel or function");
    const Target *target = program_ok(ptx) ? target_find(ptx, target_name) : NULL;
    if (!target)
        return NULL;
    if (target->sm < ptx->sm)
        program_fail(ptx, text_string(&ptx->sm_cause), "needs sm_%u, but the target is %s", ptx->sm,
                     target->name);
    unsigned version = (unsigned)max_u64(ptx->version, target->version);
    text_clear(&ptx->output);
    text_add(&ptx->output, ".version %u.%u\n.target %s\n.address_size 64\n", version / 100,
             version % 100, target->name);
    text_append(&ptx->output, &ptx->module);
    return program_output(ptx);
}

static bool symbols_reserve(kiln_ptx *ptx) {
    if (ptx->symbol_count < ptx->symbol_capacity)
        return true;
    uint32_t capacity = 2 * ptx->symbol_capacity + 64;
    Symbol **symbols = (Symbol **)reallocarray((void *)ptx->symbols, capacity, sizeof(Symbol *));
    if (!symbols)
        return false;
    ptx->symbols = symbols;
    ptx->symbol_capacity = capacity;
    return true;
}

kiln_ptx_value symbol_new(kiln_ptx *ptx, Symbol symbol, const char *format, ...) {
    Text name = {0};
    va_list args;
    va_start(args, format);
    text_add_list(&name, format, args);
    va_end(args);
    Symbol *copy = !name.failed && symbols_reserve(ptx) ? malloc(sizeof *copy) : NULL;
    if (!copy) {
        text_clear(&name);
        ptx->error.failed = true;
        return kiln_ptx_none();
    }
    *copy = symbol;
    copy->name = name.data;
    ptx->symbols[ptx->symbol_count] = copy;
    return (kiln_ptx_value){ptx, VALUE_SYMBOL, ptx->symbol_count++};
}

bool name_is_identifier(const char *name) {
    static const char allowed[] = "0123456789_abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ";
    return name && name[0] > '9' && !name[strspn(name, allowed)] && strcmp(name, "_") != 0;
}

static bool name_is_free(kiln_ptx *ptx, const char *name) {
    static const char *const reserved[] = {"WARP_SZ", "function_name", "inlined_at"};
    if (!name_is_identifier(name))
        return program_fail(ptx, "name", "\"%s\" is not a C identifier", name ? name : "");
    for (size_t i = 0; i < COUNT_OF(reserved); i++)
        if (strcmp(name, reserved[i]) == 0)
            return program_fail(ptx, "name", "PTX reserves \"%s\"", name);
    for (uint32_t i = 0; i < ptx->named_count; i++) {
        const Symbol *other = ptx->symbols[ptx->named[i]];
        if ((!other->scope || other->scope == ptx->function.scope) && !strcmp(other->name, name))
            return program_fail(ptx, "name", "\"%s\" is already in use", name);
    }
    return true;
}

kiln_ptx_value symbol_new_named(kiln_ptx *ptx, Symbol symbol, const char *name) {
    if (!name_is_free(ptx, name))
        return kiln_ptx_none();
    uint32_t *named = reallocarray(ptx->named, ptx->named_count + 1, sizeof *named);
    if (!named) {
        ptx->error.failed = true;
        return kiln_ptx_none();
    }
    ptx->named = named;
    kiln_ptx_value value = symbol_new(ptx, symbol, "%s", name);
    if (program_ok(ptx))
        named[ptx->named_count++] = value.symbol;
    return value;
}

Symbol *symbol_of(const kiln_ptx *ptx, kiln_ptx_value value) {
    bool valid =
        value.kind >= VALUE_SYMBOL && value.owner == ptx && value.symbol < ptx->symbol_count;
    return valid ? ptx->symbols[value.symbol] : NULL;
}
