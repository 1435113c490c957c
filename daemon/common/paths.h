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
 * The first of $CUDA_HOME, $CUDA_PATH, the toolkit that kiln was built with and /usr/local/cuda
 * that holds NVRTC and its headers. Both paths are free of symbolic links.
 */
bool paths_toolkit(Toolkit *toolkit, Error *error);
/* dlopens a library from the toolkit, or else from the loader's own path. */
void *paths_open_library(const Toolkit *toolkit, const char *soname, Error *error);
