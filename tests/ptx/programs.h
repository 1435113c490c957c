/* Programs that the tests render, assemble and run, and short names for writing them. */
#pragma once

#include <kiln_ptx.h>

#include "tests/support/test.h"

#define OP(...) kiln_ptx_op(p, __VA_ARGS__)
#define REG(type) kiln_ptx_register(p, KILN_PTX_##type)
#define REG_WITH(type, value) kiln_ptx_register_with(p, KILN_PTX_##type, value)
#define PARAM(type, name) kiln_ptx_param(p, KILN_PTX_##type, name)
#define INT(value) kiln_ptx_int(value)
#define REAL(value) kiln_ptx_float(value)
#define NONE kiln_ptx_none()
#define AT(base, offset) kiln_ptx_at(base, offset)
#define LIST(...) \
    (const kiln_ptx_value[]){__VA_ARGS__}, COUNT_OF(((const kiln_ptx_value[]){__VA_ARGS__}))

/* A builder that is freed when the test ends. */
kiln_ptx *builder_new(void);
/* Must succeed. */
const char *builder_render(kiln_ptx *p, const char *target);

/* A kernel that takes one pointer and, run by one thread, stores one u32 there. */
typedef struct {
    const char *name;
    kiln_ptx_value (*build)(kiln_ptx *p); /* returns the register to store */
    uint32_t expected;
} Counter;

extern const Counter counters[];
extern const size_t counter_count;

/* Every counter, and:
 *   add_one(f32 a, f32 b, f32 *out)           stores a + b + 1
 *   saxpy(u32 n, f32 a, f32 *x, f32 *y)
 *   reverse(float4 *data, s8 bias, struct {f32 unused, scale;})
 *                                             reverses 32 vectors; x becomes x * scale + bias */
void build_kernels(kiln_ptx *p);
/* The device function `float blend(float a, double b, int k)`, which is a * k + b. */
void build_blend(kiln_ptx *p);
/* The kernel `use_twice(f32 *data)`, which passes data[0] through an extern `float twice(float)`.
 */
void build_use_twice(kiln_ptx *p);
