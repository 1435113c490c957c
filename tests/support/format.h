/* Writes and reads msgpack values in few words. */
#pragma once

#include <stdarg.h>

#include "proto/message.h"

/* The argument of %p. */
#define BIN(data, size) ((const void *)&(Str){(const char *)(data), size})

/*
 * Packs values written like JSON, such as "{size: %lu, kind: host, grid: [1, 2.5, 'a b', nil]}".
 * Words need no quotes. %d, %u, %ld, %lu, %zu, %f and %s take what printf takes, and %p takes BIN.
 * Containers may be left open for a later call.
 */
void pack_format(Pack *pack, const char *format, ...) PRINTF_LIKE(2, 3);
void pack_vformat(Pack *pack, const char *format, va_list arguments) PRINTF_LIKE(2, 0);

/* Follows a path of keys and indices, such as "devices.0.spares". NULL where it leads nowhere. */
Value value_at(Value value, const char *path);
/* The length of the array or map at `path`, or 0. */
uint32_t value_count(Value value, const char *path);
/* The first map in the array at `path` whose `key` is `number` or `text`, or NULL. */
Value value_find_u64(Value value, const char *path, const char *key, uint64_t number);
Value value_find_text(Value value, const char *path, const char *key, const char *text);
/* Whether the array at `path` holds the string `text`. */
bool value_lists(Value value, const char *path, const char *text);
/* For messages. It is cut if long, and valid until the next call. */
const char *value_show(Value value);
