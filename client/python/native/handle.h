/*
 * The types `Handle` and `View`, the bases of everything that the daemon holds and of kiln.Buffer.
 * They keep in C what a launch has to read.
 */
#pragma once

#include "client/python/native/link.h"
#include "proto/param.h"

typedef struct {
    PyObject base;
    Link *link;
    unsigned long long number;
    bool is_stream;
    bool freed;   /* it can no longer be used */
    bool dropped; /* its link has been told to free it */
    bool careful; /* a launch that uses it must go through Python */
} Handle;

typedef struct {
    PyObject base;
    Handle *memory;
    PyObject *dtype;
    unsigned long long offset;
    Scalar element;
} View;

extern PyTypeObject *handle_type, *view_type;

/* Whether a launch on `link` may use the handle without more ado. It raises nothing. */
static inline bool handle_is_plain(const Handle *handle, const Link *link) {
    return handle && handle->link == link && !handle->freed && !handle->careful;
}

/* Python gives a Scalar as a `bytes` of its kind and its size. */
static inline Scalar scalar_read(PyObject *two_bytes) {
    const char *code = PyBytes_AsString(two_bytes);
    return (Scalar){code[0], (uint8_t)code[1]};
}

bool handle_register(PyObject *module);
