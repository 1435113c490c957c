/*
 * A client's files, shown to a preprocessor as if they were on disk.
 *
 * Only a preprocessor knows which file an #include means: it depends on macros, on conditions and
 * on the folder of the including file. NVRTC matches in-memory headers by spelling alone, and the
 * compiler process has no folder to write to. So the C library calls with which NVRTC and g++ look
 * for files are answered from a table. source/nvrtc_files.c and host/preload.c take those calls.
 */
#pragma once

#include <sys/stat.h>

#include "proto/base.h"

/* The folder of the headers that kiln itself provides. */
#define OVERLAY_OWN "/kiln/include"

typedef struct {
    const char *path;
    const char *text; /* NULL for a folder */
    /* Paths with the same number are one file, as `#pragma once` must know. It is never 0. */
    unsigned identity;
} OverlayFile;

typedef struct {
    OverlayFile *files;
    size_t count;
} Overlay;

/*
 * The first file with this path, or NULL. An absolute path must be spelled exactly, since only the
 * client can resolve its links. A relative one must equal the file's after overlay_simplify.
 */
const OverlayFile *overlay_find(const Overlay *overlay, const char *path);
/* Removes "." and "folder/.." from a relative path, in place. */
void overlay_simplify(char *path);
void overlay_stat(const OverlayFile *file, struct stat *status);
/* A descriptor to read the file from, or -1 with errno set. */
int overlay_open(const OverlayFile *file);
