#pragma once

#include <stddef.h>

/* memcpy for one chunk of a transfer that is far larger than the processor's caches. */
void bulk_copy(void *to, const void *from, size_t size);
