/*
 * What every file of the extension `kiln._native` shares. As in Python's own API, a function that
 * fails returns NULL or false with an exception set. _native.pyi declares what Python sees.
 */
#pragma once

#include <Python.h>
#include <structmember.h>

#include "proto/base.h"

static inline void object_release(PyObject **object) {
    Py_XDECREF(*object);
}

/* Declares a reference that is released at the end of its scope. */
#define OWNED CLEANUP(object_release) PyObject *

/* Raises the exception that kiln.errors has under `name`, formatted as by PyErr_Format. */
PyObject *raise_error(const char *name, const char *format, ...);
/* The daemon's texts may be cut in the middle of a character, so bad bytes are replaced. */
PyObject *text_new(Str text);

/* A converter for "O&" that borrows a `const char *` from a bytes object, or NULL from None. */
int bytes_or_none(PyObject *object, void *text);
/* A converter from a tuple of bytes to a list of borrowed texts that ends with NULL. Free it. */
int bytes_list(PyObject *tuple, void *list);

/* Creates a type and adds it to the module. `type` may be NULL. */
bool type_add(PyObject *module, PyType_Spec *spec, PyTypeObject **type);
/* The last step of every deallocator. */
void instance_free(PyObject *self);
