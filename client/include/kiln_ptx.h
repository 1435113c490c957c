/* Builds PTX from a program, for people who write code generators. Link with -lkiln_ptx.
 *
 * Errors: the first misuse is kept in the builder and later calls do nothing, so check once, when
 * kiln_ptx_render returns NULL. Every function accepts the NULL of a failed kiln_ptx_new.
 * Ownership: strings and arrays passed in are copied; strings returned belong to the builder.
 * Threads: one thread at a time may use a builder; separate builders share nothing. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

typedef struct kiln_ptx kiln_ptx;

/* An operand: a register, constant, variable, address, label or function. Pass it by value and
 * leave its members alone. */
typedef struct {
    const kiln_ptx *owner;
    uint32_t kind, symbol;
    uint64_t bits;
} kiln_ptx_value;

/* The 8-bit types exist in memory only; registers have 16 bits or more. */
typedef enum {
    KILN_PTX_VOID,
    KILN_PTX_PRED,
    KILN_PTX_B8,
    KILN_PTX_B16,
    KILN_PTX_B32,
    KILN_PTX_B64,
    KILN_PTX_U8,
    KILN_PTX_U16,
    KILN_PTX_U32,
    KILN_PTX_U64,
    KILN_PTX_S8,
    KILN_PTX_S16,
    KILN_PTX_S32,
    KILN_PTX_S64,
    KILN_PTX_F16,
    KILN_PTX_F32,
    KILN_PTX_F64,
} kiln_ptx_type;

typedef enum {
    KILN_PTX_GLOBAL,
    KILN_PTX_CONST,
    KILN_PTX_SHARED,
    KILN_PTX_LOCAL,
    KILN_PTX_PARAM,
} kiln_ptx_space;

/* Programs */

kiln_ptx *kiln_ptx_new(void);
void kiln_ptx_free(kiln_ptx *ptx);
/* The first misuse, with the instruction at fault, or NULL. */
const char *kiln_ptx_error(const kiln_ptx *ptx);
/* The program for a target such as "sm_90", or NULL after a misuse. A NULL target means sm_75,
 * which later GPUs run too. The text lasts until the next render or format. */
const char *kiln_ptx_render(kiln_ptx *ptx, const char *target);
/* Raises .version above the target's lowest, for raw lines that need it. */
void kiln_ptx_require_version(kiln_ptx *ptx, unsigned major, unsigned minor);

/* Kernels and device functions. Each lasts until its kiln_ptx_end. */

void kiln_ptx_kernel(kiln_ptx *ptx, const char *name);
/* CUDA C++ sees it as extern "C" __device__. Parameters and the result have 32 or 64 bits. */
kiln_ptx_value kiln_ptx_function(kiln_ptx *ptx, const char *name, kiln_ptx_type result);
/* Declares a device function that another input of the link defines. */
kiln_ptx_value kiln_ptx_extern(kiln_ptx *ptx, const char *name, kiln_ptx_type result,
                               const kiln_ptx_type *params, size_t count);
/* Appends a parameter and returns a register that holds it. A pointer is KILN_PTX_U64. */
kiln_ptx_value kiln_ptx_param(kiln_ptx *ptx, kiln_ptx_type type, const char *name);
/* `result` and `value` are kiln_ptx_none() where there is none. */
void kiln_ptx_call(kiln_ptx *ptx, kiln_ptx_value result, kiln_ptx_value function,
                   const kiln_ptx_value *args, size_t count);
void kiln_ptx_return(kiln_ptx *ptx, kiln_ptx_value value);
/* Closes the innermost loop, if, kernel or function. */
void kiln_ptx_end(kiln_ptx *ptx);

/* Operands. A constant takes the type of its place, and must fit it. */

kiln_ptx_value kiln_ptx_none(void);
kiln_ptx_value kiln_ptx_int(int64_t value);
kiln_ptx_value kiln_ptx_uint(uint64_t value);
kiln_ptx_value kiln_ptx_float(double value);

kiln_ptx_value kiln_ptx_register(kiln_ptx *ptx, kiln_ptx_type type);
kiln_ptx_value kiln_ptx_register_with(kiln_ptx *ptx, kiln_ptx_type type, kiln_ptx_value initial);
/* 2 or 4 lanes, of 128 bits at most. `initial` is NULL or holds a value for each lane. */
kiln_ptx_value kiln_ptx_vector(kiln_ptx *ptx, kiln_ptx_type type, unsigned lanes,
                               const kiln_ptx_value *initial);
