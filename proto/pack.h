/*
 * Writes msgpack into a buffer that grows. Containers count their own elements. Every value takes
 * a key, which is NULL outside a map. A failed allocation is remembered in `failed`, so callers
 * check once at the end. Start a Pack as {0}; pack_reset keeps its memory for the next message.
 */
#pragma once

#include <msgpack.h>

#include "proto/error.h"

enum { PACK_DEPTH_MAX = 16 };

typedef struct {
    char *data;
    size_t size, capacity;
    bool failed;
    unsigned depth;
    struct {
        size_t header;
        uint32_t count;
        bool map;
    } open[PACK_DEPTH_MAX];
} Pack;

void pack_free(Pack *pack);
void pack_reset(Pack *pack);
static inline Str pack_bytes(const Pack *pack) {
    return (Str){pack->data, pack->size};
}

void pack_map(Pack *pack, const char *key);
void pack_array(Pack *pack, const char *key);
/* Closes the innermost container; pack_finish closes all of them. */
void pack_end(Pack *pack);
void pack_finish(Pack *pack);

/* Writes a map key that is not NUL-terminated. Its value follows with a NULL key. */
void pack_key(Pack *pack, Str key);

void pack_nil(Pack *pack, const char *key);
void pack_bool(Pack *pack, const char *key, bool value);
void pack_u64(Pack *pack, const char *key, uint64_t value);
void pack_i64(Pack *pack, const char *key, int64_t value);
void pack_f64(Pack *pack, const char *key, double value);
/* Strings are written as valid UTF-8: each byte that is not becomes '?'. */
void pack_str(Pack *pack, const char *key, Str value);
void pack_text(Pack *pack, const char *key, const char *value);
void pack_bin(Pack *pack, const char *key, const void *data, size_t size);
/* Room for a bin that the caller fills before packing more. NULL when memory runs out. */
void *pack_bin_space(Pack *pack, const char *key, size_t size);
void pack_object(Pack *pack, const char *key, const msgpack_object *value);
/* One value that is already msgpack. */
void pack_encoded(Pack *pack, const char *key, Str value);
/* Opens the map {code, message, log?} and leaves it open for more fields. */
void pack_error(Pack *pack, const char *key, const Error *error);
