/*
 * A client's state: a memfd with its progress, its handle table and, after those, blobs such as the
 * bytes of its modules and graphs. The worker updates it before it answers. The supervisor keeps
 * it and hands it to the next worker, which may be of a later release.
 *
 * This is a stored format. Fields keep their places and meanings. New ones take bytes that are
 * reserved now, so zero must mean that they are absent; any other change needs a new version.
 *
 * A worker can die at any instruction, so each change is committed by one last store, and the next
 * worker checks all that it reads.
 */
#pragma once

#include <stdatomic.h>

#include "proto/error.h"

#define STATE_MAGIC UINT64_C(0x617473006e6c696b) /* "kiln\0sta" */
enum { STATE_VERSION = 1 };
enum { HANDLES_MAX = 1 << 16, STATE_OUTPUT_SIZE = 32 << 10, STATE_RESULT_SIZE = 28 << 10 };

/* The numbers are stored: append only. */
typedef enum {
    OBJECT_BUFFER,
    OBJECT_MODULE,
    OBJECT_STREAM,
    OBJECT_EVENT,
    OBJECT_GRAPH,
    OBJECT_TEXTURE,
    OBJECT_TYPE_COUNT,
} ObjectType;

/* Bytes of the file that follow the handle table. A size of 0 stands for none. */
typedef struct {
    uint64_t offset, size;
} Blob;

typedef struct {
    uint64_t handle; /* 0: the slot is free. It is written last. */
    uint8_t type;
    uint8_t kind, exportable, shared; /* a buffer */
    uint8_t lost;                     /* a managed buffer, once its loss has been told */
    uint8_t visible;                  /* a buffer that was named, opened or exported for others */
    uint8_t loadable, has_state;      /* a module; has_state: its globals may have changed */
    int32_t priority;                 /* a stream */
    uint8_t lent;                     /* a buffer whose slab the client has mapped */
    uint8_t reserved[3];
    uint64_t slab;          /* the slab that it holds, or 0 */
    uint64_t address, size; /* a buffer's memory, or the place of the blob that describes it */
    uint64_t zeroing;       /* a buffer: which of the client's zeroings cleared it, or 0 */
    Blob carried;           /* what only the context held, saved for a move; its size is last */
    uint64_t spare;
} Entry;

/* A `publish` that has reached the supervisor, or is about to. */
typedef struct {
    _Atomic uint64_t handle; /* 0: none */
    uint64_t slab, address;  /* where the buffer is once the name is its own */
    uint64_t old_slab;
    char name[256];
} Publication;

typedef struct {
    uint64_t magic;
    uint32_t version;
    uint32_t entry_count;
    _Atomic uint64_t received;  /* the messages since hello that count as served */
    _Atomic uint32_t unsettled; /* a message is under way, held back, or has an untold failure */
    _Atomic uint32_t greeting;  /* a resume is being answered, so `received` may be either's */
    uint32_t last_id, has_last_id;
    uint64_t next_serial, blob_end;

    /*
     * A message that does nothing but make a handle or a name counts only once it is complete.
     * Until `received` reaches `pending_number`, handles from `pending_serial` on are void. From
     * then on `result` holds the fields of the answer, in case that never arrives.
     */
    _Atomic uint64_t pending_number;
    uint64_t pending_serial;
    uint32_t pending_id, pending_is_request;
    uint32_t result_size, output_size;
    Publication publication;

    _Atomic uint64_t zeroings_begun, zeroings_done;
    Blob connection; /* a msgpack map, while the client moves */

    char reserved[3688];
    char result[STATE_RESULT_SIZE];
    char output[STATE_OUTPUT_SIZE]; /* what kernels printed before the worker ended */
    Entry entries[HANDLES_MAX];
} StateMemory;

_Static_assert(sizeof(Entry) == 80 && offsetof(Entry, slab) == 24, "entries are stored");
_Static_assert(offsetof(StateMemory, connection) == 392 && offsetof(StateMemory, result) == 4096 &&
                   offsetof(StateMemory, entries) == 64 << 10,
               "the state is stored");

/* Maps and checks a state. Undo it with state_unmap, which accepts NULL. */
StateMemory *state_map(int fd, Error *error);
void state_unmap(StateMemory *memory);

/* Calls `visit` for each slab that the client needs, once or more. */
bool state_visit_slabs(int fd, void (*visit)(void *context, uint64_t slab), void *context,
                       Error *error);
