/* The part of an artifact that tells a worker what a module holds. */
#pragma once

#include "daemon/compiler/binary/cubin.h"
#include "daemon/compiler/binary/ptx.h"
#include "daemon/compiler/source/source.h"
#include "proto/pack.h"

/* What is known of a module besides its cubin. */
typedef struct {
    PtxModule declared;   /* gives the parameter kinds of the kernels it has */
    Value bound;          /* the build's `symbols`, or NULL */
    const Source *source; /* if the module is of one source alone, with its PTX */
    Str ptx;
} Origin;

/* Adds `kernels`, `globals` and `prints`, or refuses a module that cannot be served. */
bool describe_module(const Cubin *cubin, const Origin *origin, Pack *artifact, Error *error);
