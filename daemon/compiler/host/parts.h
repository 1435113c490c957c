/* The steps of the host build. */
#pragma once

#include <stdio.h>

#include "daemon/compiler/binary/ptx.h"
#include "daemon/compiler/host/build.h"

Str host_prelude(void);
/* Writes the whole translation unit. Header i goes to the empty file `header_fds[i]`. */
bool host_source_write(const HostInput *input, const PtxModule *module, int fd,
                       const int *header_fds, Error *error);
/* Its last part: the module's table of kernels and globals. */
bool host_table_write(const HostInput *input, const PtxModule *module, FILE *out, Error *error);
/* Completes the compiled object with the bindings that C++ cannot express. */
bool host_object_bind(const PtxModule *module, int fd, Error *error);
