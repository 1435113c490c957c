/* Kernels and device functions. The latter follow the calling convention of CUDA C++, where
 * arguments and the result pass through .param variables of untyped bits. */
#include "client/ptx/program.h"

static const char *bits_name(kiln_ptx_type type) {
    return type_name(type_with('b', type_table[type].size));
}

void function_line(kiln_ptx *ptx, const char *format, ...) {
    Text *body = &ptx->function.body;
    text_add(body, "    ");
    for (const Block *block = ptx->function.block; block; block = block->outer)
        text_add(body, "    ");
    va_list args;
    va_start(args, format);
    text_add_list(body, format, args);
    va_end(args);
    text_add(body, "\n");
    ptx->function.ends_in_return = false;
}

void function_add_param(kiln_ptx *ptx, const char *format, ...) {
    Text *params = &ptx->function.params;
    text_add(params, "%s\n    ", params->size ? "," : "");
    va_list args;
    va_start(args, format);
    text_add_list(params, format, args);
    va_end(args);
}

void function_clear(Function *function) {
    while (function->block) {
        Block *outer = function->block->outer;
        free(function->block);
        function->block = outer;
    }
    text_clear(&function->params);
    text_clear(&function->declarations);
    text_clear(&function->loads);
    text_clear(&function->body);
    *function = (Function){0};
}

static bool passable(kiln_ptx *ptx, const char *what, kiln_ptx_type type) {
    return type_in(type, ANY32 | ANY64) ||
           program_fail(ptx, what ? what : "", "a device function passes 32 or 64 bits, not .%s",
                        type_name(type));
}

static kiln_ptx_value function_declare(kiln_ptx *ptx, const char *name, kiln_ptx_type result) {
    if (!program_ok(ptx) || (result != KILN_PTX_VOID && !passable(ptx, name, result)))
        return kiln_ptx_none();
    return symbol_new_named(ptx, (Symbol){SYMBOL_FUNCTION, .type = result}, name);
}

kiln_ptx_value kiln_ptx_function(kiln_ptx *ptx, const char *name, kiln_ptx_type result) {
    if (program_ok(ptx) && ptx->function.scope)
        program_fail(ptx, name ? name : "", "functions do not nest; end this one first");
    kiln_ptx_value self = function_declare(ptx, name, result);
    if (program_ok(ptx))
        ptx->function = (Function){.scope = ++ptx->scopes, .self = self};
    return self;
}

void kiln_ptx_kernel(kiln_ptx *ptx, const char *name) {
    kiln_ptx_function(ptx, name, KILN_PTX_VOID);
    if (program_ok(ptx))
        ptx->function.is_kernel = true;
}

static void head_print(const Symbol *function, Text *text) {
    text_add(text, ".func ");
    if (function->type != KILN_PTX_VOID)
        text_add(text, "(.param .%s $result) ", bits_name(function->type));
    text_add(text, "%s(", function->name);
}

static void signature_add(kiln_ptx *ptx, Symbol *function, kiln_ptx_type type) {
    text_add(&function->params, "%c", (char)type);
    ptx->error.failed |= function->params.failed;
}

kiln_ptx_value kiln_ptx_extern(kiln_ptx *ptx, const char *name, kiln_ptx_type result,
                               const kiln_ptx_type *params, size_t count) {
    kiln_ptx_value function = function_declare(ptx, name, result);
    if (!program_ok(ptx))
        return function;
    text_add(&ptx->module, "\n.extern ");
    head_print(symbol_of(ptx, function), &ptx->module);
    for (size_t i = 0; i < count && passable(ptx, name, params[i]); i++) {
        signature_add(ptx, symbol_of(ptx, function), params[i]);
        text_add(&ptx->module, "%s.param .%s $param%zu", i ? ", " : "", bits_name(params[i]), i);
    }
    text_add(&ptx->module, ");\n");
    return function;
}

static bool param_valid(kiln_ptx *ptx, kiln_ptx_type type) {
    if (!program_in_function(ptx, "param"))
        return false;
    if (ptx->function.calls_itself)
        return program_fail(ptx, "param", "the function has already called itself without it");
    if (!ptx->function.is_kernel)
        return passable(ptx, "param", type);
    return type_in(type, BYTES | NUMBERS) ||
           program_fail(ptx, "param", "no parameter has the type .%s", type_name(type));
}

kiln_ptx_value kiln_ptx_param(kiln_ptx *ptx, kiln_ptx_type type, const char *name) {
    if (!param_valid(ptx, type))
        return kiln_ptx_none();
    Function *function = &ptx->function;
    symbol_new_named(ptx, (Symbol){SYMBOL_VARIABLE, .scope = function->scope}, name);
    kiln_ptx_type held = type_in(type, BYTES) ? type_with(type_table[type].family, 2) : type;
    kiln_ptx_value reg = kiln_ptx_register(ptx, held);
    if (!program_ok(ptx))
        return reg;
    const char *loaded = type == KILN_PTX_F16 ? bits_name(type) : type_name(type);
    function_add_param(ptx, ".param .%s %s", function->is_kernel ? loaded : bits_name(type), name);
    text_add(&function->loads, "    ld.param.%s %s, [%s];\n", loaded, symbol_of(ptx, reg)->name,
             name);
    signature_add(ptx, symbol_of(ptx, function->self), type);
    return reg;
}

