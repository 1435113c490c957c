/*
 * The structs are those of DLPack 1.0, whose layout is fixed. A consumer renames the capsule when
 * it takes the tensor, and then calls the tensor's deleter itself, from any thread.
 */
#include "client/python/native/dlpack.h"

typedef struct {
    void *data;
    int32_t device_type, device_id;
    int32_t rank;
    uint8_t code, bits;
    uint16_t lanes;
    int64_t *shape, *strides; /* strides count elements, and may be NULL for C order */
    uint64_t byte_offset;
} Tensor;

typedef struct PlainTensor {
    Tensor tensor;
    void *context;
    void (*deleter)(struct PlainTensor *);
} PlainTensor;

typedef struct VersionedTensor {
    uint32_t major, minor;
    void *context;
    void (*deleter)(struct VersionedTensor *);
    uint64_t flags;
    Tensor tensor;
} VersionedTensor;

/* One tensor in both forms. The consumer is given the one that it asked for. */
typedef struct {
    PlainTensor plain;
    VersionedTensor versioned;
    PyObject *owner;   /* keeps the memory alive */
    int64_t lengths[]; /* the shape, and then the strides */
} Loan;

static const char plain_name[] = "dltensor";
static const char versioned_name[] = "dltensor_versioned";

static void loan_free(Loan *loan) {
    if (Py_IsInitialized()) {
        PyGILState_STATE state = PyGILState_Ensure();
        Py_DECREF(loan->owner);
        PyGILState_Release(state);
    }
    free(loan);
}

static void plain_delete(PlainTensor *tensor) {
    loan_free(tensor->context);
}

static void versioned_delete(VersionedTensor *tensor) {
    loan_free(tensor->context);
}

static void capsule_destroy(PyObject *capsule) {
    if (PyCapsule_IsValid(capsule, plain_name))
        plain_delete(PyCapsule_GetPointer(capsule, plain_name));
    else if (PyCapsule_IsValid(capsule, versioned_name))
        versioned_delete(PyCapsule_GetPointer(capsule, versioned_name));
}

static PyObject *tensor_lend(PyObject *Py_UNUSED(module), PyObject *args) {
    PyObject *owner = NULL;
    PyObject *shape = NULL;
    unsigned long long address = 0;
    int versioned = 0;
    Tensor tensor = {.lanes = 1};
    if (!PyArg_ParseTuple(args, "OK(ii)(bb)O!p", &owner, &address, &tensor.device_type,
                          &tensor.device_id, &tensor.code, &tensor.bits, &PyTuple_Type, &shape,
                          &versioned))
        return NULL;
    tensor.data = (void *)(uintptr_t)address;
    tensor.rank = (int32_t)PyTuple_Size(shape);
    Loan *loan = malloc(sizeof *loan + 2 * (size_t)tensor.rank * sizeof *loan->lengths);
    if (!loan)
        return PyErr_NoMemory();
    tensor.shape = loan->lengths;
    tensor.strides = loan->lengths + tensor.rank;
    int64_t stride = 1;
    for (int32_t axis = tensor.rank - 1; axis >= 0; axis--) {
        tensor.shape[axis] = PyLong_AsLongLong(PyTuple_GetItem(shape, axis));
        tensor.strides[axis] = stride;
        stride *= tensor.shape[axis];
    }
    loan->plain = (PlainTensor){tensor, loan, plain_delete};
    loan->versioned = (VersionedTensor){1, 0, loan, versioned_delete, 0, tensor};
    loan->owner = Py_NewRef(owner);
    PyObject *capsule = versioned ? PyCapsule_New(&loan->versioned, versioned_name, capsule_destroy)
                                  : PyCapsule_New(&loan->plain, plain_name, capsule_destroy);
    if (!capsule)
        loan_free(loan);
    return capsule;
}

static PyObject *lengths_new(const int64_t *lengths, int32_t rank) {
    if (!lengths && rank)
        Py_RETURN_NONE;
    OWNED tuple = PyTuple_New(rank);
    for (int32_t axis = 0; tuple && axis < rank; axis++) {
        PyObject *length = PyLong_FromLongLong(lengths[axis]);
        if (!length || PyTuple_SetItem(tuple, axis, length) < 0)
            return NULL;
    }
    return Py_XNewRef(tuple);
}

/* The tensor is not taken, so its memory lasts as long as the capsule does. */
static PyObject *tensor_describe(PyObject *Py_UNUSED(module), PyObject *capsule) {
    const PlainTensor *managed = PyCapsule_GetPointer(capsule, plain_name);
    if (!managed)
        return NULL;
    const Tensor *tensor = &managed->tensor;
    return Py_BuildValue("K(iii)NN", (uintptr_t)tensor->data + tensor->byte_offset + 0ULL,
                         tensor->code, tensor->bits, tensor->lanes,
                         lengths_new(tensor->shape, tensor->rank),
                         lengths_new(tensor->strides, tensor->rank));
}

bool dlpack_register(PyObject *module) {
    static PyMethodDef functions[] = {
        {"lend_tensor", tensor_lend, METH_VARARGS},
        {"describe_tensor", tensor_describe, METH_O},
        {NULL},
    };
    return PyModule_AddFunctions(module, functions) == 0;
}
