/*
 * Each method calls the function of kiln_ptx.h that has its name, and raises the builder's error.
 * Operands cross into Python as the bytes of their kiln_ptx_value. The GIL is held throughout, so
 * threads take turns.
 */
#include "client/python/native/ptx.h"

#include "client/include/kiln_ptx.h"

typedef struct {
    PyObject base;
    kiln_ptx *ptx;
} Program;

typedef struct {
    kiln_ptx_value *values;
    size_t count;
} Operands;

#define PTX(self) (((Program *)(self))->ptx)

static void operands_free(Operands *operands) {
    free(operands->values);
}

/* A converter for "O&": None, an int, a float or the bytes of an earlier result. */
static int operand_parse(PyObject *object, void *out) {
    kiln_ptx_value *value = out;
    int overflow = 0;
    if (object == Py_None) {
        *value = kiln_ptx_none();
    } else if (PyBytes_Check(object) && PyBytes_Size(object) == sizeof *value) {
        memcpy(value, PyBytes_AsString(object), sizeof *value);
    } else if (!PyLong_Check(object)) {
        *value = kiln_ptx_float(PyFloat_AsDouble(object));
    } else {
        long long whole = PyLong_AsLongLongAndOverflow(object, &overflow);
        *value = whole < 0 && !overflow ? kiln_ptx_int(whole)
                                        : kiln_ptx_uint(PyLong_AsUnsignedLongLong(object));
    }
    return !PyErr_Occurred();
}

/* A converter for "O&": a list of operands. */
static int operands_parse(PyObject *list, void *out) {
    Operands *operands = out;
    Py_ssize_t count = PyList_Size(list);
    if (count < 0)
        return false;
    if (!(operands->values = calloc((size_t)count + 1, sizeof *operands->values)))
        return PyErr_NoMemory() != NULL;
    operands->count = (size_t)count;
    for (Py_ssize_t i = 0; i < count; i++)
        if (!operand_parse(PyList_GetItem(list, i), &operands->values[i]))
            return false;
    return true;
}

static PyObject *result_none(PyObject *self) {
    const char *error = kiln_ptx_error(PTX(self));
    return error ? raise_error("PtxError", "%s", error) : Py_NewRef(Py_None);
}

static PyObject *operand_new(kiln_ptx_value value) {
    return PyBytes_FromStringAndSize((const char *)&value, sizeof value);
}

static PyObject *result_operand(PyObject *self, kiln_ptx_value value) {
    return kiln_ptx_error(PTX(self)) ? result_none(self) : operand_new(value);
}

static PyObject *result_text(PyObject *self, const char *text) {
    return text ? text_new(str_from(text)) : result_none(self);
}

#define ACT_WITHOUT_OPERAND(name)                                                \
    static PyObject *program_##name(PyObject *self, PyObject *Py_UNUSED(none)) { \
        kiln_ptx_##name(PTX(self));                                              \
        return result_none(self);                                                \
    }

#define ACT_ON_OPERAND(name)                                             \
    static PyObject *program_##name(PyObject *self, PyObject *operand) { \
        kiln_ptx_value value;                                            \
        if (!operand_parse(operand, &value))                             \
            return NULL;                                                 \
        kiln_ptx_##name(PTX(self), value);                               \
        return result_none(self);                                        \
    }

ACT_WITHOUT_OPERAND(end)
ACT_WITHOUT_OPERAND(else)
ACT_ON_OPERAND(return )
ACT_ON_OPERAND(release)
ACT_ON_OPERAND(place)
ACT_ON_OPERAND(if)
ACT_ON_OPERAND(break)
ACT_ON_OPERAND(continue)

static PyObject *program_render(PyObject *self, PyObject *args) {
    const char *target = NULL;
    if (!PyArg_ParseTuple(args, "z", &target))
        return NULL;
    return result_text(self, kiln_ptx_render(PTX(self), target));
}

static PyObject *program_require_version(PyObject *self, PyObject *args) {
    unsigned major = 0;
    unsigned minor = 0;
    if (!PyArg_ParseTuple(args, "II", &major, &minor))
        return NULL;
    kiln_ptx_require_version(PTX(self), major, minor);
    return result_none(self);
}

static PyObject *program_kernel(PyObject *self, PyObject *args) {
    const char *name = NULL;
    if (!PyArg_ParseTuple(args, "s", &name))
        return NULL;
    kiln_ptx_kernel(PTX(self), name);
    return result_none(self);
}

