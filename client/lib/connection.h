/*
 * What the library's calls are made of. Each begins a message, packs its fields and sends it:
 *
 *     Pack *pack = connection_request(k, "event");
 *     Value result;
 *     kiln_code code = connection_call(k, &result);
 *
 * Beginning never fails. A closed connection, a forked child and exhausted memory are all reported
 * by the sending, which also recovers from a lost worker. A message may be begun and never sent.
 */
#pragma once

#include "client/include/kiln.h"
#include "proto/message.h"

/* Begins a request and returns its open map of fields. `method` must outlive the sending. */
Pack *connection_request(kiln *k, const char *method);
/* Sends it and waits. `*result` lasts until the next message is sent; `result` may be NULL. */
kiln_code connection_call(kiln *k, Value *result);
/* The same for a request that answers with a handle under `key`. */
kiln_code connection_create(kiln *k, const char *key, kiln_handle *handle);

/* The same pair for a posted call: a notification, unless the connection is checked. */
Pack *connection_notice(kiln *k, const char *method);
kiln_code connection_post(kiln *k);

/* Sets kiln_error and returns `code`. */
kiln_code connection_fail(kiln *k, kiln_code code, const char *format, ...) PRINTF_LIKE(3, 4);
/* Refuses a NULL pointer by name: `if (connection_lacks(k, x, "x")) return KILN_BAD_ARGUMENT;` */
bool connection_lacks(kiln *k, const void *pointer, const char *name);
#define LACKS(k, pointer) connection_lacks(k, pointer, #pointer)

/*
 * Copies a caller's option struct, which begins with its size and may be NULL, to `copy`. Fields
 * that an older caller lacks become zero; those of a newer caller must be zero.
 */
kiln_code options_copy(kiln *k, void *copy, size_t size, const void *options);

/* Packs a field unless it is zero, which stands for absent. */
void pack_nonzero(Pack *pack, const char *key, uint64_t value);
/* Packs the map {buffer, offset?}. */
void pack_place(Pack *pack, const char *key, kiln_place place);
/* Packs a NULL-terminated list unless it is NULL. */
void pack_texts(Pack *pack, const char *key, const char *const *texts);
/* Packs typed values as the `args` of a launch are. */
kiln_code pack_args(kiln *k, Pack *pack, const char *key, const kiln_arg *args, size_t count);
