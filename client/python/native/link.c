#include "client/python/native/link.h"

#include "client/python/native/calls.h"
#include "client/python/native/codec.h"

PyTypeObject *link_type;

/* libkiln calls this while it waits. What a signal handler raises stays set for link_finish. */
static bool link_is_interrupted(void *context) {
    Link *link = context;
    PyEval_RestoreThread(link->thread);
    link->interrupted = link->interrupted || PyErr_CheckSignals() < 0;
    link->thread = PyEval_SaveThread();
    return link->interrupted;
}

static bool link_raise(Link *link, kiln_code code) {
    OWNED suspects = PyList_New(0);
    for (const char *const *name = kiln_suspects(link->k); suspects && *name; name++) {
        OWNED text = text_new(str_from(*name));
        if (!text || PyList_Append(suspects, text) < 0)
            return false;
    }
    OWNED error =
        PyObject_CallMethod(&link->base, "_error", "syIOy", kiln_code_name(code),
                            kiln_error(link->k), kiln_lost(link->k), suspects, kiln_log(link->k));
    if (error)
        PyErr_SetObject((PyObject *)Py_TYPE(error), error);
    return false;
}

bool link_finish(Link *link, kiln_code code) {
    /* Nobody is left to take the result of a call that a signal handler has raised out of. */
    if (link->interrupted)
        kiln_cancel(link->k);
    link->interrupted = false;
    PyEval_RestoreThread(link->thread);
    if (PyErr_Occurred())
        return false;
    const char *output = kiln_output(link->k);
    OWNED printed = *output ? PyObject_CallMethod(&link->base, "_print", "y", output) : NULL;
    if (*output && !printed)
        return false;
    return code == KILN_OK || link_raise(link, code);
}

static bool link_free_dropped(Link *link) {
    /* An earlier call's refusal would come back in place of a free, and leak that handle. */
    if (!LINK_RUN(link, kiln_ping(link->k)))
        return false;
    for (Py_ssize_t count = 0; (count = PyList_Size(link->dropped)) > 0;) {
        kiln_handle handle = PyLong_AsUnsignedLongLong(PyList_GetItem(link->dropped, count - 1));
        if (PySequence_DelItem(link->dropped, count - 1) < 0 ||
            !LINK_RUN(link, kiln_free(link->k, handle)))
            return false;
    }
    return true;
}

/* The lock admits its own holder, so this is reached from within that thread's call. */
static void link_refuse_reentry(Link *link) {
    PyErr_SetString(PyExc_RuntimeError,
                    "a signal handler cannot use the connection that it interrupted");
    lock_release(link->lock);
}

Link *link_enter(PyObject *self) {
    Link *link = (Link *)self;
    if (lock_is_inherited(link->lock))
        return (Link *)raise_error(
            "ForkedError",
            "this connection belongs to the parent process; connect again after fork");
    if (!lock_acquire(link->lock))
        return NULL;
    if (link->busy) {
        link_refuse_reentry(link);
        return NULL;
    }
    link->busy = true;
    if (!link->k)
        raise_error("DisconnectedError", "the connection is closed");
    else if (link->recording || !PyList_Size(link->dropped) || link_free_dropped(link))
        return link;
    link_leave(&link);
    return NULL;
}

void link_leave(Link **link) {
    if (!*link)
        return;
    (*link)->busy = false;
    lock_release((*link)->lock);
}

/* A child forked during another thread's call has libkiln's state half changed, and leaves it. */
static void link_disconnect(Link *link) {
    if (!link->busy)
        kiln_close(link->k);
    link->k = NULL;
}

PyObject *link_close(PyObject *self, PyObject *Py_UNUSED(none)) {
    Link *link = (Link *)self;
    if (!lock_acquire(link->lock))
        return NULL;
    if (link->busy && !lock_is_inherited(link->lock)) {
        link_refuse_reentry(link);
        return NULL;
    }
    link_disconnect(link);
    lock_release(link->lock);
    Py_RETURN_NONE;
}

PyObject *link_connect(PyObject *self, PyObject *args) {
    Link *link = (Link *)self;
    kiln_options options = {sizeof options, .interrupt = link_is_interrupted,
                            .interrupt_context = link};
    PyObject *device = NULL;
    int isolated = 0;
    int checked = 0;
    int coredump = 0;
    int stats_only = 0;
    CLEANUP(pointer_free) const char **daemon = NULL;
    if (!PyArg_ParseTuple(args, "O&O&OppppO&", bytes_or_none, &options.socket, bytes_or_none,
                          &options.name, &device, &isolated, &checked, &coredump, &stats_only,
                          bytes_list, &daemon))
        return NULL;
    options.daemon = *daemon ? daemon : NULL;
    options.pick_device = device != Py_None;
    options.device = options.pick_device ? (uint32_t)PyLong_AsUnsignedLong(device) : 0;
    options.isolated = isolated;
    options.checked = link->checked = checked;
    options.coredump = coredump;
    options.stats_only = stats_only;
    if (PyErr_Occurred() || !LINK_RUN(link, kiln_connect(&link->k, &options))) {
        link_disconnect(link);
        return NULL;
    }
    Str hello = {0};
    hello.data = kiln_hello(link->k, &hello.size);
    return codec_unpack(hello);
}

static PyObject *link_new(PyTypeObject *type, PyObject *Py_UNUSED(args),
                          PyObject *Py_UNUSED(keywords)) {
    OWNED self = PyType_GenericAlloc(type, 0);
    Link *link = (Link *)self;
    bool made = link && (link->lock = lock_new()) && (link->dropped = PyList_New(0));
    return made ? Py_NewRef(self) : NULL;
}

static void link_dealloc(PyObject *self) {
    Link *link = (Link *)self;
    link_disconnect(link);
    Py_XDECREF((PyObject *)link->lock);
    Py_XDECREF(link->dropped);
    instance_free(self);
}

static PyObject *link_is_open(PyObject *self, void *Py_UNUSED(closure)) {
    Link *link = (Link *)self;
    return PyBool_FromLong(link->k && !lock_is_inherited(link->lock));
}

bool link_register(PyObject *module) {
    static PyMemberDef members[] = {{"_lock", T_OBJECT, offsetof(Link, lock), READONLY}, {NULL}};
    static PyGetSetDef properties[] = {{"_is_open", link_is_open}, {NULL}};
    static PyType_Slot slots[] = {
        {Py_tp_new, link_new},    {Py_tp_dealloc, link_dealloc}, {Py_tp_methods, link_methods},
        {Py_tp_members, members}, {Py_tp_getset, properties},    {0},
    };
    static PyType_Spec spec = {"kiln._native.Link", sizeof(Link), 0,
                               Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE, slots};
    return type_add(module, &spec, &link_type);
}
