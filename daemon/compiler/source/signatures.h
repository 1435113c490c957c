/*
 * Asks NVRTC for the C++ types of kernels' parameters. A mangled symbol usually spells them out,
 * but an `extern "C"` one does not, and a template's leaves types such as `Traits<T>::type` open.
 */
#pragma once

#include "daemon/compiler/source/nvrtc.h"

/*
 * Runs a source's own compilation, and with it asks about the kernels that are plain to see in its
 * text. That spares most sources a second run.
 */
bool signatures_compile(Source *source, Compilation *compilation, Error *error);
/* Asks about those of a module's kernels and globals, given by symbol, whose types are unknown. */
bool signatures_complete(Source *source, Target target, const Words *kernels, const Words *globals,
                         Error *error);
/*
 * A kernel's parameter list, such as "(float const*, int)", or a reference to a global's type, such
 * as "float (&) [4]". NULL if it was not learned.
 */
const char *signatures_find(const Source *source, Str symbol);
