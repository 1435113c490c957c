/* The steps of the host build. */
#pragma once

#include <stdio.h>

#include "daemon/compiler/host_build.h"
#include "daemon/compiler/ptx.h"

/* What a kernel would need on a GPU, so that the same launches are refused. */
typedef struct {
    unsigned shared, local, max_threads;
} HostNeeds;

HostNeeds host_kernel_needs(Str ptx, Str symbol);

/* A variable's first elements, as integers separated by commas. The rest are zero. */
typedef struct {
    unsigned element; /* bytes */
    bool hexadecimal; /* the bits of one float, without a prefix */
    Str values;
} HostInitial;

/* Whether the variable holds plain numbers and no code refers to it, as with most constexprs. */
bool host_variable_is_inert(Str ptx, Str symbol, HostInitial *initial);

Str host_prelude(void);
/* Writes the whole translation unit. Header i goes to the empty file `header_fds[i]`. */
bool host_source_write(const HostJob *job, const PtxModule *module, int fd, const int *header_fds,
                       Error *error);
/* Its last part: the module's table of kernels and globals. */
bool host_table_write(const HostJob *job, const PtxModule *module, FILE *out, Error *error);
/* Completes the compiled object with the bindings that C++ cannot express. */
bool host_object_bind(const PtxModule *module, int fd, Error *error);
