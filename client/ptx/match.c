#include "client/ptx/match.h"

#include <inttypes.h>

enum { MAX_MODIFIERS = 8, BARRIERS = 16 };

/* An opcode taken apart, with what the operands add to it. */
typedef struct {
    Str name;
    Str modifiers[MAX_MODIFIERS + 1];
    size_t modifier_count;
    kiln_ptx_type types[2];
    size_t type_count;
    unsigned lanes;
} Opcode;

/* One form being tried. */
typedef struct {
    const kiln_ptx *ptx;
    const Instruction *instruction;
    const Opcode *opcode;
    Match match;
    kiln_ptx_type printed;
    int passed; /* how many checks; the more, the closer the form came */
    Text why;
} Attempt;

/* Cuts the first word off `rest`. */
static Str word_take(Str *rest, char separator) {
    const char *end = memchr(rest->data, separator, rest->size);
    Str word = {rest->data, end ? (size_t)(end - rest->data) : rest->size};
    size_t used = word.size + (end != NULL);
    *rest = (Str){rest->data + used, rest->size - used};
    return word;
}

static bool group_has(Str group, Str word) {
    group.size -= group.data[group.size - 1] == '?';
    while (group.size)
        if (str_equal(word_take(&group, '|'), word))
            return true;
    return false;
}

static bool opcode_has(const Opcode *opcode, const char *group) {
    for (size_t i = 0; i < opcode->modifier_count; i++)
        if (group_has(str_from(group), opcode->modifiers[i]))
            return true;
    return false;
}

static bool opcode_add_word(Opcode *opcode, Str word, Text *why) {
    for (int type = KILN_PTX_PRED; type < TYPE_COUNT; type++) {
        if (!str_is(word, type_table[type].name))
            continue;
        if (opcode->type_count == COUNT_OF(opcode->types))
            return operand_refuse(why, "too many types");
        opcode->types[opcode->type_count++] = (kiln_ptx_type)type;
        return true;
    }
    if (str_is(word, "v2") || str_is(word, "v4"))
        return str_is(word, lanes_prefix(opcode->lanes)) ||
               operand_refuse(why, "no operand is a .%.*s register", STR_ARG(word));
    if (opcode->modifier_count == MAX_MODIFIERS)
        return operand_refuse(why, "too many modifiers");
    opcode->modifiers[opcode->modifier_count++] = word;
    return true;
}

/* The variable that the instruction accesses by name, if any. */
static const Symbol *variable_accessed(const kiln_ptx *ptx, const Instruction *instruction) {
    for (size_t i = 0; i < instruction->count; i++) {
        const Symbol *symbol = symbol_of(ptx, instruction->operands[i]);
        if (symbol && symbol->kind == SYMBOL_VARIABLE &&
            instruction->operands[i].kind == VALUE_ADDRESS)
            return symbol;
    }
    return NULL;
}

static bool opcode_parse(const kiln_ptx *ptx, const Instruction *instruction, Opcode *opcode,
                         Text *why) {
    Str rest = str_from(instruction->opcode);
    *opcode = (Opcode){word_take(&rest, '.'), .lanes = 1};
    for (size_t i = 0; i < instruction->count; i++)
        opcode->lanes =
            (unsigned)max_u64(opcode->lanes, operand_lanes(ptx, instruction->operands[i]));
    while (rest.size)
        if (!opcode_add_word(opcode, word_take(&rest, '.'), why))
            return false;
    const Symbol *variable = variable_accessed(ptx, instruction);
    if (variable && !opcode_has(opcode, "global|const|shared|local|param"))
        opcode->modifiers[opcode->modifier_count++] = str_from(space_names[variable->space]);
    return true;
}

static bool words_known(Attempt *attempt) {
    for (size_t i = 0; i < attempt->opcode->modifier_count; i++) {
        Str word = attempt->opcode->modifiers[i], groups = str_from(attempt->match.form->modifiers);
        bool known = false;
        while (groups.size && !known)
            known = group_has(word_take(&groups, ' '), word);
        if (!known)
            return operand_refuse(&attempt->why, "the modifier .%.*s does not apply",
                                  STR_ARG(word));
    }
    return true;
}

/* The type of the registers in the places named by `roles`; a number's wins over untyped bits. */
static kiln_ptx_type type_of_roles(const Attempt *attempt, const char *roles, bool *mixed_signs) {
    const char *places = attempt->match.form->operands;
    kiln_ptx_type found = KILN_PTX_VOID;
    for (size_t i = 0; i < attempt->instruction->count && places[i]; i++) {
        kiln_ptx_type type = kiln_ptx_type_of(attempt->ptx, attempt->instruction->operands[i]);
        if (type == KILN_PTX_VOID || !strchr(roles, places[i]))
            continue;
        if (found == KILN_PTX_VOID || type_in(found, BITS))
            found = type;
        else if (type_in(found, INTEGERS) && type_in(type, INTEGERS) && found != type)
            *mixed_signs |= type_table[found].size == type_table[type].size;
    }
    return found;
}

