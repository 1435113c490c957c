/* The steps of the host build. */
#pragma once

#include <stdio.h>

#include "daemon/compiler/binary/ptx.h"
#include "daemon/compiler/host/build.h"

/* Writes the translation unit, and the list of files that preload.h describes. */
bool host_source_write(const HostInput *input, const PtxModule *module, int source_fd,
                       int overlay_fd, Error *error);
/* The translation unit's last part: the module's table of kernels and globals. */
bool host_table_write(const HostInput *input, const PtxModule *module, FILE *out, Error *error);
/* Completes the compiled object with the bindings that C++ cannot express. */
bool host_object_bind(const PtxModule *module, int fd, Error *error);
