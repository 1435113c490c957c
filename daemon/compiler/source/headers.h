/* The headers that real-world source includes and NVRTC lacks or cannot read. */
#pragma once

#include "proto/base.h"

typedef struct {
    const char *name, *text;
} BuiltinHeader;

/* It ends with a NULL name. A client's header of the same name takes the place of any of them. */
extern const BuiltinHeader builtin_headers[];