/* A variable with a type decides, or else the sources, or else the destination. */
static kiln_ptx_type type_infer(const Attempt *attempt, bool *mixed_signs) {
    const Form *form = attempt->match.form;
    const Symbol *variable = variable_accessed(attempt->ptx, attempt->instruction);
    if (variable && !type_in(variable->type, BITS | TYPE(B8)))
        return variable->type;
    if (strcmp(form->operands, "t") == 0) /* it has one type, and perhaps only a constant */
        return (kiln_ptx_type)__builtin_ctz(form->types);
    kiln_ptx_type read = type_of_roles(attempt, "tmv", mixed_signs);
    kiln_ptx_type written = type_of_roles(attempt, "TMVC", mixed_signs);
    bool untyped = type_in(read, BITS) && type_in(written, INTEGERS | FLOATS);
    return read == KILN_PTX_VOID || untyped ? written : read;
}

static bool type_fits(Attempt *attempt) {
    const Opcode *opcode = attempt->opcode;
    Match *match = &attempt->match;
    const Form *form = match->form;
    size_t wanted = (form->types != 0) + (form->from != 0);
    if (opcode->type_count && opcode->type_count != wanted)
        return operand_refuse(&attempt->why, "takes %zu types, not %zu", wanted,
                              opcode->type_count);
    if (!wanted)
        return true;

    bool mixed_signs = false;
    match->type = opcode->type_count ? opcode->types[0] : type_infer(attempt, &mixed_signs);
    match->from = opcode->type_count ? opcode->types[1] : type_of_roles(attempt, "c", &mixed_signs);
    if (match->type == KILN_PTX_VOID || (form->from && match->from == KILN_PTX_VOID))
        return operand_refuse(&attempt->why, "no register gives the type; add it to the opcode");
    attempt->printed = match->type;
    if (!type_in(match->type, form->types) && !opcode->type_count &&
        (type_in(match->type, INTEGERS) || (form->types & OPAQUE)))
        attempt->printed = type_with('b', type_table[match->type].size);
    else if (mixed_signs)
        return operand_refuse(&attempt->why,
                              "mixes signed and unsigned; add the type to the opcode");
    if (!type_in(attempt->printed, form->types))
        return operand_refuse(&attempt->why, "has no such form for .%s", type_name(match->type));
    return !form->from || type_in(match->from, form->from) ||
           operand_refuse(&attempt->why, "has no such form from .%s", type_name(match->from));
}

static bool modifiers_print(Attempt *attempt) {
    for (Str groups = str_from(attempt->match.form->modifiers); groups.size;) {
        Str group = word_take(&groups, ' ');
        size_t found = 0;
        for (size_t i = 0; i < attempt->opcode->modifier_count; i++)
            if (group_has(group, attempt->opcode->modifiers[i])) {
                text_add(&attempt->match.opcode, ".%.*s", STR_ARG(attempt->opcode->modifiers[i]));
                found++;
            }
        bool optional = group.data[group.size - 1] == '?';
        group.size -= optional;
        if (found > 1 || (!found && !optional))
            return operand_refuse(&attempt->why, "%s of the modifiers %.*s",
                                  found ? "takes only one" : "needs one", STR_ARG(group));
    }
    return true;
}

static bool opcode_print(Attempt *attempt) {
    Match *match = &attempt->match;
    text_add(&match->opcode, "%s", match->form->name);
    if (!modifiers_print(attempt))
        return false;
    if (attempt->opcode->lanes > 1)
        text_add(&match->opcode, ".%s", lanes_prefix(attempt->opcode->lanes));
    if (match->form->types)
        text_add(&match->opcode, ".%s", type_name(attempt->printed));
    if (match->form->from)
        text_add(&match->opcode, ".%s", type_name(match->from));
    return true;
}

static bool count_fits(Attempt *attempt) {
    size_t wanted = strlen(attempt->match.form->operands), count = attempt->instruction->count;
    return count == wanted ||
           operand_refuse(&attempt->why, "takes %zu operands, not %zu", wanted, count);
}

static bool variable_access_fits(Attempt *attempt, const Symbol *variable, int64_t offset) {
    uint64_t size = (uint64_t)type_table[attempt->match.type].size * attempt->opcode->lanes;
    if (!opcode_has(attempt->opcode, space_names[variable->space]))
        return operand_refuse(&attempt->why, "is in .%s", space_names[variable->space]);
    if (offset < 0 || (variable->size && (uint64_t)offset + size > variable->size))
        return operand_refuse(&attempt->why, "reaches outside the variable's %" PRIu64 " bytes",
                              variable->size);
    return (size <= variable->align && (uint64_t)offset % size == 0) ||
           operand_refuse(&attempt->why, "is not aligned to %" PRIu64 " bytes", size);
}

