/* One connected client. Its own thread does everything for it, so little here needs a lock. */
#pragma once

#include "daemon/common/channel.h"
#include "daemon/runtime/batcher.h"
#include "daemon/runtime/heap.h"
#include "daemon/worker/objects.h"
#include "daemon/worker/output.h"
#include "proto/link.h"

typedef struct {
    CUmemoryPool handle;
    uint64_t used;
    Charge charge;
} Pool;

struct Client {
    uint64_t id;
    Adoption adoption;
    Link link;
    bool paced; /* its last message came soon after the one before */
    State state;
    Objects objects;
    uint64_t generation; /* grows whenever a handle or an address may have gone stale */

    /* The roster's. */
    List roster_link;
    atomic_bool busy;

    /* The message being served. */
    Document document;
    Pack reply;
    int request_fd, reply_fd; /* a handler may take the first and set the second */
    bool attach_ring;         /* reply_fd is a ring, in use once the reply has gone */
    Error deferred;           /* of a notification, or of a launch that was held */
    char deferred_method[32];

    Heap heap;
    Pool pool;

    Stream *stream; /* the first; NULL until it is needed */
    Stream *streams[STREAMS_MAX];
    unsigned stream_count;
    bool has_several_streams; /* now or earlier */
    Stream *side_stream;      /* with several: prepares memory without waiting behind any of them */
    Fence memory_fence;       /* with one: its last allocation or release */

    Batcher *batcher;
    char *parameters; /* PARAMETER_BYTES_MAX, for the launch being checked */
    Listener listener;
};

/* Starts the thread that greets and serves a client. Takes over the socket. */
void client_start(const Packet *adoption, int socket);

/* greeting.c. Answers hello, or says why not. */
bool client_greet(Client *client, Error *error);
/* Adds the fields of the error that tells the client what it has lost. */
void client_pack_loss(Client *client, const Verdict *verdict, bool work_lost, Pack *pack);

/* Moves the output that waits for the client into its state. Any thread may call it at the end. */
void client_save_output(Client *client);

/* dispatch.c. Serves one frame; false if the connection must close. */
bool client_serve(Client *client, Str frame);
/* Issues launches that are held. A failure is told with the next request. */
void client_flush(Client *client);
/* Tells the client why its connection is about to close. */
void client_refuse(Client *client, uint32_t id, const Error *error);

/* streams.c. Fills `fences` for the streams that are busy, and counts them. */
size_t client_busy_streams(Client *client, Fence fences[STREAMS_MAX + 1]);
/* Waits for every stream but `except`, which may be NULL. */
bool client_wait(Client *client, const Stream *except, Error *error);
/*
 * With a `timeout_ms`, waits that long for the stream's earlier work and for the gate, so that a
 * request which expires does so before it reaches the device.
 */
bool client_await_turn(Client *client, Stream *stream, bool given, uint32_t timeout_ms,
                       Error *error);
/*
 * The stream in which to zero or reset memory for this client, and the call that afterwards makes
 * the memory ready for all its streams.
 */
bool client_prepare_memory(Client *client, Stream **stream, Error *error);
bool client_memory_prepared(Client *client, Error *error);
/* After a wait: adds what the client's kernels have printed. */
void client_pack_output(Client *client, Pack *result);

/* modules.c. A module handle, loaded. */
bool client_module(Client *client, uint64_t handle, Object **object, Error *error);
/* Takes over the artifact. */
bool module_object_load(Client *client, Object *object, Artifact *artifact, Error *error);
/* Notes that the module's globals, if it has any, may no longer hold their initial values. */
void module_object_touch(Client *client, Object *object);
/* A `kernel` field: a name or an index. */
bool module_select_kernel(const Module *module, Value name, Kernel **kernel, Error *error);

/* pool.c and managed.c */
bool pool_alloc(Client *client, Buffer *buffer, Stream *stream, Error *error);
void pool_free(Client *client, const Buffer *buffer, Stream *last);
void pool_destroy(Pool *pool);
bool managed_alloc(Buffer *buffer, Error *error);

/* buffers.c */
const char *buffer_kind_name(BufferKind kind);
/* Copies a buffer into its entry, before object_publish or object_save. */
void buffer_record(Object *object);
/* The address and size of `size` bytes at `offset`, or without `has_size` of all from there on. */
bool client_span(Client *client, uint64_t handle, uint64_t offset, bool has_size, uint64_t size,
                 Extent *span, Error *error);
