#include "client/python/native/includes.h"

#include "client/lib/files.h"
#include "client/python/native/codec.h"
#include "proto/message.h"

typedef struct {
    PyObject base;
    Files *files;
} Includes;

static PyObject *error_raise(const Error *error) {
    if (error->code == ERR_OUT_OF_MEMORY)
        return PyErr_NoMemory();
    return raise_error(error->code == ERR_LIMIT ? "LimitError" : "BadArgumentError", "%s",
                       error->message);
}

static PyObject *includes_new(PyTypeObject *type, PyObject *args, PyObject *Py_UNUSED(keywords)) {
    const char *source = NULL;
    const char *path = NULL;
    CLEANUP(pointer_free) const char **folders = NULL;
    if (!PyArg_ParseTuple(args, "yO&O&", &source, bytes_or_none, &path, bytes_list, &folders))
        return NULL;
    OWNED self = PyType_GenericAlloc(type, 0);
    Error error = {0};
    if (self && !files_open(str_from(source), path, folders, &((Includes *)self)->files, &error))
        return error_raise(&error);
    return Py_XNewRef(self);
}

static PyObject *includes_fields(PyObject *self, PyObject *Py_UNUSED(none)) {
    CLEANUP(pack_free) Pack pack = {0};
    pack_map(&pack, NULL);
    files_pack(((Includes *)self)->files, &pack);
    pack_finish(&pack);
    return pack.failed ? PyErr_NoMemory() : codec_unpack(pack_bytes(&pack));
}

static PyObject *includes_answer(PyObject *self, PyObject *args) {
    const char *missing = NULL;
    Py_ssize_t size = 0;
    if (!PyArg_ParseTuple(args, "y#", &missing, &size))
        return NULL;
    CLEANUP(document_free) Document document = {0};
    msgpack_object_array paths;
    bool found = false;
    Error error = {0};
    if (!document_parse(&document, (Str){missing, (size_t)size}, &error) ||
        !value_decode(&document.root, FIELD_ARRAY, &paths, &error) ||
        !files_answer(((Includes *)self)->files, paths, &found, &error))
        return error_raise(&error);
    return PyBool_FromLong(found);
}

static void includes_dealloc(PyObject *self) {
    files_free(((Includes *)self)->files);
    instance_free(self);
}

bool includes_register(PyObject *module) {
    static PyMethodDef methods[] = {
        {"fields", includes_fields, METH_NOARGS},
        {"answer", includes_answer, METH_VARARGS},
        {NULL},
    };
    static PyType_Slot slots[] = {
        {Py_tp_new, includes_new},
        {Py_tp_dealloc, includes_dealloc},
        {Py_tp_methods, methods},
        {0},
    };
    static PyType_Spec spec = {"kiln._native.Includes", sizeof(Includes), 0, Py_TPFLAGS_DEFAULT,
                               slots};
    return type_add(module, &spec, NULL);
}