static bool address_fits(Attempt *attempt, kiln_ptx_value address) {
    int64_t offset = (int64_t)address.bits;
    if (address.kind != VALUE_ADDRESS)
        return operand_refuse(&attempt->why, "must be an address");
    if (offset < INT32_MIN || offset > INT32_MAX)
        return operand_refuse(&attempt->why, "has an offset beyond 32 bits");
    const Symbol *base = symbol_of(attempt->ptx, address);
    if (base->kind == SYMBOL_VARIABLE)
        return variable_access_fits(attempt, base, offset);
    return (base->kind == SYMBOL_REGISTER && base->lanes == 1 &&
            type_in(base->type, ANY64 & ~REALS)) ||
           operand_refuse(&attempt->why,
                          "must be based on a variable or a 64-bit integer register");
}

kiln_ptx_type match_operand_type(const Match *match, size_t index) {
    char role = match->form->operands[index];
    if (strchr("TtMmVvC", role))
        return match->type;
    if (strchr("Ww", role))
        return type_with(type_table[match->type].family, 2 * type_table[match->type].size);
    if (strchr("Uub", role))
        return KILN_PTX_U32;
    if (strchr("Ppn", role))
        return KILN_PTX_PRED;
    return role == 'c' ? match->from : KILN_PTX_VOID;
}

static bool place_fits(Attempt *attempt, size_t index) {
    const kiln_ptx *ptx = attempt->ptx;
    kiln_ptx_value value = attempt->instruction->operands[index];
    char role = attempt->match.form->operands[index];
    Text *why = &attempt->why;
    if (role == 'a')
        return address_fits(attempt, value);
    if (role == 'l')
        return operand_symbol(ptx, value, SYMBOL_LABEL) || operand_refuse(why, "must be a label");
    if (role == 'x')
        return operand_symbol(ptx, value, SYMBOL_VARIABLE) ||
               operand_refuse(why, "must be a variable");
    if (role == 'b' && value_is_constant(value) && value.bits >= BARRIERS)
        return operand_refuse(why, "must be a barrier's number, below %d", BARRIERS);
    unsigned use = (role < 'a' ? USE_WRITE : 0) | (strchr("MmVv", role) ? USE_VECTOR : 0) |
                   (strchr("MmCc", role) ? USE_WIDER : 0) | (role == 'n' ? USE_NEGATED : 0);
    if ((use & USE_VECTOR) && operand_lanes(ptx, value) != attempt->opcode->lanes)
        return operand_refuse(why, "must have %u lanes too", attempt->opcode->lanes);
    return operand_fits(ptx, value, match_operand_type(&attempt->match, index), use, why);
}

/* Makes a sentence of what `why` says about an operand. */
static bool operand_blame(Text *why, size_t index) {
    CLEANUP(text_clear) Text rest = *why;
    *why = (Text){0};
    return operand_refuse(why, "operand %zu %s", index + 1, text_string(&rest));
}

static bool operands_fit(Attempt *attempt) {
    for (size_t i = 0; i < attempt->instruction->count; i++)
        if (!place_fits(attempt, i))
            return operand_blame(&attempt->why, i);
    return true;
}

static bool attempt_run(Attempt *attempt) {
    static bool (*const checks[])(Attempt *) = {words_known, type_fits, opcode_print, count_fits,
                                                operands_fit};
    for (size_t i = 0; i < COUNT_OF(checks); i++, attempt->passed++)
        if (!checks[i](attempt))
            return false;
    return true;
}

bool match_find(const kiln_ptx *ptx, const Instruction *instruction, Match *match, Text *why) {
    for (size_t i = 0; i < instruction->count; i++)
        if (!operand_usable(ptx, instruction->operands[i], why))
            return operand_blame(why, i);
    Opcode opcode;
    if (!opcode_parse(ptx, instruction, &opcode, why))
        return false;
    int closest = -1;
    for (const Form *form = form_table; form < form_table + form_count; form++) {
        if (!str_is(opcode.name, form->name))
            continue;
        Attempt attempt = {ptx, instruction, &opcode, {form}};
        if (attempt_run(&attempt)) {
            *match = attempt.match;
            return true;
        }
        if (attempt.passed > closest) {
            closest = attempt.passed;
            text_clear(why);
            text_append(why, &attempt.why);
        }
        text_clear(&attempt.why);
        text_clear(&attempt.match.opcode);
    }
    if (closest < 0)
        text_add(why, "the table has no such instruction; a raw line can hold it");
    return false;
}
