/* The parameters of the kernel that copies rows of 4-byte words. */
#ifndef KILN_CORRELATE_COPY_H
#define KILN_CORRELATE_COPY_H

/* A kernel source has it already. */
#ifndef KILN_CORRELATE_PARAMS_H
#include "daemon/correlate/kernels/params.h"
#endif

typedef struct {
    DEVICE_POINTER(u32) to;
    DEVICE_POINTER(const u32) from;
    u64 to_stride, from_stride;
    u32 length, count;
} CopyParams;

#endif
