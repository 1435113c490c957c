#include "daemon/supervisor/cache/entry.h"

#include <endian.h>

#include "daemon/supervisor/digest.h"

static const char magic[8] = {'k', 'i', 'l', 'n', 'a', 'r', 't', 1};

void cache_entry_header(const uint8_t key[BUILD_KEY_SIZE], Str artifact,
                        uint8_t header[CACHE_HEADER_SIZE]) {
    uint64_t size = htole64(artifact.size);
    uint8_t *at = mempcpy(header, magic, sizeof magic);
    at = mempcpy(at, key, BUILD_KEY_SIZE);
    at = mempcpy(at, &size, sizeof size);
    /* Without its digest the entry merely never matches. */
    if (!digest_parts(&artifact, 1, at))
        memset(header, 0, CACHE_HEADER_SIZE);
}

bool cache_entry_parse(Str file, const uint8_t key[BUILD_KEY_SIZE], Str *artifact) {
    if (file.size <= CACHE_HEADER_SIZE)
        return false;
    uint8_t expected[CACHE_HEADER_SIZE];
    *artifact = (Str){file.data + CACHE_HEADER_SIZE, file.size - CACHE_HEADER_SIZE};
    cache_entry_header(key, *artifact, expected);
    return expected[0] && memcmp(file.data, expected, CACHE_HEADER_SIZE) == 0;
}
