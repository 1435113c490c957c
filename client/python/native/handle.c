#include "client/python/native/handle.h"

PyTypeObject *handle_type, *view_type;

static int handle_init(PyObject *self, PyObject *args, PyObject *Py_UNUSED(keywords)) {
    Handle *handle = (Handle *)self;
    PyObject *link = NULL;
    if (!PyArg_ParseTuple(args, "O!K", link_type, &link, &handle->number))
        return -1;
    OWNED former = (PyObject *)handle->link;
    handle->link = (Link *)Py_NewRef(link);
    return 0;
}

/* The collector can run in the middle of a call, so this only leaves word for the next one. */
static PyObject *handle_drop(PyObject *self, PyObject *Py_UNUSED(none)) {
    Handle *handle = (Handle *)self;
    if (handle->dropped || !handle->link)
        Py_RETURN_NONE;
    handle->freed = handle->dropped = true;
    OWNED number = PyLong_FromUnsignedLongLong(handle->number);
    return number && PyList_Append(handle->link->dropped, number) == 0 ? Py_NewRef(Py_None) : NULL;
}

static PyObject *handle_number_in(PyObject *self, PyObject *link) {
    Handle *handle = (Handle *)self;
    if (link != (PyObject *)handle->link)
        return raise_error("BadHandleError", "the handle belongs to another connection");
    if (handle->freed)
        return raise_error("BadHandleError", "the handle has been freed");
    return PyLong_FromUnsignedLongLong(handle->number);
}

static int handle_traverse(PyObject *self, visitproc visit, void *arg) {
    Py_VISIT(Py_TYPE(self));
    Py_VISIT(((Handle *)self)->link);
    return 0;
}

static void handle_dealloc(PyObject *self) {
    PyObject_GC_UnTrack(self);
    PyObject *type = NULL;
    PyObject *value = NULL;
    PyObject *traceback = NULL;
    PyErr_Fetch(&type, &value, &traceback);
    Py_XDECREF(handle_drop(self, NULL));
    PyErr_Restore(type, value, traceback);
    Py_XDECREF((PyObject *)((Handle *)self)->link);
    instance_free(self);
}

static int view_init(PyObject *self, PyObject *args, PyObject *Py_UNUSED(keywords)) {
    View *view = (View *)self;
    PyObject *memory = NULL;
    PyObject *dtype = NULL;
    PyObject *element = NULL;
    if (!PyArg_ParseTuple(args, "O!KOS", handle_type, &memory, &view->offset, &dtype, &element))
        return -1;
    view->element = scalar_read(element);
    OWNED former_memory = (PyObject *)view->memory;
    OWNED former_dtype = view->dtype;
    view->memory = (Handle *)Py_NewRef(memory);
    view->dtype = Py_NewRef(dtype);
    return 0;
}

static int view_traverse(PyObject *self, visitproc visit, void *arg) {
    Py_VISIT(Py_TYPE(self));
    Py_VISIT(((View *)self)->memory);
    Py_VISIT(((View *)self)->dtype);
    return 0;
}

static void view_dealloc(PyObject *self) {
    PyObject_GC_UnTrack(self);
    Py_XDECREF((PyObject *)((View *)self)->memory);
    Py_XDECREF(((View *)self)->dtype);
    instance_free(self);
}

static PyMethodDef handle_methods[] = {
    {"_drop", handle_drop, METH_NOARGS},
    {"_number_in", handle_number_in, METH_O},
    {NULL},
};

static PyMemberDef handle_members[] = {
    {"_session", T_OBJECT_EX, offsetof(Handle, link), READONLY},
    {"_number", T_ULONGLONG, offsetof(Handle, number), READONLY},
    {"_is_stream", T_BOOL, offsetof(Handle, is_stream)},
    {"_freed", T_BOOL, offsetof(Handle, freed)},
    {"_careful", T_BOOL, offsetof(Handle, careful)},
    {NULL},
};

static PyType_Slot handle_slots[] = {
    {Py_tp_init, handle_init},       {Py_tp_traverse, handle_traverse},
    {Py_tp_dealloc, handle_dealloc}, {Py_tp_methods, handle_methods},
    {Py_tp_members, handle_members}, {0},
};

static PyMemberDef view_members[] = {
    {"_memory", T_OBJECT_EX, offsetof(View, memory), READONLY},
    {"_offset", T_ULONGLONG, offsetof(View, offset), READONLY},
    {"dtype", T_OBJECT_EX, offsetof(View, dtype), READONLY},
    {NULL},
};

static PyType_Slot view_slots[] = {
    {Py_tp_init, view_init},
    {Py_tp_traverse, view_traverse},
    {Py_tp_dealloc, view_dealloc},
    {Py_tp_members, view_members},
    {0},
};

bool handle_register(PyObject *module) {
    enum { FLAGS = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE | Py_TPFLAGS_HAVE_GC };
    static PyType_Spec handle = {"kiln._native.Handle", sizeof(Handle), 0, FLAGS, handle_slots};
    static PyType_Spec view = {"kiln._native.View", sizeof(View), 0, FLAGS, view_slots};
    return type_add(module, &handle, &handle_type) && type_add(module, &view, &view_type);
}
