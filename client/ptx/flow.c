/* Labels, and the blocks that are built from them. */
#include "client/ptx/program.h"

kiln_ptx_value kiln_ptx_label(kiln_ptx *ptx, const char *hint) {
    if (hint && !name_is_identifier(hint))
        program_fail(ptx, "label", "\"%s\" is not a C identifier", hint);
    if (!program_in_function(ptx, "label"))
        return kiln_ptx_none();
    Symbol label = {SYMBOL_LABEL, .scope = ptx->function.scope};
    return symbol_new(ptx, label, "$%s_%u", hint ? hint : "L", ptx->labels++);
}

void label_use(kiln_ptx *ptx, kiln_ptx_value value, const char *what) {
    Symbol *label = operand_symbol(ptx, value, SYMBOL_LABEL);
    if (label && !label->first_use.size) {
        program_locate(ptx, what, &label->first_use);
        ptx->error.failed |= label->first_use.failed;
    }
}

void kiln_ptx_place(kiln_ptx *ptx, kiln_ptx_value label) {
    if (!program_in_function(ptx, "place"))
        return;
    Symbol *symbol = operand_symbol(ptx, label, SYMBOL_LABEL);
    if (!symbol || symbol->scope != ptx->function.scope) {
        program_fail(ptx, "place", "the operand is not a label of this function");
    } else if (symbol->placed) {
        program_fail(ptx, "place", "the label %s is already placed", symbol->name);
    } else {
        symbol->placed = true;
        text_add(&ptx->function.body, "%s:\n", symbol->name);
        ptx->function.ends_in_return = false;
    }
}

Block *block_open(kiln_ptx *ptx, BlockKind kind, const char *end_hint) {
    kiln_ptx_value end = kiln_ptx_label(ptx, end_hint);
    if (!program_ok(ptx))
        return NULL;
    Block *block = malloc(sizeof *block);
    if (!block) {
        ptx->error.failed = true;
        return NULL;
    }
    *block = (Block){ptx->function.block, kind, end};
    ptx->function.block = block;
    return block;
}

void kiln_ptx_if(kiln_ptx *ptx, kiln_ptx_value predicate) {
    if (!program_in_function(ptx, "if") ||
        !operand_require(ptx, predicate, KILN_PTX_PRED, USE_NEGATED, "if", "condition"))
        return;
    if (value_is_constant(predicate))
        predicate = kiln_ptx_register_with(ptx, KILN_PTX_PRED, predicate);
    const Block *block = block_open(ptx, BLOCK_IF, "skip");
    if (block)
        kiln_ptx_op_if(ptx, kiln_ptx_not(predicate), "bra", block->end);
}

void kiln_ptx_else(kiln_ptx *ptx) {
    if (!program_in_function(ptx, "else"))
        return;
    Block *block = ptx->function.block;
    if (!block || block->kind != BLOCK_IF) {
        program_fail(ptx, "else", "the innermost block is not an if that lacks one");
        return;
    }
    kiln_ptx_value otherwise = block->end;
    block->kind = BLOCK_ELSE;
    block->end = kiln_ptx_label(ptx, "join");
    kiln_ptx_op(ptx, "bra", block->end);
    kiln_ptx_place(ptx, otherwise);
}

void kiln_ptx_end(kiln_ptx *ptx) {
    if (!program_in_function(ptx, "end"))
        return;
    Block *block = ptx->function.block;
    if (!block) {
        function_end(ptx);
        return;
    }
    if (block->kind == BLOCK_LOOP)
        loop_close(ptx, block);
    kiln_ptx_place(ptx, block->end);
    ptx->function.block = block->outer;
    free(block);
}

static const Block *loop_innermost(kiln_ptx *ptx, const char *what) {
    if (!program_in_function(ptx, what))
        return NULL;
    for (const Block *block = ptx->function.block; block; block = block->outer)
        if (block->kind == BLOCK_LOOP)
            return block;
    program_fail(ptx, what, "no loop is open");
    return NULL;
}

void kiln_ptx_break(kiln_ptx *ptx, kiln_ptx_value guard) {
    const Block *loop = loop_innermost(ptx, "break");
    if (loop)
        kiln_ptx_op_if(ptx, guard, "bra", loop->end);
}

void kiln_ptx_continue(kiln_ptx *ptx, kiln_ptx_value guard) {
    const Block *loop = loop_innermost(ptx, "continue");
    if (loop)
        kiln_ptx_op_if(ptx, guard, "bra", loop->next);
}
