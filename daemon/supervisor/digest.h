/* Checksums and cache keys. */
#pragma once

#include "proto/base.h"

enum { DIGEST_SIZE = 32 };

/* The SHA-256 of the parts, one after another. False if memory runs out. */
bool digest_parts(const Str *parts, size_t count, uint8_t digest[DIGEST_SIZE]);
