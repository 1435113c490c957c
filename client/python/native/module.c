/* The module's entry point, and the helpers of native.h. */
#include "client/python/native/codec.h"
#include "client/python/native/cuda.h"
#include "client/python/native/dlpack.h"
#include "client/python/native/handle.h"
#include "client/python/native/includes.h"
#include "client/python/native/launcher.h"
#include "client/python/native/ptx.h"

PyObject *raise_error(const char *name, const char *format, ...) {
    OWNED errors = PyImport_ImportModule("kiln.errors");
    OWNED type = errors ? PyObject_GetAttrString(errors, name) : NULL;
    if (!type)
        return NULL;
    va_list arguments;
    va_start(arguments, format);
    PyErr_FormatV(type, format, arguments);
    va_end(arguments);
    return NULL;
}

PyObject *text_new(Str text) {
    return PyUnicode_DecodeUTF8(text.data, (Py_ssize_t)text.size, "replace");
}

int bytes_or_none(PyObject *object, void *text) {
    *(const char **)text = object == Py_None ? NULL : PyBytes_AsString(object);
    return !PyErr_Occurred();
}

int bytes_list(PyObject *tuple, void *list) {
    Py_ssize_t count = PyTuple_Size(tuple);
    if (count < 0)
        return false;
    const char **texts = *(const char ***)list = calloc((size_t)count + 1, sizeof *texts);
    if (!texts)
        return PyErr_NoMemory() != NULL;
    for (Py_ssize_t i = 0; i < count; i++)
        if (!(texts[i] = PyBytes_AsString(PyTuple_GetItem(tuple, i))))
            return false;
    return true;
}

bool type_add(PyObject *module, PyType_Spec *spec, PyTypeObject **type) {
    OWNED made = PyType_FromSpec(spec);
    if (made && type)
        *type = (PyTypeObject *)Py_NewRef(made);
    return made && PyModule_AddType(module, (PyTypeObject *)made) == 0;
}

void instance_free(PyObject *self) {
    OWNED type = (PyObject *)Py_TYPE(self);
    ((freefunc)PyType_GetSlot((PyTypeObject *)type, Py_tp_free))(self);
}

PyMODINIT_FUNC PyInit__native(void) {
    static PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "kiln._native", .m_size = -1};
    OWNED module = PyModule_Create(&definition);
    bool ready = module && PyModule_AddStringConstant(module, "VERSION", KILN_VERSION) == 0 &&
                 codec_register(module) && lock_register(module) && link_register(module) &&
                 handle_register(module) && launcher_register(module) && ptx_register(module) &&
                 includes_register(module) && cuda_register(module) && dlpack_register(module);
    return ready ? Py_NewRef(module) : NULL;
}
