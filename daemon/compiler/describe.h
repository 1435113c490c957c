/* The part of an artifact that tells a worker what a module holds. */
#pragma once

#include "daemon/compiler/binary/cubin.h"
#include "daemon/compiler/binary/ptx.h"
#include "daemon/compiler/source/source.h"
#include "proto/pack.h"

/* What is known of a module besides its cubin. */
typedef struct {
    PtxModule declared;    /* says how the kernels that it has are passed their parameters */
    Value bound;           /* the request's `symbols`, or NULL */
    const Source *sources; /* one for each of `count` inputs, and zero where that is no source */
    size_t count;
    Str ptx;
} Origin;

/* The symbols of the variables that the module will list as its globals. */
Words describe_globals(const Cubin *cubin, const Origin *origin);
/* Adds `kernels`, `globals` and `prints`, or refuses a module that cannot be served. */
bool describe_module(const Cubin *cubin, const Origin *origin, Pack *artifact, Error *error);
