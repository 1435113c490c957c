/* Buffer handles: finding a range in one, restoring and releasing it. */
#pragma once

#include "daemon/worker/client.h"

extern const ObjectClass buffer_class;
extern const char *const buffer_kinds[BUFFER_MANAGED + 1];

bool client_buffer(Client *client, uint64_t handle, Buffer **buffer, Error *error);
/* The address and size of `size` bytes at `offset`, or without `has_size` of all from there on. */
bool client_span(Client *client, uint64_t handle, uint64_t offset, bool has_size, uint64_t size,
                 Extent *span, Error *error);
/* The address of `size` bytes at `offset`, which must lie within the buffer. */
bool client_range(Client *client, uint64_t handle, uint64_t offset, uint64_t size,
                  CUdeviceptr *address, Error *error);
/* The same for a `{buffer, offset?}` map. */
bool client_place(Client *client, Value place, uint64_t size, CUdeviceptr *address, Error *error);
/*
 * Notes that the request writes a buffer, or with a handle of 0 that it may write any. If others
 * can read that buffer, the work goes on even when the client has left.
 */
void client_note_output(Client *client, uint64_t handle);

/* The heap that a `device` or `pool` buffer is carved from. */
Heap *client_heap(Client *client, const Buffer *buffer);
/* Marks a buffer as one that others may read: it has a name, or was exported for them. */
void buffer_make_visible(Client *client, Object *object);
/* Copies a buffer into its entry, before object_publish or object_save. */
void buffer_record(Object *object);

/*
 * A new buffer is handed out while its zeroing is still queued. Zeroings are numbered and the state
 * says how many have finished, so that the next worker can repeat those that a fault prevented.
 */
void buffer_note_zeroing(Client *client, Object *object);
/* Brings that count up to date. At the worker's end, any thread may call it. */
void client_count_zeroings(Client *client);
/* Whether the next worker would repeat a zeroing. */
bool client_owes_zeroing(const Client *client);
