/* Turns instructions and raw lines into text. */
#include "client/ptx/match.h"

/* Without a match the instruction is printed as it was given, for an error message. */
static void instruction_print(const kiln_ptx *ptx, const Instruction *instruction,
                              const Match *match, Text *text) {
    if (instruction->guard.kind != VALUE_NONE) {
        text_add(text, "@");
        operand_print(ptx, instruction->guard, KILN_PTX_PRED, text);
        text_add(text, " ");
    }
    if (match)
        text_append(text, &match->opcode);
    else
        text_add(text, "%s", instruction->opcode);
    for (size_t i = 0; i < instruction->count; i++) {
        text_add(text, "%s", i ? ", " : " ");
        operand_print(ptx, instruction->operands[i],
                      match ? match_operand_type(match, i) : KILN_PTX_VOID, text);
    }
}

static bool guard_valid(kiln_ptx *ptx, kiln_ptx_value guard, const char *what) {
    if (value_is_constant(guard))
        return program_fail(ptx, what, "the guard must be a .pred register");
    return guard.kind == VALUE_NONE ||
           operand_require(ptx, guard, KILN_PTX_PRED, USE_NEGATED, what, "guard");
}

/* Adds the checked instruction to `text`, without its semicolon; NULL after a failure. */
static const Form *instruction_render(kiln_ptx *ptx, Instruction instruction, Text *text) {
    instruction.opcode = instruction.opcode ? instruction.opcode : "";
    if (!program_in_function(ptx, instruction.opcode))
        return NULL;
    CLEANUP(text_clear) Text why = {0};
    Match match = {0};
    bool found = match_find(ptx, &instruction, &match, &why);
    instruction_print(ptx, &instruction, found ? &match : NULL, text);
    text_clear(&match.opcode);
    ptx->error.failed |= text->failed;
    if (!found)
        program_fail(ptx, text_string(text), "%s", text_string(&why));
    else if (!strcmp(match.form->name, "ret") && symbol_of(ptx, ptx->function.self)->type)
        program_fail(ptx, text_string(text), "the function has a result, so use a return");
    guard_valid(ptx, instruction.guard, text_string(text));
    return program_ok(ptx) ? match.form : NULL;
}

void kiln_ptx_emit(kiln_ptx *ptx, kiln_ptx_value guard, const char *opcode,
                   const kiln_ptx_value *operands, size_t count) {
    CLEANUP(text_clear) Text text = {0};
    const Form *form =
        instruction_render(ptx, (Instruction){guard, opcode, operands, count}, &text);
    if (!form)
        return;
    for (size_t i = 0; i < count; i++)
        label_use(ptx, operands[i], text.data);
    program_require_sm(ptx, form->sm, text.data);
    function_line(ptx, "%s;", text.data);
    ptx->function.instructions++;
}

const char *kiln_ptx_format(kiln_ptx *ptx, kiln_ptx_value guard, const char *opcode,
                            const kiln_ptx_value *operands, size_t count) {
    CLEANUP(text_clear) Text text = {0};
    if (!instruction_render(ptx, (Instruction){guard, opcode, operands, count}, &text))
        return NULL;
    text_clear(&ptx->output);
    text_add(&ptx->output, "%s;", text.data);
    return program_output(ptx);
}

static bool raw_expand(kiln_ptx *ptx, const char *raw, const kiln_ptx_value *operands, size_t count,
                       Text *text) {
    for (const char *next = raw; *next;) {
        if (next[0] != '%' || next[1] < '0' || next[1] > '9') {
            text_add(text, "%c", *next++);
            continue;
        }
        char *end;
        unsigned long index = strtoul(next + 1, &end, 10);
        next = end;
        CLEANUP(text_clear) Text why = {0};
        kiln_ptx_value value = index < count ? operands[index] : kiln_ptx_none();
        if (!operand_usable(ptx, value, &why))
            return program_fail(ptx, raw, "%%%lu %s", index, text_string(&why));
        label_use(ptx, value, raw);
        /* The assembler narrows a double constant to the instruction's type. */
        operand_print(ptx, value, value.kind == VALUE_FLOAT ? KILN_PTX_F64 : KILN_PTX_VOID, text);
    }
    ptx->error.failed |= text->failed;
    return true;
}

void kiln_ptx_raw(kiln_ptx *ptx, const char *text, const kiln_ptx_value *operands, size_t count) {
    CLEANUP(text_clear) Text line = {0};
    if (!program_ok(ptx) || !raw_expand(ptx, text ? text : "", operands, count, &line))
        return;
    if (ptx->function.scope) {
        function_line(ptx, "%s", text_string(&line));
        ptx->function.instructions++;
    } else {
        text_add(&ptx->module, "\n%s\n", text_string(&line));
    }
}
