/* A client's streams and events, and waiting for them. */
#pragma once

#include "daemon/worker/client.h"

extern const ObjectClass stream_class, event_class;

/* The stream that a `stream?` field names, or the client's first. */
bool client_stream(Client *client, bool given, uint64_t handle, Stream **stream, Error *error);
/* Fills `fences` for the streams that are busy, and counts them. */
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
/* Whether any of the client's work is in flight. */
bool client_is_working(Client *client);
/* Hands the client's listener what its finished kernels have printed; false if it does not listen.
 */
bool client_collect_output(Client *client);
/* After a wait: adds what the client's kernels have printed. */
void client_pack_output(Client *client, Pack *result);

/* When a recorded event that has passed did happen, on the host's clock. */
bool event_time(Client *client, const Event *event, uint64_t *time_ns, Error *error);
void client_drop_clock(Client *client);
