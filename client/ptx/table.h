/* What the builder knows of the instruction set: types, instructions, special registers, targets.
 */
#pragma once

#include "client/include/kiln_ptx.h"
#include "proto/base.h"

#define TYPE_COUNT (KILN_PTX_F64 + 1)
#define SPACE_COUNT (KILN_PTX_PARAM + 1)

/* A set of types. */
typedef uint32_t Types;

#define TYPE(name) ((Types)1 << KILN_PTX_##name)
enum {
    BYTES = TYPE(B8) | TYPE(U8) | TYPE(S8),
    BITS = TYPE(B16) | TYPE(B32) | TYPE(B64),
    UNSIGNED = TYPE(U16) | TYPE(U32) | TYPE(U64),
    SIGNED = TYPE(S16) | TYPE(S32) | TYPE(S64),
    INTEGERS = UNSIGNED | SIGNED,
    REALS = TYPE(F32) | TYPE(F64),
    FLOATS = TYPE(F16) | REALS,
    ANY32 = TYPE(B32) | TYPE(U32) | TYPE(S32) | TYPE(F32),
    ANY64 = TYPE(B64) | TYPE(U64) | TYPE(S64) | TYPE(F64),
    NUMBERS = BITS | INTEGERS | FLOATS,
    /* Not a type: the instruction only moves bits, so its .b forms serve floats too. */
    OPAQUE = 1 << TYPE_COUNT,
};

typedef struct {
    const char *name;
    char family; /* the name's first letter */
    unsigned size;
} TypeInfo;

extern const TypeInfo type_table[TYPE_COUNT];
extern const char *const space_names[SPACE_COUNT];

static inline bool type_in(kiln_ptx_type type, Types types) {
    return (unsigned)type < TYPE_COUNT && (types >> type & 1);
}

/* Also for a number that is no type. */
const char *type_name(kiln_ptx_type type);
/* KILN_PTX_VOID where there is none. */
kiln_ptx_type type_with(char family, unsigned size);

/* One form of an instruction. `operands` has a letter for each, in upper case where it is written:
 *
 *   T t  the instruction's type       M m  the same in memory: a vector, or a wider register, too
 *   W w  twice as wide                V v  the same for mov: a vector too
 *   U u  32 bits, unsigned            C c  the same for cvt: a wider register too; c has `from`
 *   P p  a predicate                  n    a predicate, perhaps negated
 *   a    an address                   x    a variable
 *   l    a label                      b    a barrier's number
 *
 * `modifiers` lists groups in the order they are printed: one word of "a|b", or none if "a|b?". */
typedef struct {
    const char *name;
    Types types; /* 0 for an instruction without a type */
    const char *operands;
    const char *modifiers;
    Types from;  /* the second type, of cvt */
    unsigned sm; /* the first target that has it, where not all do */
} Form;

extern const Form form_table[];
extern const size_t form_count;

typedef struct {
    const char *name;
    kiln_ptx_type type;
    bool has_axes; /* takes .x, .y or .z */
    unsigned sm;
} Special;

extern const Special special_table[];
extern const size_t special_count;

const Special *special_find(const char *name);

typedef struct {
    const char *name;
    unsigned sm;
    unsigned version; /* of PTX, as 100 * major + minor */
} Target;

extern const Target target_table[];
extern const size_t target_count;
