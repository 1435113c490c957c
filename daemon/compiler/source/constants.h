/* Tells a source's compile-time constants from its variables, which NVRTC's output does not. */
#pragma once

#include "daemon/compiler/source/source.h"

/* Whether no code in `ptx` refers to the variable, and the source declares it a plain constant. */
bool constant_is_folded(const Source *source, Str ptx, Str symbol);
