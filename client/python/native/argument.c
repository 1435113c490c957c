#include "client/python/native/argument.h"

static bool refuse(const char *message) {
    return raise_error("BadArgumentError", "%s", message);
}

static bool integer_read(const Param *param, PyObject *value, Number *number) {
    OWNED whole = PyNumber_Index(value);
    if (!whole)
        return false;
    int overflow = 0;
    long long small = PyLong_AsLongLongAndOverflow(whole, &overflow);
    number->negative = !overflow && small < 0;
    number->bits = overflow ? PyLong_AsUnsignedLongLong(whole) : (uint64_t)small;
    if (!overflow || !PyErr_Occurred())
        return true;
    PyErr_Clear();
    if (param->kind != PARAM_FLOAT)
        return raise_error("BadArgumentError", "%S does not fit 64 bits", whole);
    number->kind = NUMBER_REAL;
    number->real = PyLong_AsDouble(whole);
    return !PyErr_Occurred();
}

/* `type.kind` is NumPy's letter, and a size of 0 stands for one of Python's own numbers. */
static bool number_read(const Param *param, Scalar type, PyObject *value, Number *number) {
    if (type.kind == 'b') {
        *number = (Number){NUMBER_BOOL, type.size, .bits = PyObject_IsTrue(value) > 0};
        return true;
    }
    if (type.kind == 'f') {
        *number = (Number){NUMBER_REAL, type.size, .real = PyFloat_AsDouble(value)};
        return true;
    }
    if (type.kind != 'c') {
        *number = (Number){NUMBER_INTEGER, type.size};
        return integer_read(param, value, number);
    }
    OWNED both = PyObject_CallFunctionObjArgs((PyObject *)&PyComplex_Type, value, NULL);
    if (both)
        *number = (Number){NUMBER_COMPLEX, type.size, .real = PyComplex_RealAsDouble(both),
                           .imaginary = PyComplex_ImagAsDouble(both)};
    return both;
}

/* No scalar, if the value is not of a type that number_read understands. */
static Scalar number_type(const Vocabulary *vocabulary, PyObject *value) {
    if (PyLong_CheckExact(value))
        return (Scalar){'i'};
    if (PyFloat_CheckExact(value))
        return (Scalar){'f'};
    if (PyBool_Check(value))
        return (Scalar){'b'};
    if (PyComplex_CheckExact(value))
        return (Scalar){'c'};
    PyObject *code = PyDict_GetItem(vocabulary->number_types, (PyObject *)Py_TYPE(value));
    return code ? scalar_read(code) : (Scalar){0};
}

static bool number_convert(const Param *param, Scalar type, PyObject *value, Argument *argument) {
    Number number;
    Error error;
    argument->bytes = (Str){argument->number, param->size};
    return number_read(param, type, value, &number) &&
           (param_convert(param, &number, argument->number, &error) || refuse(error.message));
}

static bool null_convert(const Param *param, Argument *argument) {
    Error error;
    argument->bytes = (Str){argument->number, sizeof(uint64_t)};
    return (param_check_array(param, (Scalar){0}, &error) && (param->pointer || !*param->type)) ||
           refuse("None stands for a null pointer, and this parameter is no pointer");
}

static bool buffer_convert(const Param *param, PyObject *value, Argument *argument) {
    const View *view = (View *)value;
    Error error;
    argument->kind = ARGUMENT_BUFFER;
    argument->object = Py_NewRef(value);
    if (param_check_array(param, view->element, &error))
        return true;
    if (!param->pointer)
        return refuse(error.message);
    return raise_error("BadArgumentError",
                       "%s (%S); convert the data before upload(), or use view() if the bytes "
                       "are meant to be read as another type",
                       error.message, view->dtype);
}

static bool bytes_convert(const Param *param, PyObject *bytes, Argument *argument) {
    Error error;
    argument->object = Py_NewRef(bytes);
    argument->bytes = (Str){PyBytes_AsString(bytes), (size_t)PyBytes_Size(bytes)};
    return param_check_bytes(param, argument->bytes.size, &error) || refuse(error.message);
}

/* An array passed by value must hold what a pointer to the parameter would point to. */
static bool array_convert(const Param *param, PyObject *pair, Argument *argument) {
    if (param->kind == PARAM_INTEGER)
        return refuse("a kernel cannot reach an array in this process; upload() it first");
    Param pointer = {sizeof(uint64_t), .kind = PARAM_INTEGER, .pointer = true,
                     .scalar = param->scalar};
    Error error;
    if (!param_check_array(&pointer, scalar_read(PyTuple_GetItem(pair, 1)), &error))
        return raise_error("BadArgumentError", "'%s' is made of %s, but the array is not",
                           param->type, scalar_name(param->scalar));
    return bytes_convert(param, PyTuple_GetItem(pair, 0), argument);
}

bool argument_convert(const Vocabulary *vocabulary, const Param *param, PyObject *value,
                      Argument *argument) {
    argument->kind = ARGUMENT_BYTES;
    Scalar type = number_type(vocabulary, value);
    if (type.kind)
        return number_convert(param, type, value, argument);
    if (PyObject_TypeCheck(value, view_type))
        return buffer_convert(param, value, argument);
    if (value == Py_None)
        return null_convert(param, argument);
    if (PyBytes_CheckExact(value))
        return bytes_convert(param, value, argument);
    OWNED simple = PyObject_CallFunctionObjArgs(vocabulary->simplify, value, NULL);
    if (!simple)
        return false;
    if (PyTuple_CheckExact(simple))
        return array_convert(param, simple, argument);
    if (simple != value)
        return argument_convert(vocabulary, param, simple, argument);
    argument->kind = ARGUMENT_OTHER;
    argument->object = Py_NewRef(value);
    return true;
}
