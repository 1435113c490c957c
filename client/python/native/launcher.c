/*
 * Calling a kernel. A launch that the daemon is certain to accept is checked here and posted, with
 * no round trip. Every other one is handed to the Python method `_launch`, which waits for the
 * daemon's answer: a kernel's first launch, one with more shared memory than before, one that is
 * out of bounds, and one with a rare option or a buffer that needs care.
 */
#include "client/python/native/launcher.h"

#include "client/python/native/argument.h"
#include "proto/message.h"

typedef struct {
    PyObject base;
    Handle *module;
    kiln_kernel kernel; /* only its module and index, which are all that a launch sends */
    PyObject *name;
    Vocabulary vocabulary;
    Param *params;
    Py_ssize_t param_count;
    uint32_t grid_most[3], block_most[3], threads_most;
    /* What the daemon has accepted so far, or -1: dynamic shared memory, and a packed block. */
    Py_ssize_t shared_accepted, packed_accepted;
} Launcher;

typedef struct {
    PyObject *grid, *block, *args, *stream, *shared;
} Call;

typedef struct {
    Py_ssize_t count;
    Argument *each;
    kiln_arg *sent; /* in the same allocation */
} Arguments;

static void arguments_free(Arguments *arguments) {
    for (Py_ssize_t i = 0; i < arguments->count; i++)
        Py_XDECREF(arguments->each[i].object);
    PyMem_Free(arguments->each);
}

/* Puts the kernel's name and the argument's position in front of a refusal. */
static bool refusal_locate(const Launcher *launcher, Py_ssize_t index) {
    if (!PyErr_ExceptionMatches(PyExc_ValueError) && !PyErr_ExceptionMatches(PyExc_OverflowError))
        return false;
    OWNED type = NULL;
    OWNED refusal = NULL;
    OWNED traceback = NULL;
    PyErr_Fetch(&type, &refusal, &traceback);
    return raise_error("BadArgumentError", "%U, argument %zd: %S", launcher->name, index, refusal);
}

static bool arguments_convert(const Launcher *launcher, PyObject *tuple, Arguments *arguments) {
    Py_ssize_t count = tuple ? PyTuple_Size(tuple) : 0;
    if (count != launcher->param_count)
        return raise_error("BadArgumentError", "%U takes %zd argument%s, not %zd", launcher->name,
                           launcher->param_count, launcher->param_count == 1 ? "" : "s", count);
    arguments->each = PyMem_Calloc((size_t)count, sizeof(Argument) + sizeof(kiln_arg));
    if (!arguments->each)
        return PyErr_NoMemory();
    arguments->count = count;
    arguments->sent = (kiln_arg *)(arguments->each + count);
    for (Py_ssize_t i = 0; i < count; i++)
        if (!argument_convert(&launcher->vocabulary, &launcher->params[i],
                              PyTuple_GetItem(tuple, i), &arguments->each[i]))
            return refusal_locate(launcher, i);
    return true;
}

/* `_plain_argument` gives a texture's handle and whether it is a surface, or else None. */
static bool texture_is_plain(const Param *param, PyObject *texture, const Link *link,
                             kiln_arg *sent) {
    if (param->size != sizeof(uint64_t) || param->pointer || param->kind != PARAM_INTEGER)
        return false;
    OWNED pair = PyObject_CallMethod(texture, "_plain_argument", NULL);
    const Handle *handle = NULL;
    int surface = 0;
    if (!pair || pair == Py_None ||
        !PyArg_ParseTuple(pair, "O!p", handle_type, &handle, &surface)) {
        PyErr_Clear();
        return false;
    }
    *sent = surface ? KILN_SURFACE(handle->number, 0) : KILN_TEXTURE(handle->number);
    return handle_is_plain(handle, link);
}

/* Fills `sent`, unless an argument needs Python. */
static bool arguments_are_plain(const Launcher *launcher, Arguments *arguments, const Link *link) {
    for (Py_ssize_t i = 0; i < arguments->count; i++) {
        const Argument *argument = &arguments->each[i];
        const View *view = (View *)argument->object;
        if (argument->kind == ARGUMENT_BYTES)
            arguments->sent[i] = KILN_BYTES(argument->bytes.data, argument->bytes.size);
        else if (argument->kind == ARGUMENT_BUFFER && handle_is_plain(view->memory, link))
            arguments->sent[i] = KILN_BUFFER_AT(view->memory->number, view->offset);
        else if (argument->kind != ARGUMENT_OTHER ||
                 !texture_is_plain(&launcher->params[i], argument->object, link,
                                   &arguments->sent[i]))
            return false;
    }
    return true;
}

/* The functions from here to launcher_call only recognise a plain launch. They raise nothing. */

static bool count_read(PyObject *value, Py_ssize_t least, Py_ssize_t most, uint32_t *count) {
    Py_ssize_t number = PyNumber_AsSsize_t(value, NULL);
    if (number == -1)
        PyErr_Clear();
    *count = (uint32_t)number;
    return number >= least && number <= most;
}

