/*
 * libkiln: run GPU work through kilnd. A program needs no CUDA installation.
 *
 * Results   Every call that can fail returns a kiln_code, which is zero on success, and leaves the
 *           reason in kiln_error. The library never prints, exits or raises SIGPIPE.
 * Posting   Calls marked "posted" do not wait for an answer. If one is refused, later posted calls
 *           are dropped, and the next call that does wait is not run but returns the refusal.
 *           kiln_ping collects it; kiln_set_checked makes every call wait.
 * Recovery  When a fault ends the worker the library reconnects by itself, and handles stay valid.
 *           If that cost this client anything, one call returns the cause; see kiln_lost.
 * Options   An option struct begins with its own size, and zero is each field's default:
 *               kiln_options options = {sizeof options, .name = "search"};
 *           NULL gives all defaults. Structs that the library returns may gain fields at the end.
 * Lists     A `const char *const *` ends with NULL, and may itself be NULL.
 * Threads   A connection serves one thread at a time. Connections share nothing, so give each
 *           thread its own. Only kiln_cancel may be called beside another call.
 * Fork      A child cannot use its parent's connection (KILN_FORKED), and neither its kiln_close
 *           nor its exit disturbs the parent. It may connect afresh. Nothing survives exec.
 */
#ifndef KILN_H
#define KILN_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define KILN_API __attribute__((visibility("default")))

