/* One connected client. Its own thread does everything for it, so little here needs a lock. */
#pragma once

#include "daemon/common/channel.h"
#include "daemon/runtime/batcher.h"
#include "daemon/runtime/heap.h"
#include "daemon/worker/objects/pool.h"
#include "daemon/worker/objects/table.h"
#include "daemon/worker/worker.h"
#include "proto/link.h"

/* Why a client should move at its next idle moment, although its worker is sound. */
typedef enum { WISH_NONE, WISH_GATHER, WISH_ELSEWHERE } MoveWish;

struct Client {
    Worker *worker;
    Task task;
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
    atomic_bool settled_in; /* its state is this worker's to write */

    pthread_t thread;   /* once it has settled in */
    atomic_bool parked; /* it can do no more here, and waits for the worker's end */
    End end;            /* once its task is doomed */
    _Atomic MoveWish wish;

    /* For moves. */
    int ring_fd;
    bool stranded;     /* it had to leave and could not */
    char *first_frame; /* from malloc: the message that it came with, if any */
    size_t first_frame_size;
    unsigned hops;       /* how often the message being served has made it move */
    bool compiled_anew;  /* that message's build was not cached when it first ran */
    uint64_t drain_wait; /* how long a message last waited for the client's work to drain */
    uint64_t drain_due;  /* when the next one is to wait again */

    /* The message being served. */
    uint64_t served_at; /* when the last one was done, if its launch is still held; else 0 */
    Document document;
    Pack reply;
    Charge input_charge, reply_charge; /* for messages that are large */
    int request_fd, reply_fd;          /* a handler may take the first and set the second */
    bool attach_ring;                  /* reply_fd is a ring, in use once the reply has gone */
    Error deferred;                    /* of a notification, or of a launch that was held */
    char deferred_method[32];

    Heap heap;
    MemoryPool pool;

    Stream *stream; /* the first; NULL until it is needed */
    Stream *streams[STREAMS_MAX];
    unsigned stream_count;
    bool has_several_streams; /* now or earlier */
    Stream *side_stream;      /* with several: prepares memory without waiting behind any of them */
    Fence memory_fence;       /* with one: its last allocation or release */

    /* The batches that zero its newest buffers, by their number in the state; see buffer.h. */
    _Atomic uint32_t zeroing_batches[2 * LANE_BATCHES];

    struct {
        CUevent event; /* NULL until it is needed */
        uint64_t time_ns;
    } clock; /* ties the device's time to the host's, which other workers share */
    _Atomic uint32_t anchored_modules; /* while it has any, it cannot move */

    Batcher *batcher;
    char *parameters; /* PARAMETER_BYTES_MAX, for the launch being checked */
    Listener listener;
};

/* Applies a `timeout_ms?` field to this request's waits. */
bool client_set_timeout(Client *client, bool given, uint32_t timeout_ms, Error *error);
/* Has the client move on if this worker cannot release host buffers at present. */
void client_shun_congestion(Client *client);
/* Whether nobody else can ever share this client's worker. */
bool client_is_isolated(const Client *client);
