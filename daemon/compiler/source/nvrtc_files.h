/*
 * Answers NVRTC's search for files; base/overlay.h says why. This program defines the C library
 * functions that NVRTC searches with, and so the loader binds NVRTC's calls to them.
 */
#pragma once

#include "daemon/compiler/source/files.h"

/*
 * Until it is called with NULL, the only files to be found are these, kiln's own headers and the
 * toolkit's.
 */
void nvrtc_files_show(const Files *files);
