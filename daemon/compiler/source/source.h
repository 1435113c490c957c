/* CUDA C++ source, compiled by NVRTC. */
#pragma once

#include "daemon/common/build.h"
#include "daemon/compiler/binary/code.h"
#include "daemon/compiler/source/options.h"

typedef struct {
    const char *name, *text;
    Options options;
    Files files;
    Words expressions, symbols; /* source_compile finds the symbols */
    Words typed_symbols, types; /* see signatures.h */
} Source;

/* `missing` is as in files.h. */
bool source_decode(const BuildInput *input, const char *name, Words *missing, Source *source,
                   Error *error);
/* Compiles for `target`, unless the source's options name another. `typed`: see signatures.h. */
bool source_compile(Source *source, Target target, bool typed, Code *code, Error *error);
/* Builds what source_compile has accepted, and made `ptx` of, for the CPU device. */
bool source_build_for_host(const Source *source, Str ptx, Str *image, Error *error);
