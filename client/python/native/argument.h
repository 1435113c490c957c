/* Turns one Python value into a launch's argument, by the rules of proto/param.h. */
#pragma once

#include "client/python/native/handle.h"

/* What Python tells about the values that C does not know; see kiln._arguments. */
typedef struct {
    PyObject *number_types; /* {NumPy scalar type: its kind and size, as two bytes} */
    PyObject *simplify;     /* turns any other value into one that is understood here */
} Vocabulary;

typedef enum {
    ARGUMENT_BUFFER, /* `object` is a View */
    ARGUMENT_BYTES,  /* `bytes` holds the parameter's value */
    ARGUMENT_OTHER,  /* `object` knows its own form on the wire */
} ArgumentKind;

/* Start it as {0}, release `object` afterwards, and do not move it. */
typedef struct {
    ArgumentKind kind;
    PyObject *object;
    Str bytes;
    char number[2 * sizeof(double)];
} Argument;

bool argument_convert(const Vocabulary *vocabulary, const Param *param, PyObject *value,
                      Argument *argument);
