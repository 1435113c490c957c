/*
 * A cache file: 8 bytes of magic that end in the format's version, the 32-byte key, the artifact's
 * size as a little-endian u64, its SHA-256, and the artifact. A file that differs in any way is a
 * miss, so a later format only needs another magic.
 */
#pragma once

#include "daemon/common/build.h"

enum { CACHE_HEADER_SIZE = 80 };

void cache_entry_header(const uint8_t key[BUILD_KEY_SIZE], Str artifact,
                        uint8_t header[CACHE_HEADER_SIZE]);
bool cache_entry_parse(Str file, const uint8_t key[BUILD_KEY_SIZE], Str *artifact);