static bool call_valid(kiln_ptx *ptx, kiln_ptx_value result, const Symbol *callee,
                       const kiln_ptx_value *args, size_t count) {
    CLEANUP(text_clear) Text call = {0};
    text_add(&call, "call %s", callee->name);
    const char *what = text_string(&call);
    if (count != callee->params.size)
        return program_fail(ptx, what, "takes %zu arguments, not %zu", callee->params.size, count);
    for (size_t i = 0; i < count; i++)
        if (!operand_require(ptx, args[i], callee->params.data[i], USE_READ, what, "argument"))
            return false;
    if (result.kind == VALUE_NONE)
        return true;
    if (callee->type == KILN_PTX_VOID)
        return program_fail(ptx, what, "the function has no result");
    return operand_require(ptx, result, callee->type, USE_WRITE, what, "result");
}

static void param_store(kiln_ptx *ptx, const char *param, kiln_ptx_type type,
                        kiln_ptx_value value) {
    CLEANUP(text_clear) Text operand = {0};
    operand_print(ptx, value, type, &operand);
    ptx->error.failed |= operand.failed;
    function_line(ptx, "st.param.%s [%s], %s;", type_name(type), param, text_string(&operand));
}

/* Stores the arguments and lists their .param variables in `list`. */
static void call_pass(kiln_ptx *ptx, const Symbol *callee, const kiln_ptx_value *args, Text *list) {
    for (size_t i = 0; i < callee->params.size; i++) {
        kiln_ptx_type type = (unsigned char)callee->params.data[i];
        text_add(list, "%s", i ? ", " : "");
        size_t name = list->size;
        text_add(list, "$arg%zu", i);
        function_line(ptx, ".param .%s %s;", bits_name(type), text_string(list) + name);
        param_store(ptx, text_string(list) + name, type, args[i]);
    }
}

void kiln_ptx_call(kiln_ptx *ptx, kiln_ptx_value result, kiln_ptx_value function,
                   const kiln_ptx_value *args, size_t count) {
    if (!program_in_function(ptx, "call"))
        return;
    const Symbol *callee = operand_symbol(ptx, function, SYMBOL_FUNCTION);
    if (!callee)
        program_fail(ptx, "call", "the callee is not a function of this builder");
    if (!callee || !call_valid(ptx, result, callee, args, count))
        return;
    CLEANUP(text_clear) Text list = {0};
    CLEANUP(text_clear) Text reg = {0};
    function_line(ptx, "{");
    call_pass(ptx, callee, args, &list);
    if (callee->type != KILN_PTX_VOID)
        function_line(ptx, ".param .%s $returned;", bits_name(callee->type));
    function_line(ptx, "call %s%s, (%s);", callee->type != KILN_PTX_VOID ? "($returned), " : "",
                  callee->name, text_string(&list));
    if (result.kind != VALUE_NONE) {
        operand_print(ptx, result, callee->type, &reg);
        function_line(ptx, "ld.param.%s %s, [$returned];", type_name(callee->type),
                      text_string(&reg));
    }
    function_line(ptx, "}");
    ptx->error.failed |= list.failed || reg.failed;
    ptx->function.calls_itself |= function.symbol == ptx->function.self.symbol;
    ptx->function.instructions++;
}

void kiln_ptx_return(kiln_ptx *ptx, kiln_ptx_value value) {
    if (!program_in_function(ptx, "return"))
        return;
    Function *function = &ptx->function;
    kiln_ptx_type type = symbol_of(ptx, function->self)->type;
    if (type == KILN_PTX_VOID && value.kind != VALUE_NONE)
        program_fail(ptx, "return", "there is no result to give");
    if (type != KILN_PTX_VOID && operand_require(ptx, value, type, USE_READ, "return", "result"))
        param_store(ptx, "$result", type, value);
    function_line(ptx, "ret;");
    function->instructions++;
    function->has_return = function->ends_in_return = true;
}

static void labels_check(kiln_ptx *ptx) {
    for (uint32_t i = ptx->function.self.symbol; i < ptx->symbol_count && program_ok(ptx); i++) {
        const Symbol *label = ptx->symbols[i];
        if (label->first_use.size && !label->placed)
            text_add(&ptx->error, "%s: the label %s is never placed", label->first_use.data,
                     label->name);
    }
}

static void registers_print(const Function *function, Text *text) {
    for (int type = 0; type < TYPE_COUNT; type++)
        for (unsigned lanes = 1; lanes <= MAX_LANES; lanes++) {
            const char *name = type_table[type].name, *prefix = lanes_prefix(lanes);
            if (!function->registers[type][lanes])
                continue;
            text_add(text, "    .reg ");
            if (lanes > 1)
                text_add(text, ".%s ", prefix);
            text_add(text, ".%s %%%s%s_<%u>;\n", name, prefix, name,
                     function->registers[type][lanes]);
        }
}

void function_end(kiln_ptx *ptx) {
    Function *function = &ptx->function;
    const Symbol *self = symbol_of(ptx, function->self);
    Text *text = &ptx->module;
    labels_check(ptx);
    if (self->type != KILN_PTX_VOID && !function->has_return)
        program_fail(ptx, "end", "the function never returns its .%s", type_name(self->type));
    /* A path that has no result to give faults, which beats returning garbage. */
    if (!function->ends_in_return)
        function_line(ptx, "%s;", self->type == KILN_PTX_VOID ? "ret" : "trap");

    text_add(text, "\n.visible ");
    if (function->is_kernel)
        text_add(text, ".entry %s(", self->name);
    else
        head_print(self, text);
    text_append(text, &function->params);
    text_add(text, ")\n{\n");
    registers_print(function, text);
    text_append(text, &function->declarations);
    text_add(text, "\n");
    text_append(text, &function->loads);
    text_append(text, &function->body);
    text_add(text, "}\n");
    function_clear(function);
}
