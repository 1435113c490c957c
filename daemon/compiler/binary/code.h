/* Device code in the forms that one input, or the linked whole, has. */
#pragma once

#include "daemon/compiler/base/target.h"

/* Each form may be empty. All are aligned, and `ptx` has a NUL after its last byte. */
typedef struct {
    const char *name;
    Str cubin, ltoir, ptx;
    Str fatbin; /* only for its LTO-IR, which nvJitLink alone can unpack */
    Target target;
    bool executable; /* the cubin loads as it is, and cannot be linked */
} Code;

static inline bool code_is_lto(const Code *code) {
    return code->ltoir.size || code->fatbin.size;
}
