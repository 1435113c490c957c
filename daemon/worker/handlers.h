/*
 * What a request's handler is given and may call. A handler runs on its client's thread, adds its
 * result to the open map `result`, and returns false with an Error to fail. The dispatcher puts the
 * method's name in front of the message.
 */
#pragma once

#include "daemon/runtime/module.h"
#include "proto/requests.h"

typedef struct Client Client;

#define HANDLER_PROTOTYPE(method, Type, LIST) \
    bool handle_##method(Client *client, const Type *request, Pack *result, Error *error);
REQUESTS(HANDLER_PROTOTYPE)

typedef enum { BUFFER_DEVICE, BUFFER_HOST, BUFFER_POOL, BUFFER_MANAGED } BufferKind;

typedef struct {
    BufferKind kind;
    CUdeviceptr address;
    uint64_t size;
    bool exportable;
    struct Slab *slab; /* NULL for pool and managed memory */
    Warm *managed;     /* what frees managed memory at a quiet moment */
} Buffer;

bool client_buffer(Client *client, uint64_t handle, Buffer **buffer, Error *error);
/* The address of `size` bytes at `offset`, which must lie within the buffer. */
bool client_range(Client *client, uint64_t handle, uint64_t offset, uint64_t size,
                  CUdeviceptr *address, Error *error);
/* The same for a `{buffer, offset?}` map. */
bool client_place(Client *client, Value place, uint64_t size, CUdeviceptr *address, Error *error);
/* The stream that a `stream?` field names, or the client's first. */
bool client_stream(Client *client, bool given, uint64_t handle, Stream **stream, Error *error);
/* A `module` and `kernel` pair. */
bool client_kernel(Client *client, uint64_t module, Value name, Kernel **kernel, Error *error);
/* The client's memory pool, made on first use. */
bool client_pool(Client *client, CUmemoryPool *pool, Error *error);
/* Applies a `timeout_ms?` field to this request's waits. */
bool client_set_timeout(Client *client, bool given, uint32_t timeout_ms, Error *error);
/* For long work to poll, to see whether the client has hung up. */
const int *client_socket(const Client *client);
/* Whether nobody else can ever share this client's worker. */
bool client_is_isolated(const Client *client);

/* One launch argument, decoded. `data` points to `scalar` or into the request. */
typedef struct {
    const void *data;
    size_t size;
    char kind;        /* as in build.h; '?' for bin */
    const char *type; /* for messages: "i32", "a buffer", "bin" */
    uint64_t scalar;
} Argument;

bool argument_decode(Client *client, Value value, Argument *argument, Error *error);

/* Makes what a correlate of length `n` needs, for the operator's warm list. */
bool signal_warm(uint64_t n, Stream *stream, Error *error);
