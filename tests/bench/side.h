/*
 * The GPU as a trial sees it. side_direct.c fills this with plain driver calls and side_kiln.c with
 * libkiln, so both sides of a comparison run the same timing loops. A call that fails says why and
 * exits.
 */
#pragma once

#include "proto/base.h"

/* Every launch of `mix` leaves a trace in the sum, and so does their order. */
#define SIDE_SOURCE                                                      \
    "typedef unsigned long long u64;\n"                                  \
    "extern \"C\" __global__ void mix(u64 *sum, u64 factor, u64 x) {\n"  \
    "    *sum = *sum * factor + x;\n"                                    \
    "}\n"                                                                \
    "extern \"C\" __global__ void spin(u64 *sum, u64 cycles, u64 x) {\n" \
    "    for (u64 start = clock64(); clock64() - start < cycles;) {}\n"  \
    "    *sum = x;\n"                                                    \
    "}\n"

/* Names the file that holds SIDE_SOURCE as a cubin, so that the direct side need not compile. */
#define SIDE_CUBIN_VARIABLE "KILN_BENCH_CUBIN"

/* If set, kiln's side compiles this source, which has the same kernels, instead. */
#define SIDE_SOURCE_VARIABLE "KILN_BENCH_SOURCE"

typedef enum { KERNEL_MIX, KERNEL_SPIN } SideKernel;
typedef uint64_t SideBuffer;

typedef struct {
    void *data;
    SideBuffer buffer;
} SidePinned;

void side_open(void);
/* Makes a second stream, after which stream order no longer protects what is freed. */
void side_add_stream(void);
SideBuffer side_alloc(size_t size);
void side_free(SideBuffer buffer);
SidePinned side_alloc_pinned(size_t size);
void side_free_pinned(SidePinned pinned);
/* Queues one thread of the kernel. */
void side_launch(SideKernel kernel, SideBuffer sum, uint64_t a, uint64_t b);
void side_sync(void);
/* Each returns once the bytes have arrived. */
void side_write(SideBuffer buffer, const void *data, size_t size);
void side_read(SideBuffer buffer, void *data, size_t size);
void side_write_pinned(SideBuffer buffer, SidePinned pinned, size_t size);
void side_read_pinned(SideBuffer buffer, SidePinned pinned, size_t size);
