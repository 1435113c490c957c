/* The part of an artifact that tells a worker what a module holds. */
#pragma once

#include "daemon/compiler/cubin.h"
#include "daemon/compiler/ptx.h"
#include "proto/fields.h"
#include "proto/pack.h"

/*
 * Adds `kernels`, `globals` and `prints`, or refuses a module that cannot be served. `ptx` gives
 * the parameter kinds of the kernels it has; `bound` is the job's `symbols`, or NULL.
 */
bool describe_module(const Cubin *cubin, const PtxModule *ptx, Value bound, Pack *artifact,
                     Error *error);
