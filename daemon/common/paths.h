/* Where kiln's own parts and the CUDA toolkit are. */
#pragma once

#include <limits.h>

#include "proto/error.h"

/* `name` within libexec/kiln, found from the running program so that a tree can be moved. */
bool paths_libexec(const char *name, char path[PATH_MAX], Error *error);

typedef struct {
    char include[PATH_MAX], lib[PATH_MAX];
} Toolkit;

/*
 * The toolkit that $CUDA_HOME or else $CUDA_PATH names; it is an error if that one lacks NVRTC or
 * its headers. If neither is set, the toolkit that kiln was built with, or else /usr/local/cuda.
 * The two folders' paths are free of symbolic links, but the files in them may be links.
 */
bool paths_toolkit(Toolkit *toolkit, Error *error);
/* Loads one of the toolkit's libraries, and never another copy of it from elsewhere. */
void *paths_open_library(const Toolkit *toolkit, const char *soname, Error *error);
