/*
 * A client's state: a memfd with its progress, its handle table and the bytes of its modules and
 * graphs. The worker updates it before it answers; the supervisor only keeps it, and hands it to
 * the next worker. A worker can die at any instruction, so an entry counts only once its handle is
 * written, and the next worker checks all that it reads.
 */
#pragma once

#include <stdatomic.h>

#include "proto/error.h"

enum { HANDLES_MAX = 1 << 16, STATE_OUTPUT_SIZE = 32 << 10 };
#define STATE_BLOB_BYTES_MAX (256 * MIB)

typedef enum {
    OBJECT_BUFFER,
    OBJECT_MODULE,
    OBJECT_STREAM,
    OBJECT_EVENT,
    OBJECT_GRAPH,
    OBJECT_TYPE_COUNT,
} ObjectType;

typedef struct {
    uint64_t handle; /* 0: the slot is free */
    uint8_t type;
    uint8_t kind, exportable, shared; /* a buffer */
    uint8_t lost;                     /* a pool or managed buffer, once its loss has been told */
    uint8_t loadable, has_state;      /* a module; has_state: its globals may have changed */
    int32_t priority;                 /* a stream */
    uint64_t slab;
    uint64_t address, size; /* a buffer's memory, or a blob's place in the file */
} Entry;

typedef struct {
    uint64_t magic;
    _Atomic uint64_t received;
    _Atomic uint32_t unsettled; /* a message is under way, held back, or has an untold failure */
    _Atomic uint32_t greeting;  /* a resume is being answered, so `received` may be either's */
    uint32_t last_id, has_last_id;
    uint64_t next_serial, blob_end;
    uint32_t entry_count;
    uint32_t output_size;
    char output[STATE_OUTPUT_SIZE]; /* what kernels printed before the worker ended */
    Entry entries[HANDLES_MAX];
} StateMemory;

typedef struct {
    int fd;
    StateMemory *memory;
    uint64_t blob_bytes;
} State;

/* Call state_close even after a failure. state_open takes over `fd`. */
bool state_create(State *state, Error *error);
bool state_open(State *state, int fd, Error *error);
void state_close(State *state);

/* Stores `head` and `body` as one blob, and records its place in the entry. */
bool state_put_blob(State *state, Entry *entry, Str head, Str body, Error *error);
/* The blob, for the caller to free, or NULL. */
char *state_get_blob(const State *state, const Entry *entry, Error *error);
void state_drop_blob(State *state, const Entry *entry);
