/* The builder's state.
 *
 * Each call is checked and turned into text at once. A function's text is kept in parts until its
 * end, because PTX wants parameters and declarations first. Every register, variable, label and
 * function is a symbol that is never reused, so a stale operand is always recognised. Nor are
 * registers' names reused: they are virtual, and the assembler does the allocation. */
#pragma once

#include "client/ptx/table.h"
#include "client/ptx/text.h"

typedef enum {
    VALUE_NONE,
    VALUE_INVALID,  /* a lane, negation or address of something that has none */
    VALUE_NATURAL,  /* `bits` is the number */
    VALUE_NEGATIVE, /* `bits` is its two's complement */
    VALUE_FLOAT,    /* `bits` is a double's */
    VALUE_SYMBOL,
    VALUE_LANE, /* `bits` is its index */
    VALUE_NEGATED,
    VALUE_ADDRESS, /* `bits` is the offset */
} ValueKind;

typedef enum { SYMBOL_REGISTER, SYMBOL_VARIABLE, SYMBOL_LABEL, SYMBOL_FUNCTION } SymbolKind;

typedef struct {
    SymbolKind kind;
    char *name;
    unsigned scope;     /* the number of the function it belongs to; 0 for the module */
    kiln_ptx_type type; /* of a function, its result's */
    unsigned lanes;
    bool released, read_only, placed;
    kiln_ptx_space space;
    uint64_t size, align; /* of a variable; size 0 where it is set at launch */
    Text params;          /* of a function: a character for each type */
    Text first_use;       /* of a label: the instruction to blame if it is never placed */
} Symbol;

typedef enum { BLOCK_IF, BLOCK_ELSE, BLOCK_LOOP } BlockKind;

typedef struct Block {
    struct Block *outer;
    BlockKind kind;
    kiln_ptx_value end;
    /* The rest is for loops. */
    kiln_ptx_type type;
    kiln_ptx_value top, next, counter, start, stop, step;
    kiln_ptx_value stride, left; /* integers: |step|, and the distance to `stop` */
    kiln_ptx_value turn;         /* floats */
} Block;

enum { MAX_LANES = 4 };

static inline const char *lanes_prefix(unsigned lanes) {
    static const char *const prefixes[MAX_LANES + 1] = {"", "", "v2", "", "v4"};
    return prefixes[lanes];
}

typedef struct {
    unsigned scope; /* 0 while no function is open */
    kiln_ptx_value self;
    bool is_kernel;
    bool has_return, ends_in_return, calls_itself;
    unsigned instructions;
    unsigned registers[TYPE_COUNT][MAX_LANES + 1];
    Text params, declarations, loads, body;
    Block *block;
} Function;

struct kiln_ptx {
    Symbol **symbols;
    uint32_t symbol_count, symbol_capacity;
    uint32_t *named; /* those that the caller named, which must not clash */
    uint32_t named_count;
    unsigned scopes, labels;
    Function function;
    Text module, output, error;
    unsigned version;
    unsigned sm; /* the lowest target that will do, because of `sm_cause` */
    Text sm_cause;
};

/* program.c */

static inline bool program_ok(const kiln_ptx *ptx) {
    return ptx && !ptx->error.size && !ptx->error.failed;
}

/* Keeps the first error: the place, then `what` was asked, then why not. Returns false. */
bool program_fail(kiln_ptx *ptx, const char *what, const char *format, ...) PRINTF_LIKE(3, 4);
/* Adds "kernel k, instruction 3: what" to `text`. */
void program_locate(const kiln_ptx *ptx, const char *what, Text *text);
/* Whether all is well and a function is open, as `what` needs. */
bool program_in_function(kiln_ptx *ptx, const char *what);
void program_require_sm(kiln_ptx *ptx, unsigned sm, const char *what);
/* The text of `output`, or NULL after an error. */
const char *program_output(kiln_ptx *ptx);

/* Adds a symbol; its value is none after a failure. */
kiln_ptx_value symbol_new(kiln_ptx *ptx, Symbol symbol, const char *format, ...) PRINTF_LIKE(3, 4);
/* The same for a name of the caller's, which must be an identifier that is not in use. */
kiln_ptx_value symbol_new_named(kiln_ptx *ptx, Symbol symbol, const char *name);
/* The symbol of this builder behind a value, if there is one. */
Symbol *symbol_of(const kiln_ptx *ptx, kiln_ptx_value value);
bool name_is_identifier(const char *name);

/* operand.c */

static inline bool value_is_constant(kiln_ptx_value value) {
    return value.kind >= VALUE_NATURAL && value.kind <= VALUE_FLOAT;
}

double constant_as_double(kiln_ptx_value constant);
/* Of a whole vector register; 1 for anything else. */
unsigned operand_lanes(const kiln_ptx *ptx, kiln_ptx_value value);
/* The symbol, if the value is one of that kind and nothing more. */
Symbol *operand_symbol(const kiln_ptx *ptx, kiln_ptx_value value, SymbolKind kind);
/* A constant is printed as a `type`. */
void operand_print(const kiln_ptx *ptx, kiln_ptx_value value, kiln_ptx_type type, Text *text);

/* What may stand in a place, beyond a scalar register that is read. */
typedef enum { USE_READ = 0, USE_WRITE = 1, USE_VECTOR = 2, USE_WIDER = 4, USE_NEGATED = 8 } Use;

/* These return false after adding to `why` the rest of a sentence about the operand. */
bool operand_usable(const kiln_ptx *ptx, kiln_ptx_value value, Text *why);
bool operand_fits(const kiln_ptx *ptx, kiln_ptx_value value, kiln_ptx_type type, unsigned use,
                  Text *why);
bool operand_refuse(Text *why, const char *format, ...) PRINTF_LIKE(2, 3);
/* operand_fits, failing the program with "what: the `role` ..." */
bool operand_require(kiln_ptx *ptx, kiln_ptx_value value, kiln_ptx_type type, unsigned use,
                     const char *what, const char *role);

/* function.c */

/* Adds an indented line to the open function. */
void function_line(kiln_ptx *ptx, const char *format, ...) PRINTF_LIKE(2, 3);
void function_add_param(kiln_ptx *ptx, const char *format, ...) PRINTF_LIKE(2, 3);
void function_end(kiln_ptx *ptx);
void function_clear(Function *function);

/* flow.c */

/* Opens a block with a new `end` label; NULL after a failure. */
Block *block_open(kiln_ptx *ptx, BlockKind kind, const char *end_hint);
/* Notes that `what` refers to the value, if it is a label. */
void label_use(kiln_ptx *ptx, kiln_ptx_value value, const char *what);

/* loop.c */

void loop_close(kiln_ptx *ptx, const Block *loop);
