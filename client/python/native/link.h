/*
 * The type `Link`, the base of a connection: it owns libkiln's connection and is the one way into
 * it. A call takes its turn, runs without the GIL, and gives the turn back at the end of its scope:
 *
 *     CLEANUP(link_leave) Link *link = link_enter(self);
 *     return link && LINK_RUN(link, kiln_ping(link->k)) ? Py_NewRef(Py_None) : NULL;
 *
 * The Python subclass supplies `_error`, which makes exceptions, and `_print`, which takes what
 * kernels have printed.
 */
#pragma once

#include "client/include/kiln.h"
#include "client/python/native/lock.h"

typedef struct {
    PyObject base;
    kiln *k; /* NULL once it is closed */
    Lock *lock;
    PyThreadState *thread; /* of the call that is running without the GIL */
    PyObject *dropped;     /* a list of the handles that the next call will free */
    bool busy;             /* a call is under way */
    bool interrupted;      /* a signal handler has raised during that call */
    bool checked;          /* what kiln_set_checked has been told */
    bool recording;        /* between kiln_begin_graph and kiln_end_graph */
} Link;

extern PyTypeObject *link_type;

/* Waits for this thread's turn and frees the dropped handles. */
Link *link_enter(PyObject *self);
/* Accepts the NULL of a failed link_enter. */
void link_leave(Link **link);

/* Evaluates `call`, a kiln_code, without the GIL. False means that an exception is set. */
#define LINK_RUN(link, call) ((link)->thread = PyEval_SaveThread(), link_finish(link, call))
bool link_finish(Link *link, kiln_code code);

/* The methods that begin and end a connection. */
PyObject *link_connect(PyObject *self, PyObject *args);
PyObject *link_close(PyObject *self, PyObject *none);

bool link_register(PyObject *module);
