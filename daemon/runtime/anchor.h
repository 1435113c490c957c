/*
 * Finds modules whose state cannot follow their client to another worker. A new context puts
 * globals, device functions and the heap of `malloc` at other addresses, so any such address that
 * a kernel has stored would point nowhere.
 */
#pragma once

#include "daemon/common/build.h"

/* Errs on the side of yes, as for a module with globals that came without its PTX. */
bool artifact_is_anchored(const ArtifactFields *artifact);
