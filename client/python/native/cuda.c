/*
 * The client is built without CUDA's headers, so the driver's types are declared here. All work
 * happens in a device's primary context, which CuPy, PyTorch and the CUDA runtime use too.
 */
#include "client/python/native/cuda.h"

#include <dlfcn.h>

typedef unsigned long long Address, MemoryHandle;

typedef struct {
    int location_type, device, flags;
} Access;

enum { LOCATION_DEVICE = 1, ACCESS_READ_WRITE = 3, HANDLE_POSIX_FD = 1, POINTER_ORDINAL = 9 };

#define DRIVER_FUNCTIONS(X)                                              \
    X(cuInit, unsigned)                                                  \
    X(cuGetErrorString, int, const char **)                              \
    X(cuDeviceGetByPCIBusId, int *, const char *)                        \
    X(cuDevicePrimaryCtxRetain, void **, int)                            \
    X(cuDevicePrimaryCtxRelease_v2, int)                                 \
    X(cuCtxPushCurrent_v2, void *)                                       \
    X(cuCtxPopCurrent_v2, void **)                                       \
    X(cuCtxSynchronize, void)                                            \
    X(cuPointerGetAttribute, void *, int, Address)                       \
    X(cuMemImportFromShareableHandle, MemoryHandle *, void *, int)       \
    X(cuMemAddressReserve, Address *, size_t, size_t, Address, uint64_t) \
    X(cuMemMap, Address, size_t, size_t, MemoryHandle, uint64_t)         \
    X(cuMemSetAccess, Address, size_t, const Access *, size_t)           \
    X(cuMemRelease, MemoryHandle)                                        \
    X(cuMemUnmap, Address, size_t)                                       \
    X(cuMemAddressFree, Address, size_t)                                 \
    X(cuMemcpy, Address, Address, size_t)

// NOLINTNEXTLINE(bugprone-macro-parentheses): the argument is a member's name
#define DRIVER_MEMBER(name, ...) int (*name)(__VA_ARGS__);
static struct { DRIVER_FUNCTIONS(DRIVER_MEMBER) } cu;

/* A device's primary context. */
typedef struct {
    PyObject base;
    int ordinal;
    void *handle;
} Context;

/* The daemon's memory, mapped into this process. */
typedef struct {
    PyObject base;
    Context *context;
    Address address;
    size_t size;
} Mapping;

static PyTypeObject *context_type;

static bool driver_check(int result, const char *action) {
    const char *reason = NULL;
    if (!result)
        return true;
    cu.cuGetErrorString(result, &reason);
    return raise_error("UnsupportedError", "CUDA in this process cannot %s: %s", action,
                       reason ? reason : "unknown error");
}

static bool driver_load(void) {
    static bool loaded;
    if (loaded)
        return true;
    void *library = dlopen("libcuda.so.1", RTLD_NOW);
    bool found = library;
#define DRIVER_FIND(name, ...) found = found && (*(void **)&cu.name = dlsym(library, #name));
    DRIVER_FUNCTIONS(DRIVER_FIND)
    if (!found)
        return raise_error("UnsupportedError", "sharing arrays needs the CUDA driver: %s",
                           dlerror());
    loaded = driver_check(cu.cuInit(0), "start");
    return loaded;
}

/* Between these two the context is current and the GIL is released. */
static PyThreadState *context_enter(const Context *context) {
    PyThreadState *thread = PyEval_SaveThread();
    cu.cuCtxPushCurrent_v2(context->handle);
    return thread;
}

static void context_leave(PyThreadState *thread) {
    void *popped = NULL;
    cu.cuCtxPopCurrent_v2(&popped);
    PyEval_RestoreThread(thread);
}

static PyObject *context_new(PyTypeObject *type, PyObject *args, PyObject *Py_UNUSED(keywords)) {
    OWNED self = PyType_GenericAlloc(type, 0);
    Context *context = (Context *)self;
    if (!self || !PyArg_ParseTuple(args, "i", &context->ordinal) || !driver_load())
        return NULL;
    PyThreadState *thread = PyEval_SaveThread();
    int result = cu.cuDevicePrimaryCtxRetain(&context->handle, context->ordinal);
    PyEval_RestoreThread(thread);
    return driver_check(result, "create a context") ? Py_NewRef(self) : NULL;
}

static void context_dealloc(PyObject *self) {
    Context *context = (Context *)self;
    if (context->handle)
        cu.cuDevicePrimaryCtxRelease_v2(context->ordinal);
    instance_free(self);
}

static PyObject *context_synchronize(PyObject *self, PyObject *Py_UNUSED(none)) {
    PyThreadState *thread = context_enter((Context *)self);
    int result = cu.cuCtxSynchronize();
    context_leave(thread);
    return driver_check(result, "finish its work") ? Py_NewRef(Py_None) : NULL;
}