static bool dimensions_read(PyObject *value, const uint32_t most[3], kiln_dim *dim) {
    uint32_t size[3] = {1, 1, 1};
    OWNED several = PyTuple_Check(value) || PyList_Check(value) ? PySequence_Tuple(value) : NULL;
    PyErr_Clear();
    Py_ssize_t rank = several ? PyTuple_Size(several) : 1;
    if (rank < 1 || rank > 3)
        return false;
    for (Py_ssize_t i = 0; i < rank; i++)
        if (!count_read(several ? PyTuple_GetItem(several, i) : value, 1, most[i], &size[i]))
            return false;
    *dim = kiln_dim3(size[0], size[1], size[2]);
    return true;
}

static bool call_read(PyObject *positional, PyObject *keywords, Call *call) {
    static const char *const names[] = {"grid", "block", "args", "stream", "shared_mem"};
    PyObject **slots[] = {&call->grid, &call->block, &call->args, &call->stream, &call->shared};
    Py_ssize_t given = PyTuple_Size(positional);
    if (given > 3)
        return false;
    for (Py_ssize_t i = 0; i < given; i++)
        *slots[i] = PyTuple_GetItem(positional, i);
    PyObject *key = NULL;
    PyObject *value = NULL;
    for (Py_ssize_t at = 0; keywords && PyDict_Next(keywords, &at, &key, &value);) {
        size_t slot = (size_t)given;
        while (slot < COUNT_OF(names) &&
               (!PyUnicode_Check(key) || PyUnicode_CompareWithASCIIString(key, names[slot])))
            slot++;
        if (slot == COUNT_OF(names))
            return false;
        *slots[slot] = value;
    }
    return call->grid && call->block;
}

static bool options_read(const Launcher *launcher, const Call *call, kiln_launch_options *options) {
    if (call->shared && call->shared != Py_None &&
        !count_read(call->shared, 0, launcher->shared_accepted, &options->shared))
        return false;
    if (!call->stream || call->stream == Py_None)
        return true;
    const Handle *stream = (Handle *)call->stream;
    if (!PyObject_TypeCheck(call->stream, handle_type) || !stream->is_stream ||
        !handle_is_plain(stream, launcher->module->link))
        return false;
    options->stream = stream->number;
    return true;
}

static kiln_code launch_post(Link *link, const kiln_kernel *kernel, kiln_dim grid, kiln_dim block,
                             const kiln_arg *args, size_t count,
                             const kiln_launch_options *options) {
    kiln_set_checked(link->k, false);
    kiln_code code = kiln_launch(link->k, kernel, grid, block, args, count,
                                 options->shared || options->stream ? options : NULL);
    kiln_set_checked(link->k, link->checked);
    return code;
}

typedef enum { LAUNCH_FAILED, LAUNCH_POSTED, LAUNCH_DECLINED } Outcome;

static Outcome launch_try(const Launcher *launcher, const Call *call) {
    kiln_dim grid;
    kiln_dim block;
    kiln_launch_options options = {sizeof options};
    if (!dimensions_read(call->grid, launcher->grid_most, &grid) ||
        !dimensions_read(call->block, launcher->block_most, &block) ||
        (uint64_t)block.x * block.y * block.z > launcher->threads_most)
        return LAUNCH_DECLINED;
    PyObject *args = call->args;
    bool packed = args && PyBytes_CheckExact(args);
    if (packed ? PyBytes_Size(args) != launcher->packed_accepted
               : args && !PyTuple_Check(args) && !PyList_Check(args))
        return LAUNCH_DECLINED;
    OWNED tuple = args && !packed ? PySequence_Tuple(args) : NULL;
    CLEANUP(arguments_free) Arguments arguments = {0};
    if (!packed && ((args && !tuple) || !arguments_convert(launcher, tuple, &arguments)))
        return LAUNCH_FAILED;
    /* Only the thread whose turn it is can rely on handles staying alive. */
    CLEANUP(link_leave) Link *link = link_enter(&launcher->module->link->base);
    if (!link)
        return LAUNCH_FAILED;
    if (link->recording || !handle_is_plain(launcher->module, link) ||
        !options_read(launcher, call, &options) || !arguments_are_plain(launcher, &arguments, link))
        return LAUNCH_DECLINED;
    kiln_arg whole =
        KILN_PACKED(packed ? PyBytes_AsString(args) : NULL, (size_t)launcher->packed_accepted);
    return LINK_RUN(link, launch_post(link, &launcher->kernel, grid, block,
                                      packed ? &whole : arguments.sent,
                                      packed ? 1 : (size_t)arguments.count, &options))
               ? LAUNCH_POSTED
               : LAUNCH_FAILED;
}

static PyObject *launcher_call(PyObject *self, PyObject *positional, PyObject *keywords) {
    const Launcher *launcher = (Launcher *)self;
    Call call = {0};
    Outcome outcome =
        launcher->name && launcher->shared_accepted >= 0 && call_read(positional, keywords, &call)
            ? launch_try(launcher, &call)
            : LAUNCH_DECLINED;
    if (outcome != LAUNCH_DECLINED)
        return outcome == LAUNCH_POSTED ? Py_NewRef(Py_None) : NULL;
    OWNED method = PyObject_GetAttrString(self, "_launch");
    return method ? PyObject_Call(method, positional, keywords) : NULL;
}

