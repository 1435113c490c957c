/*
 * Finds where one msgpack value ends in a stream of bytes, and holds it to the protocol's limits.
 * msgpack-c reserves memory from a container's header before its elements arrive, so nothing
 * reaches it unscanned. The scanner does no I/O, allocates nothing, and resumes where it stopped.
 */
#pragma once

#include "proto/error.h"

enum {
    FRAME_SIZE_MAX = 65 << 20, /* DATA_SIZE_MAX and the fields around it */
    DATA_SIZE_MAX = 64 << 20,  /* the bin of one `write` or `read` */
    FRAME_DEPTH_MAX = 16,
    FRAME_ELEMENTS_MAX = 1 << 20,
    FRAME_FDS_MAX = 4,
    HELLO_SIZE_MAX = 4096,
};

typedef enum { FRAME_PARTIAL, FRAME_COMPLETE, FRAME_REFUSED } FrameStatus;

/* Start it as {0}, and again for each frame. */
typedef struct {
    size_t size; /* bytes accounted for so far; the frame's size once it is complete */
    uint32_t elements;
    unsigned depth;
    uint32_t remaining[FRAME_DEPTH_MAX];
} FrameScanner;

/* `bytes` is all that has arrived since the frame began, and may run past its end. */
FrameStatus frame_scan(FrameScanner *scanner, Str bytes, size_t size_max, Error *error);