/* Makes any later use of the register a misuse. A function's end releases all of its own. */
void kiln_ptx_release(kiln_ptx *ptx, kiln_ptx_value reg);
/* Reads a special register, such as "tid.x" or "clock64", into a new register. */
kiln_ptx_value kiln_ptx_special(kiln_ptx *ptx, const char *name);

/* An array of `count` elements; as an operand, its address within `space`. Global and constant
 * variables start as `initial`, `count` elements in the host's layout, or as zero for NULL. A
 * shared one of 0 elements is the launch's dynamic shared memory. KILN_PTX_PARAM appends a kernel
 * parameter, which is how a struct is passed. */
kiln_ptx_value kiln_ptx_variable(kiln_ptx *ptx, kiln_ptx_space space, kiln_ptx_type type,
                                 const char *name, size_t count, const void *initial);

/* The type of a register or a lane; KILN_PTX_VOID for anything else. */
kiln_ptx_type kiln_ptx_type_of(const kiln_ptx *ptx, kiln_ptx_value value);
kiln_ptx_value kiln_ptx_lane(kiln_ptx_value vector, unsigned lane);
kiln_ptx_value kiln_ptx_not(kiln_ptx_value predicate);
/* The memory `offset` bytes past a register's value, a variable or another address. */
kiln_ptx_value kiln_ptx_at(kiln_ptx_value base, int64_t offset);

/* Instructions. `opcode` is spelled as in PTX, such as "mad.lo.s32"; the types, the vector width
 * and a variable's state space may be left to the operands. The instruction runs where the
 * predicate `guard` holds, or always for kiln_ptx_none(). */

void kiln_ptx_emit(kiln_ptx *ptx, kiln_ptx_value guard, const char *opcode,
                   const kiln_ptx_value *operands, size_t count);
/* Checks and renders one instruction without adding it. The text lasts as a render's does. */
const char *kiln_ptx_format(kiln_ptx *ptx, kiln_ptx_value guard, const char *opcode,
                            const kiln_ptx_value *operands, size_t count);
/* Adds `text` unchecked, inside a function or outside, with %0, %1... replaced by the operands. */
void kiln_ptx_raw(kiln_ptx *ptx, const char *text, const kiln_ptx_value *operands, size_t count);

/* kiln_ptx_emit with the operands as arguments. */
#define kiln_ptx_op(ptx, ...) kiln_ptx_op_if(ptx, kiln_ptx_none(), __VA_ARGS__)
#define kiln_ptx_op_if(ptx, guard, ...) KILN_PTX_EMIT(ptx, guard, __VA_ARGS__, kiln_ptx_none())
#define KILN_PTX_EMIT(ptx, guard, opcode, ...)                                \
    __extension__({                                                           \
        const kiln_ptx_value kiln_ptx_operands[] = {__VA_ARGS__};             \
        kiln_ptx_emit(ptx, guard, opcode, kiln_ptx_operands,                  \
                      sizeof kiln_ptx_operands / sizeof(kiln_ptx_value) - 1); \
    })

/* Control flow */

/* A unique label for "bra"; `hint`, which may be NULL, becomes part of its name. */
kiln_ptx_value kiln_ptx_label(kiln_ptx *ptx, const char *hint);
void kiln_ptx_place(kiln_ptx *ptx, kiln_ptx_value label);

void kiln_ptx_if(kiln_ptx *ptx, kiln_ptx_value predicate);
void kiln_ptx_else(kiln_ptx *ptx);

/* Opens a loop over start, start + step... short of `stop`, and returns its read-only counter. A
 * negative step counts down; for an unsigned counter that is a constant or a signed register.
 * Registers are read once, on entry. An empty range, or a register step of zero, runs no turn. */
kiln_ptx_value kiln_ptx_loop(kiln_ptx *ptx, kiln_ptx_type type, kiln_ptx_value start,
                             kiln_ptx_value stop, kiln_ptx_value step);
/* Leave the innermost loop, or go to its next turn, where `guard` holds. */
void kiln_ptx_break(kiln_ptx *ptx, kiln_ptx_value guard);
void kiln_ptx_continue(kiln_ptx *ptx, kiln_ptx_value guard);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif
