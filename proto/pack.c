#include "proto/pack.h"

__attribute__((cold, noinline)) static bool pack_grow(Pack *pack, size_t size) {
    size_t capacity = max_u64(max_u64(pack->capacity * 2, 1024), pack->size + size + 64);
    char *data = realloc(pack->data, capacity);
    if (!data) {
        pack->failed = true;
        return false;
    }
    pack->data = data;
    pack->capacity = capacity;
    return true;
}

static inline char *pack_extend(Pack *pack, size_t size) {
    if (pack->failed ||
        ((!pack->data || size > pack->capacity - pack->size) && !pack_grow(pack, size)))
        return NULL;
    pack->size += size;
    return pack->data + pack->size - size;
}

static inline int pack_append(void *pack, const char *data, size_t size) {
    char *space = pack_extend(pack, size);
    if (space && size)
        memcpy(space, data, size);
    return 0;
}

#define PACKER(pack) (&(msgpack_packer){pack, pack_append})

/* The length of the UTF-8 character at `text`, or 0 if there is none. */
static size_t utf8_length(const unsigned char *text, size_t size) {
    unsigned char lead = text[0];
    if (lead < 0x80)
        return 1;
    size_t length = lead < 0xe0 ? 2 : lead < 0xf0 ? 3 : 4;
    if (lead < 0xc2 || lead > 0xf4 || length > size)
        return 0;
    unsigned char low = lead == 0xe0 ? 0xa0 : lead == 0xf0 ? 0x90 : 0x80;
    unsigned char high = lead == 0xed ? 0x9f : lead == 0xf4 ? 0x8f : 0xbf;
    if (text[1] < low || text[1] > high)
        return 0;
    for (size_t i = 2; i < length; i++)
        if ((text[i] & 0xc0) != 0x80)
            return 0;
    return length;
}

static void pack_utf8(Pack *pack, Str text) {
    msgpack_pack_str(PACKER(pack), text.size);
    unsigned char *copy = (unsigned char *)pack_extend(pack, text.size);
    if (!copy || !text.size)
        return;
    memcpy(copy, text.data, text.size);
    for (size_t at = 0; at < text.size;) {
        size_t length = utf8_length(copy + at, text.size - at);
        if (!length)
            copy[at++] = '?';
        at += length;
    }
}

static void pack_element(Pack *pack, const char *key) {
    if (pack->depth)
        pack->open[pack->depth - 1].count++;
    if (key)
        pack_utf8(pack, str_from(key));
}

static void pack_open(Pack *pack, const char *key, bool map) {
    pack_element(pack, key);
    if (pack->depth == PACK_DEPTH_MAX) {
        pack->failed = true;
        return;
    }
    pack->open[pack->depth].header = pack->size;
    pack->open[pack->depth].count = 0;
    pack->open[pack->depth++].map = map;
    pack_extend(pack, 1);
}

void pack_free(Pack *pack) {
    free(pack->data);
    *pack = (Pack){0};
}

void pack_reset(Pack *pack) {
    pack->size = 0;
    pack->depth = 0;
    pack->failed = false;
}

void pack_map(Pack *pack, const char *key) {
    pack_open(pack, key, true);
}

void pack_array(Pack *pack, const char *key) {
    pack_open(pack, key, false);
}

/* A container starts with room for the one-byte header; a longer one moves its contents up. */
void pack_end(Pack *pack) {
    if (!pack->depth)
        return;
    size_t at = pack->open[--pack->depth].header;
    uint32_t count = pack->open[pack->depth].count;
    bool map = pack->open[pack->depth].map;
    size_t extra = count < 16 ? 0 : count <= UINT16_MAX ? 2 : 4;
    if (!pack_extend(pack, extra))
        return;
    size_t end = pack->size;
    if (extra)
        memmove(pack->data + at + 1 + extra, pack->data + at + 1, end - extra - at - 1);
    pack->size = at;
    if (map)
        msgpack_pack_map(PACKER(pack), count);
    else
        msgpack_pack_array(PACKER(pack), count);
    pack->size = end;
}

void pack_finish(Pack *pack) {
    while (pack->depth)
        pack_end(pack);
}

void pack_key(Pack *pack, Str key) {
    pack_utf8(pack, key);
}

void pack_nil(Pack *pack, const char *key) {
    pack_element(pack, key);
    msgpack_pack_nil(PACKER(pack));
}

void pack_bool(Pack *pack, const char *key, bool value) {
    pack_element(pack, key);
    if (value)
        msgpack_pack_true(PACKER(pack));
    else
        msgpack_pack_false(PACKER(pack));
}

void pack_u64(Pack *pack, const char *key, uint64_t value) {
    pack_element(pack, key);
    msgpack_pack_uint64(PACKER(pack), value);
}

void pack_i64(Pack *pack, const char *key, int64_t value) {
    pack_element(pack, key);
    msgpack_pack_int64(PACKER(pack), value);
}

void pack_f64(Pack *pack, const char *key, double value) {
    pack_element(pack, key);
    msgpack_pack_double(PACKER(pack), value);
}

void pack_str(Pack *pack, const char *key, Str value) {
    pack_element(pack, key);
    pack_utf8(pack, value);
}

void pack_text(Pack *pack, const char *key, const char *value) {
    pack_str(pack, key, str_from(value));
}

void pack_bin(Pack *pack, const char *key, const void *data, size_t size) {
    void *space = pack_bin_space(pack, key, size);
    if (space && size)
        memcpy(space, data, size);
}

void *pack_bin_space(Pack *pack, const char *key, size_t size) {
    pack_element(pack, key);
    msgpack_pack_bin(PACKER(pack), size);
    return pack_extend(pack, size);
}

void pack_object(Pack *pack, const char *key, const msgpack_object *value) {
    pack_element(pack, key);
    msgpack_pack_object(PACKER(pack), *value);
}

void pack_encoded(Pack *pack, const char *key, Str value) {
    pack_element(pack, key);
    pack_append(pack, value.data, value.size);
}

void pack_error(Pack *pack, const char *key, const Error *error) {
    pack_map(pack, key);
    pack_text(pack, "code", error_code_name(error->code));
    pack_text(pack, "message", error->message);
    if (error->log)
        pack_text(pack, "log", error->log);
}
