/* The worker's hold on a client's state (see daemon/common/state.h), and the blobs in it. */
#pragma once

#include "daemon/common/state.h"
#include "daemon/runtime/charge.h"

#define STATE_BLOB_BYTES_MAX (256 * MIB)

typedef struct {
    Task *task;
    int fd;
    StateMemory *memory;
    uint64_t blob_bytes; /* of the blobs that describe objects */
    Charge charge;       /* for those */
} State;

/* Call state_close even after a failure. state_open takes over `fd`. */
bool state_create(State *state, Task *task, Error *error);
bool state_open(State *state, Task *task, int fd, Error *error);
void state_close(State *state);

/* Stores `head` and `body` as the blob that describes an entry, within the limit and the quota. */
bool state_put_blob(State *state, Entry *entry, Str head, Str body, Error *error);
/* Counts the blob of an entry that an earlier worker made. */
bool state_adopt_blob(State *state, const Entry *entry, Error *error);
/* The blob, for the caller to free, or NULL. */
char *state_get_blob(const State *state, const Entry *entry, Error *error);
void state_drop_blob(State *state, const Entry *entry);

/* Blobs that are stored only for the length of a move, and so count against no limit. */
Blob state_reserve(State *state, uint64_t size);
bool state_write(const State *state, uint64_t offset, Str bytes, Error *error);
bool state_read(const State *state, uint64_t offset, void *data, size_t size, Error *error);
/* The bytes, for the caller to free, or NULL. */
char *state_load(const State *state, Blob blob, Error *error);
void state_erase(const State *state, Blob blob);
