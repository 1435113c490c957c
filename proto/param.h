/*
 * A kernel's parameter, and the rules for what may be passed to it. The daemon, the `kiln` command
 * and the Python client all check arguments here, so they accept and refuse the same ones.
 */
#pragma once

#include "proto/fields.h"
#include "proto/pack.h"

/*
 * The type of one number. `kind` is 'b' (bool), 'i', 'u' or 'f' as in NumPy, 'B' for bfloat16, 'V'
 * for an array element that is no number, or 0 for no type at all. `size` is in bytes.
 */
typedef struct {
    char kind;
    uint8_t size;
} Scalar;

/* How a parameter is passed. Compiled code tells this much even where the C++ type is unknown. */
typedef enum { PARAM_UNKNOWN, PARAM_INTEGER, PARAM_FLOAT, PARAM_BYTES } ParamKind;

enum { PARAM_TYPE_SIZE = 96 };

typedef struct {
    uint32_t size, offset;
    ParamKind kind;
    bool pointer;
    /* What the value, or what it points to, is made of: float2 is two lanes of f32. */
    Scalar scalar;
    uint8_t lanes;
    char type[PARAM_TYPE_SIZE]; /* the C++ spelling, or empty if it is unknown */
} Param;

typedef enum { NUMBER_BOOL, NUMBER_INTEGER, NUMBER_REAL, NUMBER_COMPLEX } NumberKind;

/* A scalar argument. One without a size, such as a Python float, takes its parameter's type. */
typedef struct {
    NumberKind kind;
    uint8_t size; /* bytes, of both parts for a complex number */
    bool negative;
    uint64_t bits; /* a bool, or an integer in two's complement */
    double real, imaginary;
    const char *name; /* its type for messages, such as "f64"; may be NULL */
    bool may_vanish;  /* it may be rounded to zero, as an element among larger ones may */
} Number;

/* Names such as "f32". No scalar has no name, and an unknown name gives no scalar. */
const char *scalar_name(Scalar scalar);
Scalar scalar_parse(Str name);

/* The types of a named buffer's elements, as `publish` takes them. The first is empty: no type. */
enum { ELEMENT_TYPE_COUNT = 15 };
extern const char *const element_types[ELEMENT_TYPE_COUNT];
/* The index of a type among those. */
bool element_type_parse(Str name, unsigned *type, Error *error);

/* Both use the form of an entry in the `params` that `kernel` answers. */
Param param_decode(Value entry);
void param_pack(Pack *pack, const Param *param);

/* Checks a buffer that holds `element`s, which for complex numbers is the type of one part. */
bool param_check_array(const Param *param, Scalar element, Error *error);
/* Checks raw bytes that stand for the parameter's whole value. */
bool param_check_bytes(const Param *param, size_t size, Error *error);
/* Checks a number, and writes it as the parameter's `size` bytes. */
bool param_convert(const Param *param, const Number *number, void *out, Error *error);

/* Reads the value of a typed scalar of the protocol, such as the 5 of {"i32": 5}. */
bool number_decode(Scalar type, Value value, Number *number, Error *error);
