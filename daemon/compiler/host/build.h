/*
 * Builds CUDA C++ that NVRTC has accepted into a shared object for the CPU device. The tools work
 * on memfds and die with this process, so they need no writable folder and leave nothing behind.
 */
#pragma once

#include "daemon/compiler/base/overlay.h"
#include "daemon/compiler/base/process.h"

typedef struct {
    Str expression, symbol;
} HostName;

typedef struct {
    const char *file; /* what messages and assert call the source */
    Str source;
    Str ptx; /* NVRTC's, for this same source */
    /* The client's files, where a file's identity is its first path's index plus one. */
    const Overlay *overlay;
    Words folders;
    /* As given to NVRTC. -D, -U, --std= and --pre-include= count here. */
    const char *const *options;
    size_t option_count;
    const HostName *names;
    size_t name_count;
} HostInput;

/* The caller frees `image->data`. A refusal is `unsupported`, with the tools' output as its log. */
bool host_build(const HostInput *input, Str *image, Error *error);

/* One word that changes with the tools, which could then give another image. */
const char *host_build_version(void);

/* What confinement must let the tools read and run, besides the toolkit. NULL-terminated. */
extern const char *const host_build_readable[];
