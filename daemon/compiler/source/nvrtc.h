/* One run of NVRTC over a source. */
#pragma once

#include "daemon/compiler/source/source.h"

typedef struct {
    const Source *source;
    Target target;
    const char *preamble, *appendix; /* text to put before and after the source, or NULL */
    Words options, expressions;

    /* What the run gives. `symbols` has one for each expression. */
    bool accepted, bad_option;
    const char *status; /* NVRTC's name for the outcome */
    Str log, ptx, cubin, ltoir;
    Words symbols;
} Compilation;

/* It fails only if NVRTC cannot be loaded or runs out of memory, and not for a faulty source. */
bool compilation_run(Compilation *compilation, Error *error);
