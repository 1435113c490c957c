/*
 * Slabs: memory that outlives the worker. The supervisor gives each its address, keeps its
 * descriptor and charges it to the user, and keeps it for as long as a worker maps it, a client
 * holds it or it has a name.
 *
 * A private slab is device memory with one user at a time. Once released it stays mapped for two
 * seconds, still held by its last client so that taking it back costs nothing. A shared slab is one
 * host, exportable or named buffer; other processes may map it, so it is never reused.
 */
#pragma once

#include "daemon/common/list.h"
#include "daemon/runtime/extents.h"
#include "daemon/runtime/stream.h"

typedef struct {
    pthread_mutex_t lock;    /* guards the tree and the list */
    pthread_mutex_t mapping; /* opening and unmapping speak of the same addresses, so take turns */
    void *blocks; /* a search tree of addresses reserved outside the arena; under `mapping` */
    void *by_id;  /* a search tree of all that are mapped */
    List unused;  /* the most recently released first */
    _Atomic uint64_t unused_hosts, unused_host_bytes; /* these wait for the gate */
} Slabs;

typedef struct Slab {
    uint64_t id, address, size;
    bool host, shared;

    /* For the heap that owns a private slab. */
    struct Heap *_Atomic heap;
    List heap_link;
    Extents extents;
    bool lent; /* its client has mapped it, so no other client may ever take it */

    /* slab.c's. */
    List link; /* while it is unused */
    unsigned users;
    uint64_t holder; /* the client that holds a private slab, or 0 */
    Fence fence;     /* of its last use */
    uint64_t released_at;
} Slab;

/* A private slab of about `size` bytes that `stream` may use at once. `client` is 0 for scratch. */
bool slab_acquire(uint64_t client, uint64_t size, Stream *stream, Slab **slab, Error *error);
/* A new shared slab, held by the task's owner. A host slab maps `fd`, or zeroed memory if that is
 * -1. */
bool slab_create_shared(Task *task, uint64_t size, bool host, int fd, Slab **slab, Error *error);
/* A slab that the supervisor has, mapped here if it is not yet, with one more hold by the owner. */
bool slab_open(Task *task, uint64_t id, bool shared, Slab **slab, Error *error);
/* The same for a shared device slab that stands in for memory which the driver had placed. */
bool slab_open_at(Task *task, uint64_t id, uint64_t address, Slab **slab, Error *error);
/* The slab with this id if `heap` owns it, or else NULL. */
Slab *slab_of_heap(Task *task, uint64_t id, const struct Heap *heap);
/* Turns the caller's private slab into a shared one. */
void slab_share(Task *task, Slab *slab);
/* Ends a use, whose last work is in `stream` (NULL if none is left). Accepts a NULL slab. */
void slab_release(Task *task, Slab *slab, Stream *stream);
/* A new descriptor for the memory, or -1. */
int slab_export(Task *task, const Slab *slab, Error *error);

/* Unmaps all unused slabs, or those whose time is up. `urgent` waits for their work and the gate.
 */
void slabs_collect(Task *task, bool all, bool urgent);

/* Ends the owner's hold on the unused slabs that it could have taken back. */
void slabs_disown(Task *task);
/* Whether released host slabs are piling up behind a long kernel, since they need the gate. */
bool slabs_are_congested(Task *task);
