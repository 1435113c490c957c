/* The `jit` map: the driver's JIT options, turned into NVRTC's and nvJitLink's. */
#pragma once

#include "daemon/compiler/base/process.h"
#include "daemon/compiler/base/target.h"
#include "proto/fields.h"

typedef struct {
    Words nvrtc, linker;
    Target target;
    bool lto, no_lto; /* neither, if the client did not say */
    bool prefer_ptx;
} Jit;

/* `map` may be NULL. */
bool jit_parse(Value map, Jit *jit, Error *error);
