#include "client/python/native/codec.h"

#include "proto/message.h"

static bool value_pack(Pack *pack, PyObject *value, PyObject *convert);

static bool integer_pack(Pack *pack, PyObject *value) {
    int overflow = 0;
    long long small = PyLong_AsLongLongAndOverflow(value, &overflow);
    if (!overflow) {
        pack_i64(pack, NULL, small);
        return true;
    }
    pack_u64(pack, NULL, PyLong_AsUnsignedLongLong(value));
    if (!PyErr_Occurred())
        return true;
    PyErr_Clear();
    return raise_error("BadArgumentError", "%S does not fit 64 bits", value);
}

static bool text_borrow(PyObject *value, Str *text) {
    Py_ssize_t size = 0;
    const char *data = PyUnicode_AsUTF8AndSize(value, &size);
    *text = (Str){data, (size_t)size};
    return data;
}

/* Entries whose value is None are left out. `convert` may run any code, so they are copied. */
static bool map_pack(Pack *pack, PyObject *map, PyObject *convert) {
    OWNED entries = PyDict_Copy(map);
    if (!entries)
        return false;
    pack_map(pack, NULL);
    PyObject *key = NULL;
    PyObject *value = NULL;
    for (Py_ssize_t at = 0; PyDict_Next(entries, &at, &key, &value);) {
        Str name;
        if (value == Py_None)
            continue;
        if (!PyUnicode_Check(key))
            return raise_error("BadArgumentError", "a name must be text, not %R", key);
        if (!text_borrow(key, &name))
            return false;
        pack_key(pack, name);
        if (!value_pack(pack, value, convert))
            return false;
    }
    pack_end(pack);
    return true;
}

static bool array_pack(Pack *pack, PyObject *array, PyObject *convert) {
    OWNED items = PySequence_Tuple(array);
    if (!items)
        return false;
    pack_array(pack, NULL);
    for (Py_ssize_t i = 0; i < PyTuple_Size(items); i++)
        if (!value_pack(pack, PyTuple_GetItem(items, i), convert))
            return false;
    pack_end(pack);
    return true;
}

static bool other_pack(Pack *pack, PyObject *value, PyObject *convert) {
    OWNED plain = PyObject_CallFunctionObjArgs(convert, value, NULL);
    if (!plain || Py_EnterRecursiveCall(" while packing a request"))
        return false;
    bool packed = value_pack(pack, plain, convert);
    Py_LeaveRecursiveCall();
    return packed;
}

/* Only the exact built-in types are packed. `convert` translates all others, subclasses too. */
static bool value_pack(Pack *pack, PyObject *value, PyObject *convert) {
    Str text;
    if (pack->depth == PACK_DEPTH_MAX)
        return raise_error("LimitError", "a request is nested too deeply");
    if (PyLong_CheckExact(value))
        return integer_pack(pack, value);
    if (PyDict_CheckExact(value))
        return map_pack(pack, value, convert);
    if (PyTuple_CheckExact(value) || PyList_CheckExact(value))
        return array_pack(pack, value, convert);
    if (value == Py_None)
        pack_nil(pack, NULL);
    else if (PyBool_Check(value))
        pack_bool(pack, NULL, value == Py_True);
    else if (PyFloat_CheckExact(value))
        pack_f64(pack, NULL, PyFloat_AsDouble(value));
    else if (PyBytes_CheckExact(value))
        pack_bin(pack, NULL, PyBytes_AsString(value), (size_t)PyBytes_Size(value));
    else if (!PyUnicode_CheckExact(value))
        return other_pack(pack, value, convert);
    else if (text_borrow(value, &text))
        pack_str(pack, NULL, text);
    else
        return false;
    return true;
}

static PyObject *value_unpack(Value value);

static PyObject *array_unpack(msgpack_object_array array) {
    OWNED list = PyList_New(array.size);
    for (uint32_t i = 0; list && i < array.size; i++) {
        PyObject *item = value_unpack(&array.ptr[i]);
        if (!item || PyList_SetItem(list, i, item) < 0)
            return NULL;
    }
    return Py_XNewRef(list);
}

static PyObject *map_unpack(msgpack_object_map map) {
    OWNED dict = PyDict_New();
    for (uint32_t i = 0; dict && i < map.size; i++) {
        OWNED key = value_unpack(&map.ptr[i].key);
        OWNED item = key ? value_unpack(&map.ptr[i].val) : NULL;
        if (!item || PyDict_SetItem(dict, key, item) < 0)
            return NULL;
    }
    return Py_XNewRef(dict);
}

static PyObject *value_unpack(Value value) {
    switch (value->type) {
    case MSGPACK_OBJECT_BOOLEAN:
        return PyBool_FromLong(value->via.boolean);
    case MSGPACK_OBJECT_POSITIVE_INTEGER:
        return PyLong_FromUnsignedLongLong(value->via.u64);
    case MSGPACK_OBJECT_NEGATIVE_INTEGER:
        return PyLong_FromLongLong(value->via.i64);
    case MSGPACK_OBJECT_FLOAT32:
    case MSGPACK_OBJECT_FLOAT64:
        return PyFloat_FromDouble(value->via.f64);
    case MSGPACK_OBJECT_STR:
        return text_new((Str){value->via.str.ptr, value->via.str.size});
    case MSGPACK_OBJECT_BIN:
        return PyBytes_FromStringAndSize(value->via.bin.ptr, value->via.bin.size);
    case MSGPACK_OBJECT_ARRAY:
        return array_unpack(value->via.array);
    case MSGPACK_OBJECT_MAP:
        return map_unpack(value->via.map);
    default:
        Py_RETURN_NONE;
    }
}

PyObject *codec_unpack(Str bytes) {
    CLEANUP(document_free) Document document = {0};
    Error error = {0};
    if (!document_parse(&document, bytes, &error))
        return raise_error("ProtocolError", "%s", error.message);
    return value_unpack(&document.root);
}

static PyObject *python_pack(PyObject *Py_UNUSED(module), PyObject *args) {
    PyObject *value = NULL;
    PyObject *convert = NULL;
    CLEANUP(pack_free) Pack pack = {0};
    if (!PyArg_ParseTuple(args, "OO", &value, &convert) || !value_pack(&pack, value, convert))
        return NULL;
    return pack.failed ? PyErr_NoMemory()
                       : PyBytes_FromStringAndSize(pack.data, (Py_ssize_t)pack.size);
}

static PyObject *python_unpack(PyObject *Py_UNUSED(module), PyObject *bytes) {
    const char *data = PyBytes_AsString(bytes);
    return data ? codec_unpack((Str){data, (size_t)PyBytes_Size(bytes)}) : NULL;
}

bool codec_register(PyObject *module) {
    static PyMethodDef functions[] = {
        {"pack", python_pack, METH_VARARGS},
        {"unpack", python_unpack, METH_O},
        {NULL},
    };
    return PyModule_AddFunctions(module, functions) == 0;
}
