/*
 * Loaded modules, kept warm. One without globals is shared; any other serves one user at a time and
 * has its globals reset in between. Loading goes through the gate and loads every kernel too.
 */
#pragma once

#include <stdatomic.h>

#include "daemon/runtime/artifact.h"
#include "daemon/runtime/stack.h"
#include "daemon/runtime/warm.h"
#include "proto/param.h"

enum { PARAMETER_BYTES_MAX = 32764 };

typedef struct {
    char *symbol, *name;
    const Device *device;
    CUfunction function;
    Param *parameters;
    uint32_t parameter_count, parameter_bytes;
    int registers, static_shared, local, max_threads;
    bool prints;
    atomic_bool shared_raised;
} Kernel;

typedef struct {
    char *symbol, *name;
    CUdeviceptr address;
    size_t size;
    Scalar scalar; /* what it is made of, if that is known */
    void *initial; /* NULL: zeros */
} Global;

typedef struct {
    Warm warm;
    Artifact *artifact;
    const Device *device;
    CUmodule handle;
    StackNeed stack;
    Charge host_charge; /* for the artifact */
    Kernel *kernels;
    Global *globals;
    uint32_t kernel_count, global_count;
    bool anchored; /* see anchor.h */
} Module;

/* Takes over the artifact, even on failure. Globals are loaded or reset in `stream`. */
bool module_acquire(Artifact *artifact, Stream *stream, Module **module, Error *error);
/* As warm_put. Accepts NULL. */
void module_release(Module *module, Stream *stream);

/* By symbol, name expression or unambiguous source name. The error lists what there is. */
bool module_find_kernel(const Module *module, Str name, Kernel **kernel, Error *error);
bool module_find_global(const Module *module, Str name, Global **global, Error *error);

/* Checks an amount of dynamic shared memory, and opts in to more than the default if needed. */
bool kernel_allow_shared(Kernel *kernel, uint32_t bytes, Error *error);