/* Checks a tuple of arguments, and gives them as a request's `args` holds them. */
static PyObject *launcher_encode(PyObject *self, PyObject *args) {
    PyObject *tuple = NULL;
    CLEANUP(arguments_free) Arguments arguments = {0};
    if (!PyArg_ParseTuple(args, "O!", &PyTuple_Type, &tuple) ||
        !arguments_convert((Launcher *)self, tuple, &arguments))
        return NULL;
    OWNED list = PyList_New(arguments.count);
    for (Py_ssize_t i = 0; list && i < arguments.count; i++) {
        const Argument *argument = &arguments.each[i];
        PyObject *item =
            argument->object
                ? Py_NewRef(argument->object)
                : PyBytes_FromStringAndSize(argument->bytes.data, (Py_ssize_t)argument->bytes.size);
        if (!item || PyList_SetItem(list, i, item) < 0)
            return NULL;
    }
    return Py_XNewRef(list);
}

/* `info` is the answer to a `kernel` request. */
static bool params_decode(Launcher *launcher, Str info) {
    CLEANUP(document_free) Document document = {0};
    Error error = {0};
    if (!document_parse(&document, info, &error))
        return raise_error("ProtocolError", "%s", error.message);
    msgpack_object_array params = map_array(&document.root, "params");
    if (!(launcher->params = PyMem_Calloc(params.size, sizeof(Param))))
        return PyErr_NoMemory();
    launcher->param_count = params.size;
    for (uint32_t i = 0; i < params.size; i++)
        launcher->params[i] = param_decode(&params.ptr[i]);
    launcher->kernel.index = (uint32_t)map_u64(&document.root, "index");
    launcher->threads_most = (uint32_t)map_u64(&document.root, "max_threads");
    launcher->name = text_new(map_str(&document.root, "name"));
    return launcher->name;
}

static int launcher_init(PyObject *self, PyObject *args, PyObject *Py_UNUSED(keywords)) {
    Launcher *launcher = (Launcher *)self;
    PyObject *module = NULL;
    const char *info = NULL;
    Py_ssize_t info_size = 0;
    Vocabulary words;
    uint32_t *grid = launcher->grid_most;
    uint32_t *block = launcher->block_most;
    if (!PyArg_ParseTuple(args, "O!y#(III)(III)O!O", handle_type, &module, &info, &info_size,
                          &grid[0], &grid[1], &grid[2], &block[0], &block[1], &block[2],
                          &PyDict_Type, &words.number_types, &words.simplify))
        return -1;
    launcher->module = (Handle *)Py_NewRef(module);
    launcher->vocabulary = (Vocabulary){Py_NewRef(words.number_types), Py_NewRef(words.simplify)};
    launcher->shared_accepted = launcher->packed_accepted = -1;
    launcher->kernel.module = launcher->module->number;
    return params_decode(launcher, (Str){info, (size_t)info_size}) ? 0 : -1;
}

static int launcher_traverse(PyObject *self, visitproc visit, void *arg) {
    Launcher *launcher = (Launcher *)self;
    Py_VISIT(Py_TYPE(self));
    Py_VISIT(launcher->module);
    Py_VISIT(launcher->vocabulary.number_types);
    Py_VISIT(launcher->vocabulary.simplify);
    return 0;
}

static void launcher_dealloc(PyObject *self) {
    Launcher *launcher = (Launcher *)self;
    PyObject_GC_UnTrack(self);
    Py_XDECREF((PyObject *)launcher->module);
    Py_XDECREF(launcher->name);
    Py_XDECREF(launcher->vocabulary.number_types);
    Py_XDECREF(launcher->vocabulary.simplify);
    PyMem_Free(launcher->params);
    instance_free(self);
}

static PyMethodDef launcher_methods[] = {{"_encode", launcher_encode, METH_VARARGS}, {NULL}};

static PyMemberDef launcher_members[] = {
    {"module", T_OBJECT_EX, offsetof(Launcher, module), READONLY},
    {"name", T_OBJECT_EX, offsetof(Launcher, name), READONLY},
    {"_shared_accepted", T_PYSSIZET, offsetof(Launcher, shared_accepted)},
    {"_packed_accepted", T_PYSSIZET, offsetof(Launcher, packed_accepted)},
    {NULL},
};

static PyType_Slot launcher_slots[] = {
    {Py_tp_init, launcher_init},
    {Py_tp_call, launcher_call},
    {Py_tp_traverse, launcher_traverse},
    {Py_tp_dealloc, launcher_dealloc},
    {Py_tp_methods, launcher_methods},
    {Py_tp_members, launcher_members},
    {0},
};

bool launcher_register(PyObject *module) {
    static PyType_Spec spec = {"kiln._native.Launcher", sizeof(Launcher), 0,
                               Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE | Py_TPFLAGS_HAVE_GC,
                               launcher_slots};
    return type_add(module, &spec, NULL);
}
