/* NumPy's .npy files, versions 1 to 3. A file that is not one ends the command, saying why. */
#pragma once

#include "client/cli/output.h"
#include "proto/param.h"

enum { RANK_MAX = 64 };

typedef struct {
    const char *name;  /* on the command line, such as "f32" */
    const char *numpy; /* such as "float32" */
    char kind;         /* NumPy's letter: b, i, u, f or c */
    unsigned size;
} DataType;

/* Always in C order and this machine's byte order. */
typedef struct {
    const DataType *type;
    unsigned rank;
    uint64_t shape[RANK_MAX];
    char *data;
} Array;

/* ---- array.c ---- */

const DataType *type_of(char kind, uint64_t size);
/* By either name; NULL if there is none. */
const DataType *type_find(Str name);
/* The same, but dies, naming `what`. */
const DataType *type_parse(Str name, const char *what);
/* The type of one part of a complex number, and of any other number itself. */
Scalar type_scalar(const DataType *type);
/* A kernel's parameter of this type. */
Param type_as_param(const DataType *type);

void array_free(Array *array);
uint64_t array_count(const Array *array);
uint64_t array_bytes(const Array *array);
/* Takes a shape such as "16x1024". */
void array_parse_shape(Array *array, const char *text);
/* The real part of element `index`, or with `part` 1 the imaginary. */
double array_value(const Array *array, uint64_t index, unsigned part);
/* Floats are rounded. It dies, naming `path`, if any other change of a value would be needed. */
void array_convert(Array *array, const DataType *type, const char *path);

/* ---- buffers.c ---- */

/* The type that a named buffer was published with, or NULL if it has none. */
const DataType *named_type(kiln *k, const char *name);

/* ---- npy.c ---- */

Array npy_read(const char *path);

/* Begins a .npy file, to which the caller writes the data. `descr` is a Python literal or NULL. */
OutputFile npy_create(const char *path, const Array *layout, const char *descr);
void npy_write(const char *path, const Array *array);