#ifdef __cplusplus
extern "C" {
#endif

typedef enum kiln_code {
    KILN_OK,
    KILN_PROTOCOL,
    KILN_UNKNOWN_METHOD,
    KILN_BAD_ARGUMENT,
    KILN_BAD_HANDLE,
    KILN_COMPILE_FAILED, /* see kiln_log */
    KILN_OUT_OF_MEMORY,
    KILN_QUOTA,
    KILN_LIMIT,
    KILN_TIMEOUT,
    KILN_DEVICE_FAULT, /* the context ended, and this client's work may have caused it */
    KILN_INTERRUPTED,  /* the context ended for another reason */
    KILN_UNSUPPORTED,
    KILN_NO_DEVICE,
    KILN_DENIED,
    KILN_INTERNAL,
    KILN_DISCONNECTED = 100, /* there is no daemon, or the session is gone: close the connection */
    KILN_CANCELLED,          /* the work was cancelled, or only the wait: see kiln_set_interrupt */
    KILN_FORKED,             /* the connection belongs to the parent process */
} kiln_code;

typedef struct kiln kiln;

/* Handles are never zero and never reused. Stream 0 stands for the connection's first stream. */
typedef uint64_t kiln_handle;
typedef kiln_handle kiln_buffer, kiln_module, kiln_stream, kiln_event, kiln_graph;

/* A byte within a buffer. */
typedef struct kiln_place {
    kiln_buffer buffer;
    uint64_t offset;
} kiln_place;

/* ---- Connections ---- */

typedef struct kiln_options {
    size_t size;
    const char *socket; /* else $KILN_SOCKET, $XDG_RUNTIME_DIR/kiln.sock, /run/kiln/kiln.sock */
    const char *name;   /* shown in statistics and logs; by default the program's */
    uint32_t device;    /* with `pick_device`; otherwise the daemon chooses */
    bool pick_device;
    bool isolated;   /* a worker of one's own */
    bool checked;    /* as kiln_set_checked */
    bool no_ring;    /* use the socket only; so does KILN_RING=0 in the environment */
    bool stats_only; /* open no session: kiln_hello holds {version, stats}, and calls fail */
    bool (*interrupt)(void *context); /* as kiln_set_interrupt */
    void *interrupt_context;
    bool coredump; /* isolated, and a fault leaves a GPU core dump in the operator's folder */
    /*
     * If no socket is named and no daemon is found, this command starts a private one, as in
     * {"kilnd", NULL}. With NULL, a private daemon is used only if it is running.
     */
    const char *const *daemon;
} kiln_options;

typedef struct kiln_device {
    uint32_t index, multiprocessors;
    uint64_t memory;
    const char *name;
    const char *kind;   /* "cuda" or "cpu" */
    const char *target; /* such as "sm_90" */
} kiln_device;

/* Sets `*connection` even on failure, for kiln_error. Close it either way. */
KILN_API kiln_code kiln_connect(kiln **connection, const kiln_options *options);
/* Frees the session and all its handles without waiting for posted work. Accepts NULL. */
KILN_API void kiln_close(kiln *k);

KILN_API const char *kiln_version(void);
KILN_API const char *kiln_socket_path(const kiln *k);
KILN_API const kiln_device *kiln_device_info(const kiln *k);
/* Whether posted calls wait for their own answer, which costs a round trip each. */
KILN_API void kiln_set_checked(kiln *k, bool checked);
/*
 * While a call sleeps for its answer, `interrupt` runs after each signal and every 50 ms. If it
 * returns true the call returns KILN_CANCELLED; a request that was sent still takes effect, and the
 * next call first waits for its answer and discards it. It must not use the connection.
 */
KILN_API void kiln_set_interrupt(kiln *k, bool (*interrupt)(void *context), void *context);
/*
 * Stops what the connection is running: a request, a search, a compile or kernels. The call that is
 * waiting, or else the next one, returns KILN_CANCELLED; kiln_lost says whether kernels had to be
 * ended. It does nothing if the connection is idle. Unlike every other call, it may be made from a
 * signal handler, or from another thread while the connection is in use, but not once kiln_close
 * has begun. After the interrupt callback has ended a wait, it stops that call's work too.
 */
KILN_API void kiln_cancel(kiln *k);
/*
 * The same for any of this user's jobs or clients, by the numbers in the statistics; root may
 * cancel anyone's. `k` may be a `stats_only` connection. `*job` becomes the job that the client was
 * running, or 0; `job` may be NULL.
 */
KILN_API kiln_code kiln_cancel_job(kiln *k, uint64_t job);
KILN_API kiln_code kiln_cancel_client(kiln *k, uint64_t client, uint64_t *job);

/* ---- Errors and output. The texts are never NULL and last until the next call on `k`. ---- */

/* Pool memory outlives a fault, so KILN_LOST_POOL is never set by this release's daemon. */
enum { KILN_LOST_WORK = 1, KILN_LOST_GLOBALS = 2, KILN_LOST_POOL = 4, KILN_LOST_MANAGED = 8 };

/* The wire name, such as "bad_argument". */
KILN_API const char *kiln_code_name(kiln_code code);
/* Why the latest failed call failed. Accepts the NULL that kiln_connect leaves without memory. */
KILN_API const char *kiln_error(const kiln *k);
/* The KILN_LOST_ bits of that failure; zero unless it reported a recovery. */
KILN_API unsigned kiln_lost(const kiln *k);
/* The list of kernels suspected of that failure. */
KILN_API const char *const *kiln_suspects(const kiln *k);
/* The log of the latest compile, link or load, failed or not. */
KILN_API const char *kiln_log(const kiln *k);
/* Takes what kernels have printed, which arrives with a sync, a read or a fault. */
KILN_API const char *kiln_output(kiln *k);

/* ---- Modules ---- */

typedef enum kiln_value_type {
    KILN_VALUE_INT,
    KILN_VALUE_BOOL,
    KILN_VALUE_TEXT,
    KILN_VALUE_LIST,
} kiln_value_type;

/* A JIT option or an attribute. `number` serves integers and booleans. */
typedef struct kiln_setting {
    const char *name;
    kiln_value_type type;
    int64_t number;
    const char *text;
    const char *const *list;
} kiln_setting;

typedef struct kiln_header {
    const char *name, *text;
} kiln_header;

typedef struct kiln_symbol {
    const char *name;
    kiln_place place;
} kiln_symbol;

/* The arrays end with an entry whose name is NULL. */
typedef struct kiln_compile_options {
    size_t size;
    const char *const *options; /* such as "-DN=4" */
    const kiln_header *headers;
    const char *const *names; /* C++ name expressions, such as "scale<float>" */
    uint32_t timeout_ms;
    bool no_load; /* the module serves kiln_fetch only */
    /* With either of these, #include also finds this process's files, as it would for g++. */
    const char *path;                   /* the file that the source was read from */
    const char *const *include_folders; /* as for -I */
} kiln_compile_options;

typedef struct kiln_link_options {
    size_t size;
    const kiln_setting *jit;
    const kiln_symbol *symbols; /* binds undefined variables to buffers */
    uint32_t timeout_ms;
    bool no_load;
} kiln_link_options;

typedef enum kiln_format {
    KILN_SOURCE,
    KILN_PTX,
    KILN_CUBIN,
    KILN_FATBIN,
    KILN_LTOIR,
} kiln_format;

typedef struct kiln_input {
    kiln_format format;
    const void *data;
    size_t size;                         /* zero for NUL-terminated source or PTX */
    const char *name;                    /* for messages; may be NULL */
    const kiln_compile_options *compile; /* a source's options, headers and names; may be NULL */
} kiln_input;

typedef struct kiln_build {
    bool cached;
    double wall_ms;
} kiln_build;

typedef enum kiln_param_kind {
    KILN_PARAM_UNKNOWN,
    KILN_PARAM_INTEGER, /* pointers too */
    KILN_PARAM_FLOAT,
    KILN_PARAM_BYTES,
} kiln_param_kind;

typedef struct kiln_param {
    uint32_t size, offset;
    kiln_param_kind kind;
} kiln_param;

/* The library's, until its module is freed or the connection closed. */
typedef struct kiln_kernel {
    kiln_module module;
    uint32_t index;
    uint32_t param_count;
    const kiln_param *params;
    const char *name, *symbol;
    uint32_t registers, shared, local, max_threads;
    uint32_t block_size, min_grid; /* as kiln_suggest_block without dynamic shared memory */
} kiln_kernel;

KILN_API kiln_code kiln_compile(kiln *k, const char *source, const kiln_compile_options *options,
                                kiln_module *module);
KILN_API kiln_code kiln_link(kiln *k, const kiln_input *inputs, size_t count,
                             const kiln_link_options *options, kiln_module *module);
/* PTX (`size` may be zero), a cubin or a fatbin. Takes the options `jit` and `timeout_ms`. */
KILN_API kiln_code kiln_load(kiln *k, const void *data, size_t size,
                             const kiln_link_options *options, kiln_module *module);
/* Describes the latest successful compile, link or load. */
KILN_API const kiln_build *kiln_build_info(const kiln *k);
/* PTX, cubin or LTO-IR, in memory that the caller frees. An uncounted NUL follows it. */
KILN_API kiln_code kiln_fetch(kiln *k, kiln_module module, kiln_format format, void **data,
                              size_t *size);
/* `name` is a symbol, a name expression given to the compile, or an unambiguous C++ name. */
KILN_API kiln_code kiln_find_kernel(kiln *k, kiln_module module, const char *name,
                                    const kiln_kernel **kernel);
/* The block size that fills the device best, and the smallest grid that then fills it. */
KILN_API kiln_code kiln_suggest_block(kiln *k, const kiln_kernel *kernel, uint32_t shared,
                                      uint32_t *block_size, uint32_t *min_grid);
KILN_API kiln_code kiln_read_global(kiln *k, kiln_module module, const char *name, uint64_t offset,
                                    void *data, size_t size);
KILN_API kiln_code kiln_write_global(kiln *k, kiln_module module, const char *name, uint64_t offset,
                                     const void *data, size_t size);

/* ---- Memory. New memory is zero. ---- */

typedef enum kiln_memory {
    KILN_MEMORY_DEVICE,
    KILN_MEMORY_HOST,    /* pinned; kernels address it, and kiln_map gives this process's pointer */
    KILN_MEMORY_POOL,    /* stream-ordered scratch */
    KILN_MEMORY_MANAGED, /* unified; lost in a fault */
} kiln_memory;

typedef struct kiln_alloc_options {
    size_t size;
    kiln_memory kind;
    bool exportable; /* a device buffer for kiln_export */
} kiln_alloc_options;

/* The library's, until the buffer is freed or the connection closed. */
typedef struct kiln_extent {
    uint64_t address; /* as kernels see it, for structs and kiln_launch_params */
    uint64_t size;
    kiln_memory kind;
} kiln_extent;

typedef enum kiln_location { KILN_ON_DEVICE, KILN_ON_HOST } kiln_location;

KILN_API kiln_code kiln_alloc(kiln *k, uint64_t size, kiln_buffer *buffer);
KILN_API kiln_code kiln_alloc_with(kiln *k, uint64_t size, const kiln_alloc_options *options,
                                   kiln_buffer *buffer);
/* A host buffer and its kiln_map. */
KILN_API kiln_code kiln_alloc_host(kiln *k, uint64_t size, kiln_buffer *buffer, void **pointer);
/* A host buffer's bytes, until it is freed or the connection closed. Sync before reading them. */
KILN_API kiln_code kiln_map(kiln *k, kiln_buffer buffer, void **pointer);
/* NULL unless the buffer is live and came from kiln_alloc, its relatives or kiln_open. */
KILN_API const kiln_extent *kiln_buffer_info(const kiln *k, kiln_buffer buffer);
/* Frees a handle of any kind without disturbing queued work. Accepts 0. */
KILN_API kiln_code kiln_free(kiln *k, kiln_handle handle);

/* Both take any size. `data` is free again on return; a read follows all earlier work. */
KILN_API kiln_code kiln_write(kiln *k, kiln_buffer buffer, uint64_t offset, const void *data,
                              size_t size);
KILN_API kiln_code kiln_read(kiln *k, kiln_buffer buffer, uint64_t offset, void *data, size_t size);
/* The same in the order of one stream. A `timeout_ms` of 0, here and below, is the default. */
KILN_API kiln_code kiln_write_on(kiln *k, kiln_buffer buffer, uint64_t offset, const void *data,
                                 size_t size, kiln_stream stream, uint32_t timeout_ms);
KILN_API kiln_code kiln_read_on(kiln *k, kiln_buffer buffer, uint64_t offset, void *data,
                                size_t size, kiln_stream stream, uint32_t timeout_ms);
/* Posted. The pattern has 1, 2 or 4 bytes; NULL fills with zeros. */
KILN_API kiln_code kiln_fill(kiln *k, kiln_buffer buffer, uint64_t offset, uint64_t size,
                             const void *pattern, size_t pattern_size, kiln_stream stream);
/* Posted. The ranges must not overlap. */
KILN_API kiln_code kiln_copy(kiln *k, kiln_buffer to, uint64_t to_offset, kiln_buffer from,
                             uint64_t from_offset, uint64_t size, kiln_stream stream);
/* A descriptor, which the caller closes, for a host or exportable buffer, and the bytes to map. */
KILN_API kiln_code kiln_export(kiln *k, kiln_buffer buffer, int *fd, uint64_t *size);
/*
 * The same for any device buffer, by exporting the slab of memory that holds it and perhaps others
 * of this connection. The buffer lies at `*offset`. Equal values of `*slab` mean the same memory.
 */
KILN_API kiln_code kiln_export_slab(kiln *k, kiln_buffer buffer, int *fd, uint64_t *size,
                                    uint64_t *offset, uint64_t *slab);
/* For managed buffers. `advice` is "read_mostly", "preferred_location", "accessed_by", or one of
 * them after "unset_". */
KILN_API kiln_code kiln_advise(kiln *k, kiln_buffer buffer, uint64_t offset, uint64_t size,
                               const char *advice, kiln_location location);
KILN_API kiln_code kiln_prefetch(kiln *k, kiln_buffer buffer, uint64_t offset, uint64_t size,
                                 kiln_location location, kiln_stream stream);

/* Keeps a buffer, under a name, for this user's later clients. Its address may change. */
KILN_API kiln_code kiln_publish(kiln *k, kiln_buffer buffer, const char *name);
KILN_API kiln_code kiln_open(kiln *k, const char *name, kiln_buffer *buffer);
KILN_API kiln_code kiln_remove(kiln *k, const char *name);

/* ---- Launches ---- */

/* A zero `y` or `z` counts as 1. */
typedef struct kiln_dim {
    uint32_t x, y, z;
} kiln_dim;

typedef struct kiln_launch_options {
    size_t size;
    kiln_stream stream;
    uint32_t shared; /* bytes of dynamic shared memory */
    uint32_t timeout_ms;
    kiln_dim cluster;
    bool cooperative;
} kiln_launch_options;

typedef enum kiln_arg_type {
    KILN_ARG_BUFFER, /* as.place */
    KILN_ARG_BYTES,  /* as.bytes: one parameter, such as a struct */
    KILN_ARG_PACKED, /* as.bytes: all parameters at their offsets; must be the only argument */
    KILN_ARG_BOOL,   /* as.u */
    KILN_ARG_I8,     /* as.i */
    KILN_ARG_I16,
    KILN_ARG_I32,
    KILN_ARG_I64,
    KILN_ARG_U8, /* as.u */
    KILN_ARG_U16,
    KILN_ARG_U32,
    KILN_ARG_U64,
    KILN_ARG_F16, /* as.f */
    KILN_ARG_F32,
    KILN_ARG_F64,
    KILN_ARG_TEXTURE, /* as.place.buffer; see kiln_texture.h */
    KILN_ARG_SURFACE, /* the same, with the mipmap level as the offset */
} kiln_arg_type;

/* Make one with the macros below. The daemon checks it against the kernel's parameter. */
typedef struct kiln_arg {
    kiln_arg_type type;
    union {
        int64_t i;
        uint64_t u;
        double f;
        kiln_place place;
        struct {
            const void *data;
            size_t size;
        } bytes;
    } as;
} kiln_arg;

#define KILN_BUFFER(buffer) kiln_arg_place(buffer, 0)
#define KILN_BUFFER_AT(buffer, offset) kiln_arg_place(buffer, offset)
#define KILN_BYTES(data, size) kiln_arg_bytes(KILN_ARG_BYTES, data, size)
#define KILN_PACKED(data, size) kiln_arg_bytes(KILN_ARG_PACKED, data, size)
#define KILN_BOOL(value) kiln_arg_unsigned(KILN_ARG_BOOL, (value) ? 1 : 0)
#define KILN_I8(value) kiln_arg_signed(KILN_ARG_I8, value)
#define KILN_I16(value) kiln_arg_signed(KILN_ARG_I16, value)
#define KILN_I32(value) kiln_arg_signed(KILN_ARG_I32, value)
#define KILN_I64(value) kiln_arg_signed(KILN_ARG_I64, value)
#define KILN_U8(value) kiln_arg_unsigned(KILN_ARG_U8, value)
#define KILN_U16(value) kiln_arg_unsigned(KILN_ARG_U16, value)
#define KILN_U32(value) kiln_arg_unsigned(KILN_ARG_U32, value)
#define KILN_U64(value) kiln_arg_unsigned(KILN_ARG_U64, value)
#define KILN_F16(value) kiln_arg_float(KILN_ARG_F16, value)
#define KILN_F32(value) kiln_arg_float(KILN_ARG_F32, value)
#define KILN_F64(value) kiln_arg_float(KILN_ARG_F64, value)

/* Posted. The arguments are copied before it returns. */
KILN_API kiln_code kiln_launch(kiln *k, const kiln_kernel *kernel, kiln_dim grid, kiln_dim block,
                               const kiln_arg *args, size_t count,
                               const kiln_launch_options *options);
/* Posted. As for cuLaunchKernel, `params[i]` points to the bytes of parameter i. */
KILN_API kiln_code kiln_launch_params(kiln *k, const kiln_kernel *kernel, kiln_dim grid,
                                      kiln_dim block, void *const *params,
                                      const kiln_launch_options *options);

/* ---- Streams, events and graphs ---- */

/* Waits until earlier calls are accepted, but not for the device. */
KILN_API kiln_code kiln_ping(kiln *k);
/* Waits for all earlier work. Work counts as kept, whatever faults later, once this succeeds. */
KILN_API kiln_code kiln_sync(kiln *k);
/* Stream 0 waits for every stream, here and in kiln_query_stream. */
KILN_API kiln_code kiln_sync_stream(kiln *k, kiln_stream stream, uint32_t timeout_ms);
KILN_API kiln_code kiln_sync_event(kiln *k, kiln_event event, uint32_t timeout_ms);
KILN_API kiln_code kiln_query_stream(kiln *k, kiln_stream stream, bool *done);
KILN_API kiln_code kiln_query_event(kiln *k, kiln_event event, bool *done);
/* `priority` is 0, or negative for more urgent. */
KILN_API kiln_code kiln_create_stream(kiln *k, int priority, kiln_stream *stream);
KILN_API kiln_code kiln_create_event(kiln *k, kiln_event *event);
/* Posted. */
KILN_API kiln_code kiln_record(kiln *k, kiln_event event, kiln_stream stream);
/* Posted. Later work of `stream` waits for the event. */
KILN_API kiln_code kiln_wait(kiln *k, kiln_event event, kiln_stream stream);
KILN_API kiln_code kiln_elapsed(kiln *k, kiln_event start, kiln_event stop, double *ms);

/* New arguments for the launch that is a graph's `step`, counted from 0. */
typedef struct kiln_update {
    uint32_t step;
    const kiln_arg *args;
    size_t count;
} kiln_update;

/*
 * Between these two, launches, copies and fills become the steps of a graph instead of running;
 * they take no stream or timeout. Calls that would queue or wait for other work are refused. A NULL
 * `graph` discards the steps.
 */
KILN_API kiln_code kiln_begin_graph(kiln *k);
KILN_API kiln_code kiln_end_graph(kiln *k, kiln_graph *graph);
/* Posted. The updates hold for this replay only. */
KILN_API kiln_code kiln_replay(kiln *k, kiln_graph graph, const kiln_update *updates, size_t count,
                               kiln_stream stream);
/* The same with a deadline for each of the graph's kernels. */
KILN_API kiln_code kiln_replay_within(kiln *k, kiln_graph graph, const kiln_update *updates,
                                      size_t count, kiln_stream stream, uint32_t timeout_ms);

/* ---- Attributes ---- */

typedef struct kiln_object {
    size_t size;
    /* "device", "function", "pointer", "pool", "range", "graph_memory" or "coredump" */
    const char *type;
    const kiln_kernel *kernel; /* of a function */
    kiln_place place;          /* of a pointer or range */
    uint64_t length;           /* of a range; zero for the rest of the buffer */
} kiln_object;

/* A text lasts until the next call on `k`. Values of other types need kiln_call. */
KILN_API kiln_code kiln_get_attribute(kiln *k, const kiln_object *object, const char *name,
                                      kiln_setting *value);
KILN_API kiln_code kiln_set_attribute(kiln *k, const kiln_object *object,
                                      const kiln_setting *value);

/* ---- Any request, in msgpack: `stats`, `describe`, `list`, `clear_cache` and the rest ---- */

/*
 * `fields` is one msgpack map, or NULL for none. `*result` is a map that lasts until the next call
 * on `k`; `result` and `result_size` may be NULL. Descriptors are not passed.
 */
KILN_API kiln_code kiln_call(kiln *k, const char *method, const void *fields, size_t size,
                             const void **result, size_t *result_size);
/* The same, posted. */
KILN_API kiln_code kiln_post(kiln *k, const char *method, const void *fields, size_t size);
/* The map that answered the first `hello`, with the device and its limits. */
KILN_API const void *kiln_hello(const kiln *k, size_t *size);

/* ---- Constructors ---- */

static inline kiln_dim kiln_dim3(uint32_t x, uint32_t y, uint32_t z) {
    kiln_dim dim = {x, y, z};
    return dim;
}

static inline kiln_dim kiln_dim1(uint32_t x) {
    return kiln_dim3(x, 1, 1);
}

static inline kiln_arg kiln_arg_signed(kiln_arg_type type, int64_t value) {
    kiln_arg arg = {type, {value}};
    return arg;
}

static inline kiln_arg kiln_arg_unsigned(kiln_arg_type type, uint64_t value) {
    kiln_arg arg = {type, {0}};
    arg.as.u = value;
    return arg;
}

static inline kiln_arg kiln_arg_float(kiln_arg_type type, double value) {
    kiln_arg arg = {type, {0}};
    arg.as.f = value;
    return arg;
}

static inline kiln_arg kiln_arg_place(kiln_buffer buffer, uint64_t offset) {
    kiln_arg arg = {KILN_ARG_BUFFER, {0}};
    arg.as.place.buffer = buffer;
    arg.as.place.offset = offset;
    return arg;
}

static inline kiln_arg kiln_arg_bytes(kiln_arg_type type, const void *data, size_t size) {
    kiln_arg arg = {type, {0}};
    arg.as.bytes.data = data;
    arg.as.bytes.size = size;
    return arg;
}

#ifdef __cplusplus
}
#endif

#include "kiln_signal.h"
#include "kiln_texture.h"

#endif
