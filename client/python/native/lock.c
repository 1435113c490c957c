#include "client/python/native/lock.h"

#include <pthread.h>

enum { SIGNAL_PERIOD_US = 50000 };

/* The GIL guards `holder` and `depth`. */
struct Lock {
    PyObject base;
    PyThread_type_lock mutex;
    unsigned long holder;
    unsigned depth;
    unsigned forks;
};

static PyTypeObject *lock_type;
static unsigned forks; /* between the process that loaded this module and the present one */

static void forks_count(void) {
    forks++;
}

Lock *lock_new(void) {
    OWNED made = PyType_GenericAlloc(lock_type, 0);
    Lock *lock = (Lock *)made;
    if (!lock)
        return NULL;
    lock->forks = forks;
    lock->mutex = PyThread_allocate_lock();
    return (Lock *)(lock->mutex ? Py_NewRef(made) : PyErr_NoMemory());
}

bool lock_is_inherited(const Lock *lock) {
    return lock->forks != forks;
}

bool lock_acquire(Lock *lock) {
    unsigned long thread = PyThread_get_thread_ident();
    if (lock_is_inherited(lock))
        return true;
    bool held = (lock->depth && lock->holder == thread) || PyThread_acquire_lock(lock->mutex, 0);
    while (!held) {
        PyThreadState *state = PyEval_SaveThread();
        held = PyThread_acquire_lock_timed(lock->mutex, SIGNAL_PERIOD_US, 1) == PY_LOCK_ACQUIRED;
        PyEval_RestoreThread(state);
        if (!held && PyErr_CheckSignals() < 0)
            return false;
    }
    lock->holder = thread;
    lock->depth++;
    return true;
}

void lock_release(Lock *lock) {
    if (!lock_is_inherited(lock) && lock->depth && --lock->depth == 0)
        PyThread_release_lock(lock->mutex);
}

static PyObject *lock_enter(PyObject *self, PyObject *Py_UNUSED(none)) {
    return lock_acquire((Lock *)self) ? Py_NewRef(Py_None) : NULL;
}

static PyObject *lock_exit(PyObject *self, PyObject *Py_UNUSED(exception)) {
    lock_release((Lock *)self);
    Py_RETURN_NONE;
}

static void lock_dealloc(PyObject *self) {
    Lock *lock = (Lock *)self;
    if (lock->mutex)
        PyThread_free_lock(lock->mutex);
    instance_free(self);
}

bool lock_register(PyObject *module) {
    static PyMethodDef methods[] = {
        {"__enter__", lock_enter, METH_NOARGS},
        {"__exit__", lock_exit, METH_VARARGS},
        {NULL},
    };
    static PyType_Slot slots[] = {{Py_tp_dealloc, lock_dealloc}, {Py_tp_methods, methods}, {0}};
    static PyType_Spec spec = {"kiln._native.Lock", sizeof(Lock), 0,
                               Py_TPFLAGS_DEFAULT | Py_TPFLAGS_DISALLOW_INSTANTIATION, slots};
    if (pthread_atfork(NULL, NULL, forks_count))
        return PyErr_NoMemory();
    return type_add(module, &spec, &lock_type);
}