static PyObject *context_copy(PyObject *self, PyObject *args) {
    Address to = 0;
    Address from = 0;
    unsigned long long size = 0;
    if (!PyArg_ParseTuple(args, "KKK", &to, &from, &size))
        return NULL;
    PyThreadState *thread = context_enter((Context *)self);
    int result = cu.cuMemcpy(to, from, size);
    context_leave(thread);
    return driver_check(result, "copy an array") ? Py_NewRef(Py_None) : NULL;
}

/* The mapping keeps the memory alive, so the imported handle is released either way. */
static int mapping_fill(Mapping *mapping, int fd) {
    MemoryHandle memory = 0;
    Access access = {LOCATION_DEVICE, mapping->context->ordinal, ACCESS_READ_WRITE};
    int result = cu.cuMemImportFromShareableHandle(&memory, (void *)(intptr_t)fd, HANDLE_POSIX_FD);
    if (result)
        return result;
    result = cu.cuMemAddressReserve(&mapping->address, mapping->size, 0, 0, 0);
    if (!result)
        result = cu.cuMemMap(mapping->address, mapping->size, 0, memory, 0);
    if (!result)
        result = cu.cuMemSetAccess(mapping->address, mapping->size, &access, 1);
    cu.cuMemRelease(memory);
    return result;
}

static PyObject *mapping_new(PyTypeObject *type, PyObject *args, PyObject *Py_UNUSED(keywords)) {
    PyObject *context = NULL;
    int fd = -1;
    Py_ssize_t size = 0;
    if (!PyArg_ParseTuple(args, "O!in", context_type, &context, &fd, &size))
        return NULL;
    OWNED self = PyType_GenericAlloc(type, 0);
    Mapping *mapping = (Mapping *)self;
    if (!self)
        return NULL;
    mapping->context = (Context *)Py_NewRef(context);
    mapping->size = (size_t)size;
    PyThreadState *thread = context_enter(mapping->context);
    int result = mapping_fill(mapping, fd);
    context_leave(thread);
    return driver_check(result, "map the daemon's memory") ? Py_NewRef(self) : NULL;
}

static void mapping_dealloc(PyObject *self) {
    Mapping *mapping = (Mapping *)self;
    if (mapping->address) {
        PyThreadState *thread = context_enter(mapping->context);
        cu.cuMemUnmap(mapping->address, mapping->size);
        cu.cuMemAddressFree(mapping->address, mapping->size);
        context_leave(thread);
    }
    Py_XDECREF((PyObject *)mapping->context);
    instance_free(self);
}

static PyObject *device_at_bus(PyObject *Py_UNUSED(module), PyObject *args) {
    const char *bus = NULL;
    int ordinal = 0;
    if (!PyArg_ParseTuple(args, "s", &bus) || !driver_load())
        return NULL;
    if (cu.cuDeviceGetByPCIBusId(&ordinal, bus))
        return raise_error("UnsupportedError",
                           "this process cannot see the daemon's GPU at PCI address %s; check "
                           "CUDA_VISIBLE_DEVICES, or connect to another device",
                           bus);
    return PyLong_FromLong(ordinal);
}

static PyObject *device_of_address(PyObject *Py_UNUSED(module), PyObject *args) {
    Address address = 0;
    int ordinal = 0;
    if (!PyArg_ParseTuple(args, "K", &address) || !driver_load() ||
        !driver_check(cu.cuPointerGetAttribute(&ordinal, POINTER_ORDINAL, address),
                      "find an array's device"))
        return NULL;
    return PyLong_FromLong(ordinal);
}

static PyMethodDef context_methods[] = {
    {"synchronize", context_synchronize, METH_NOARGS},
    {"copy", context_copy, METH_VARARGS},
    {NULL},
};

static PyType_Slot context_slots[] = {
    {Py_tp_new, context_new},
    {Py_tp_dealloc, context_dealloc},
    {Py_tp_methods, context_methods},
    {0},
};

static PyMemberDef mapping_members[] = {
    {"address", T_ULONGLONG, offsetof(Mapping, address), READONLY},
    {NULL},
};

static PyType_Slot mapping_slots[] = {
    {Py_tp_new, mapping_new},
    {Py_tp_dealloc, mapping_dealloc},
    {Py_tp_members, mapping_members},
    {0},
};

bool cuda_register(PyObject *module) {
    static PyType_Spec context = {"kiln._native.CudaContext", sizeof(Context), 0,
                                  Py_TPFLAGS_DEFAULT, context_slots};
    static PyType_Spec mapping = {"kiln._native.CudaMapping", sizeof(Mapping), 0,
                                  Py_TPFLAGS_DEFAULT, mapping_slots};
    static PyMethodDef functions[] = {
        {"device_at_bus", device_at_bus, METH_VARARGS},
        {"device_of_address", device_of_address, METH_VARARGS},
        {NULL},
    };
    return type_add(module, &context, &context_type) && type_add(module, &mapping, NULL) &&
           PyModule_AddFunctions(module, functions) == 0;
}
