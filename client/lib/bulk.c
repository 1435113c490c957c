/*
 * memcpy sees only a chunk, takes it to fit the cache, and reads each line of the destination
 * before it overwrites it. Streaming stores skip that read, which nearly doubles a download's rate.
 */
#include "client/lib/bulk.h"

#include "proto/base.h"

#if defined(__x86_64__)
#include <emmintrin.h>

enum { LINE = 64, PREFETCH_AHEAD = 4096 };

/* Some processors are ten times slower if a load comes between the stores to one line. */
static void line_copy(__m128i *to, const __m128i *from) {
    __m128i parts[] = {_mm_loadu_si128(from), _mm_loadu_si128(from + 1), _mm_loadu_si128(from + 2),
                       _mm_loadu_si128(from + 3)};
#pragma GCC unroll 4
    for (size_t i = 0; i < COUNT_OF(parts); i++)
        _mm_stream_si128(to + i, parts[i]);
}

void bulk_copy(void *to, const void *from, size_t size) {
    char *out = to;
    const char *in = from;
    size_t at = min_u64(-(uintptr_t)out % LINE, size);
    memcpy(out, in, at);
    for (; size - at >= LINE; at += LINE) {
        __builtin_prefetch(in + min_u64(at + PREFETCH_AHEAD, size), 0, 1);
        line_copy((__m128i *)(out + at), (const __m128i *)(in + at));
    }
    _mm_sfence();
    memcpy(out + at, in + at, size - at);
}
#else
void bulk_copy(void *to, const void *from, size_t size) {
    memcpy(to, from, size);
}
#endif
