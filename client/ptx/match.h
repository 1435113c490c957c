/* Finds the form of the table that an instruction has. */
#pragma once

#include "client/ptx/program.h"

typedef struct {
    kiln_ptx_value guard;
    const char *opcode;
    const kiln_ptx_value *operands;
    size_t count;
} Instruction;

typedef struct {
    const Form *form;
    kiln_ptx_type type, from; /* what the operands are held to; `opcode` may name bits for `type` */
    Text opcode;              /* in full, with its modifiers in order */
} Match;

/* On failure `why` has the objection of the form that came closest. The caller clears `opcode`. */
bool match_find(const kiln_ptx *ptx, const Instruction *instruction, Match *match, Text *why);
/* The type that the operand at `index` must have, or KILN_PTX_VOID where it is no number. */
kiln_ptx_type match_operand_type(const Match *match, size_t index);
