/* What PTX says about the use of memory. This relies on the way NVRTC lays the text out. */
#pragma once

#include "proto/base.h"

/* What a kernel would need on a GPU, so that the CPU device refuses the same launches. */
typedef struct {
    unsigned shared, local, max_threads;
} PtxNeeds;

PtxNeeds ptx_kernel_needs(Str ptx, Str symbol);

/* A variable's first elements, as integers separated by commas. The rest are zero. */
typedef struct {
    unsigned element; /* bytes */
    bool hexadecimal; /* the bits of one float, without a prefix */
    Str values;
} PtxInitial;

/* Whether the variable holds plain numbers and no code refers to it, as with most constexprs. */
bool ptx_variable_is_inert(Str ptx, Str symbol, PtxInitial *initial);