static PyObject *program_function(PyObject *self, PyObject *args) {
    const char *name = NULL;
    kiln_ptx_type result = KILN_PTX_VOID;
    if (!PyArg_ParseTuple(args, "sI", &name, &result))
        return NULL;
    return result_operand(self, kiln_ptx_function(PTX(self), name, result));
}

/* The parameters' types come as one byte each. */
static PyObject *program_extern(PyObject *self, PyObject *args) {
    const char *name = NULL;
    kiln_ptx_type result = KILN_PTX_VOID;
    const unsigned char *codes = NULL;
    Py_ssize_t count = 0;
    if (!PyArg_ParseTuple(args, "sIy#", &name, &result, &codes, &count))
        return NULL;
    CLEANUP(pointer_free) kiln_ptx_type *types = calloc((size_t)count + 1, sizeof *types);
    if (!types)
        return PyErr_NoMemory();
    for (Py_ssize_t i = 0; i < count; i++)
        types[i] = codes[i];
    return result_operand(self, kiln_ptx_extern(PTX(self), name, result, types, (size_t)count));
}

static PyObject *program_param(PyObject *self, PyObject *args) {
    kiln_ptx_type type = KILN_PTX_VOID;
    const char *name = NULL;
    if (!PyArg_ParseTuple(args, "Is", &type, &name))
        return NULL;
    return result_operand(self, kiln_ptx_param(PTX(self), type, name));
}

static PyObject *program_call(PyObject *self, PyObject *args) {
    kiln_ptx_value result;
    kiln_ptx_value function;
    CLEANUP(operands_free) Operands operands = {0};
    if (!PyArg_ParseTuple(args, "O&O&O&", operand_parse, &result, operand_parse, &function,
                          operands_parse, &operands))
        return NULL;
    kiln_ptx_call(PTX(self), result, function, operands.values, operands.count);
    return result_none(self);
}

static PyObject *program_register(PyObject *self, PyObject *args) {
    kiln_ptx_type type = KILN_PTX_VOID;
    PyObject *initial = NULL;
    kiln_ptx_value value;
    if (!PyArg_ParseTuple(args, "IO", &type, &initial) || !operand_parse(initial, &value))
        return NULL;
    return result_operand(self, initial == Py_None
                                    ? kiln_ptx_register(PTX(self), type)
                                    : kiln_ptx_register_with(PTX(self), type, value));
}

static PyObject *program_vector(PyObject *self, PyObject *args) {
    kiln_ptx_type type = KILN_PTX_VOID;
    unsigned lanes = 0;
    CLEANUP(operands_free) Operands initial = {0};
    if (!PyArg_ParseTuple(args, "II|O&", &type, &lanes, operands_parse, &initial))
        return NULL;
    return result_operand(self, kiln_ptx_vector(PTX(self), type, lanes, initial.values));
}

static PyObject *program_special(PyObject *self, PyObject *args) {
    const char *name = NULL;
    if (!PyArg_ParseTuple(args, "s", &name))
        return NULL;
    return result_operand(self, kiln_ptx_special(PTX(self), name));
}

static PyObject *program_variable(PyObject *self, PyObject *args) {
    kiln_ptx_space space = KILN_PTX_GLOBAL;
    kiln_ptx_type type = KILN_PTX_VOID;
    const char *name = NULL;
    unsigned long long count = 0;
    const char *initial = NULL;
    Py_ssize_t size = 0;
    if (!PyArg_ParseTuple(args, "IIsKz#", &space, &type, &name, &count, &initial, &size))
        return NULL;
    return result_operand(self, kiln_ptx_variable(PTX(self), space, type, name, count, initial));
}

static PyObject *program_type_of(PyObject *self, PyObject *operand) {
    kiln_ptx_value value;
    if (!operand_parse(operand, &value))
        return NULL;
    return PyLong_FromLong(kiln_ptx_type_of(PTX(self), value));
}

static PyObject *program_lane(PyObject *Py_UNUSED(self), PyObject *args) {
    kiln_ptx_value vector;
    unsigned lane = 0;
    if (!PyArg_ParseTuple(args, "O&I", operand_parse, &vector, &lane))
        return NULL;
    return operand_new(kiln_ptx_lane(vector, lane));
}

static PyObject *program_not(PyObject *Py_UNUSED(self), PyObject *operand) {
    kiln_ptx_value value;
    return operand_parse(operand, &value) ? operand_new(kiln_ptx_not(value)) : NULL;
}

