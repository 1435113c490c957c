/*
 * memcpy sees only a chunk, takes it to fit the cache, and reads each line of the destination
 * before it overwrites it. Streaming stores skip that read, which nearly doubles a download's rate.
 */
#include "client/lib/bulk.h"

#include "proto/base.h"

#if defined(__x86_64__)
#include <emmintrin.h>

enum { LINE = 64, PREFETCH_AHEAD = 2048 };

void bulk_copy(void *to, const void *from, size_t size) {
    char *out = to;
    const char *in = from;
    size_t at = min_u64(-(uintptr_t)out % LINE, size);
    memcpy(out, in, at);
    for (; size - at >= LINE; at += LINE) {
        __builtin_prefetch(in + min_u64(at + PREFETCH_AHEAD, size), 0, 1);
        for (size_t part = at; part < at + LINE; part += sizeof(__m128i))
            _mm_stream_si128((__m128i *)(out + part),
                             _mm_loadu_si128((const __m128i *)(in + part)));
    }
    _mm_sfence();
    memcpy(out + at, in + at, size - at);
}
#else
void bulk_copy(void *to, const void *from, size_t size) {
    memcpy(to, from, size);
}
#endif
