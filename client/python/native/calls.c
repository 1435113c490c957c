/* Python has checked that the numbers are in range, since PyArg_ParseTuple would wrap them. */
#include "client/python/native/calls.h"

#include "client/python/native/codec.h"
#include "client/python/native/link.h"

typedef unsigned long long Whole; /* what the format "K" stands for */

static PyObject *none_if(bool succeeded) {
    return succeeded ? Py_NewRef(Py_None) : NULL;
}

static PyObject *link_request(PyObject *self, PyObject *args) {
    const char *method = NULL;
    const char *fields = NULL;
    Py_ssize_t size = 0;
    if (!PyArg_ParseTuple(args, "sy#", &method, &fields, &size))
        return NULL;
    const void *result = NULL;
    size_t result_size = 0;
    CLEANUP(link_leave) Link *link = link_enter(self);
    if (!link ||
        !LINK_RUN(link, kiln_call(link->k, method, fields, (size_t)size, &result, &result_size)))
        return NULL;
    return codec_unpack((Str){result, result_size});
}

static PyObject *link_notify(PyObject *self, PyObject *args) {
    const char *method = NULL;
    const char *fields = NULL;
    Py_ssize_t size = 0;
    if (!PyArg_ParseTuple(args, "sy#", &method, &fields, &size))
        return NULL;
    CLEANUP(link_leave) Link *link = link_enter(self);
    return none_if(link && LINK_RUN(link, kiln_post(link->k, method, fields, (size_t)size)));
}

/* Entering does the work. */
static PyObject *link_free_dropped(PyObject *self, PyObject *Py_UNUSED(none)) {
    CLEANUP(link_leave) Link *link = link_enter(self);
    return none_if(link);
}

static PyObject *link_sync(PyObject *self, PyObject *const *args, Py_ssize_t count) {
    kiln_stream stream = count ? PyLong_AsUnsignedLongLong(args[0]) : 0;
    if (count && PyErr_Occurred())
        return NULL;
    CLEANUP(link_leave) Link *link = link_enter(self);
    return none_if(link && LINK_RUN(link, kiln_sync_stream(link->k, stream, 0)));
}

static PyObject *link_alloc(PyObject *self, PyObject *args) {
    Whole size = 0;
    int kind = 0;
    int exportable = 0;
    if (!PyArg_ParseTuple(args, "Kip", &size, &kind, &exportable))
        return NULL;
    kiln_alloc_options options = {sizeof options, (kiln_memory)kind, exportable};
    kiln_buffer buffer = 0;
    CLEANUP(link_leave) Link *link = link_enter(self);
    if (!link || !LINK_RUN(link, kiln_alloc_with(link->k, size, &options, &buffer)))
        return NULL;
    const kiln_extent *extent = kiln_buffer_info(link->k, buffer);
    return Py_BuildValue("KKKi", (Whole)buffer, (Whole)extent->address, (Whole)extent->size,
                         (int)extent->kind);
}

static PyObject *link_export(PyObject *self, PyObject *args) {
    Whole buffer = 0;
    if (!PyArg_ParseTuple(args, "K", &buffer))
        return NULL;
    CLEANUP(fd_close) int fd = -1;
    uint64_t size = 0;
    CLEANUP(link_leave) Link *link = link_enter(self);
    if (!link || !LINK_RUN(link, kiln_export(link->k, buffer, &fd, &size)))
        return NULL;
    return Py_BuildValue("iK", fd_take(&fd), (Whole)size);
}

static PyObject *link_export_slab(PyObject *self, PyObject *args) {
    Whole buffer = 0;
    if (!PyArg_ParseTuple(args, "K", &buffer))
        return NULL;
    CLEANUP(fd_close) int fd = -1;
    uint64_t size = 0;
    uint64_t offset = 0;
    uint64_t slab = 0;
    CLEANUP(link_leave) Link *link = link_enter(self);
    if (!link || !LINK_RUN(link, kiln_export_slab(link->k, buffer, &fd, &size, &offset, &slab)))
        return NULL;
    return Py_BuildValue("iKKK", fd_take(&fd), (Whole)size, (Whole)offset, (Whole)slab);
}

static PyObject *link_transfer(PyObject *self, PyObject *args) {
    int write = 0;
    Whole buffer = 0;
    Whole offset = 0;
    Whole address = 0;
    Whole size = 0;
    Whole stream = 0;
    unsigned timeout_ms = 0;
    if (!PyArg_ParseTuple(args, "pKKKKKI", &write, &buffer, &offset, &address, &size, &stream,
                          &timeout_ms))
        return NULL;
    void *data = (void *)(uintptr_t)address;
    CLEANUP(link_leave) Link *link = link_enter(self);
    if (link && write)
        return none_if(
            LINK_RUN(link, kiln_write_on(link->k, buffer, offset, data, size, stream, timeout_ms)));
    return none_if(link && LINK_RUN(link, kiln_read_on(link->k, buffer, offset, data, size, stream,
                                                       timeout_ms)));
}

static PyObject *link_begin_graph(PyObject *self, PyObject *Py_UNUSED(none)) {
    CLEANUP(link_leave) Link *link = link_enter(self);
    if (!link || !LINK_RUN(link, kiln_begin_graph(link->k)))
        return NULL;
    link->recording = true;
    Py_RETURN_NONE;
}

static PyObject *link_end_graph(PyObject *self, PyObject *keep) {
    CLEANUP(link_leave) Link *link = link_enter(self);
    if (!link)
        return NULL;
    link->recording = false;
    kiln_graph graph = 0;
    if (!LINK_RUN(link, kiln_end_graph(link->k, keep == Py_True ? &graph : NULL)))
        return NULL;
    return PyLong_FromUnsignedLongLong(graph);
}

/* This takes no turn, since it is meant for another thread's call. The GIL holds off `close`. */
static PyObject *link_cancel(PyObject *self, PyObject *Py_UNUSED(none)) {
    Link *link = (Link *)self;
    if (!lock_is_inherited(link->lock))
        kiln_cancel(link->k);
    Py_RETURN_NONE;
}

static PyObject *link_cancel_job(PyObject *self, PyObject *args) {
    Whole job = 0;
    if (!PyArg_ParseTuple(args, "K", &job))
        return NULL;
    CLEANUP(link_leave) Link *link = link_enter(self);
    return none_if(link && LINK_RUN(link, kiln_cancel_job(link->k, job)));
}

PyMethodDef link_methods[] = {
    {"_connect", link_connect, METH_VARARGS},
    {"close", link_close, METH_NOARGS, "Frees every handle, without waiting for queued work."},
    {"cancel", link_cancel, METH_NOARGS,
     "Stops what the connection is running. Any thread may call this, and so may a signal "
     "handler."},
    {"_cancel_job", link_cancel_job, METH_VARARGS},
    {"_request", link_request, METH_VARARGS},
    {"_notify", link_notify, METH_VARARGS},
    {"_free_dropped", link_free_dropped, METH_NOARGS},
    {"_sync", (PyCFunction)(void (*)(void))link_sync, METH_FASTCALL},
    {"_alloc", link_alloc, METH_VARARGS},
    {"_export", link_export, METH_VARARGS},
    {"_export_slab", link_export_slab, METH_VARARGS},
    {"_transfer", link_transfer, METH_VARARGS},
    {"_begin_graph", link_begin_graph, METH_NOARGS},
    {"_end_graph", link_end_graph, METH_O},
    {NULL},
};