static PyObject *program_at(PyObject *Py_UNUSED(self), PyObject *args) {
    kiln_ptx_value base;
    long long offset = 0;
    if (!PyArg_ParseTuple(args, "O&L", operand_parse, &base, &offset))
        return NULL;
    return operand_new(kiln_ptx_at(base, offset));
}

static PyObject *instruction_make(PyObject *self, PyObject *args, bool emit) {
    kiln_ptx_value guard;
    const char *opcode = NULL;
    CLEANUP(operands_free) Operands operands = {0};
    if (!PyArg_ParseTuple(args, "O&sO&", operand_parse, &guard, &opcode, operands_parse, &operands))
        return NULL;
    if (!emit)
        return result_text(
            self, kiln_ptx_format(PTX(self), guard, opcode, operands.values, operands.count));
    kiln_ptx_emit(PTX(self), guard, opcode, operands.values, operands.count);
    return result_none(self);
}

static PyObject *program_emit(PyObject *self, PyObject *args) {
    return instruction_make(self, args, true);
}

static PyObject *program_format(PyObject *self, PyObject *args) {
    return instruction_make(self, args, false);
}

static PyObject *program_raw(PyObject *self, PyObject *args) {
    const char *text = NULL;
    CLEANUP(operands_free) Operands operands = {0};
    if (!PyArg_ParseTuple(args, "sO&", &text, operands_parse, &operands))
        return NULL;
    kiln_ptx_raw(PTX(self), text, operands.values, operands.count);
    return result_none(self);
}

static PyObject *program_label(PyObject *self, PyObject *args) {
    const char *hint = NULL;
    if (!PyArg_ParseTuple(args, "z", &hint))
        return NULL;
    return result_operand(self, kiln_ptx_label(PTX(self), hint));
}

static PyObject *program_loop(PyObject *self, PyObject *args) {
    kiln_ptx_type type = KILN_PTX_VOID;
    kiln_ptx_value start;
    kiln_ptx_value stop;
    kiln_ptx_value step;
    if (!PyArg_ParseTuple(args, "IO&O&O&", &type, operand_parse, &start, operand_parse, &stop,
                          operand_parse, &step))
        return NULL;
    return result_operand(self, kiln_ptx_loop(PTX(self), type, start, stop, step));
}

static PyObject *program_new(PyTypeObject *type, PyObject *Py_UNUSED(args),
                             PyObject *Py_UNUSED(keywords)) {
    OWNED self = PyType_GenericAlloc(type, 0);
    if (!self)
        return NULL;
    PTX(self) = kiln_ptx_new();
    return PTX(self) ? Py_NewRef(self) : PyErr_NoMemory();
}

static void program_dealloc(PyObject *self) {
    kiln_ptx_free(PTX(self));
    instance_free(self);
}

static PyMethodDef program_methods[] = {
    {"at", program_at, METH_VARARGS},
    {"break_", program_break, METH_O},
    {"call", program_call, METH_VARARGS},
    {"continue_", program_continue, METH_O},
    {"else_", program_else, METH_NOARGS},
    {"emit", program_emit, METH_VARARGS},
    {"end", program_end, METH_NOARGS},
    {"extern", program_extern, METH_VARARGS},
    {"format", program_format, METH_VARARGS},
    {"function", program_function, METH_VARARGS},
    {"if_", program_if, METH_O},
    {"kernel", program_kernel, METH_VARARGS},
    {"label", program_label, METH_VARARGS},
    {"lane", program_lane, METH_VARARGS},
    {"loop", program_loop, METH_VARARGS},
    {"not_", program_not, METH_O},
    {"param", program_param, METH_VARARGS},
    {"place", program_place, METH_O},
    {"raw", program_raw, METH_VARARGS},
    {"register", program_register, METH_VARARGS},
    {"release", program_release, METH_O},
    {"render", program_render, METH_VARARGS},
    {"require_version", program_require_version, METH_VARARGS},
    {"return_", program_return, METH_O},
    {"special", program_special, METH_VARARGS},
    {"type_of", program_type_of, METH_O},
    {"variable", program_variable, METH_VARARGS},
    {"vector", program_vector, METH_VARARGS},
    {NULL},
};

bool ptx_register(PyObject *module) {
    static PyType_Slot slots[] = {
        {Py_tp_new, program_new},
        {Py_tp_dealloc, program_dealloc},
        {Py_tp_methods, program_methods},
        {0},
    };
    static PyType_Spec spec = {"kiln._native.Program", sizeof(Program), 0, Py_TPFLAGS_DEFAULT,
                               slots};
    return type_add(module, &spec, NULL);
}
