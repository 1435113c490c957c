/* CUDA C++ source, compiled by NVRTC. */
#pragma once

#include "daemon/common/build.h"
#include "daemon/compiler/binary/code.h"
#include "daemon/compiler/source/options.h"

typedef struct {
    const char *name, *text;
    Options options;
    Words header_names, header_texts;     /* the client's */
    Words expressions, symbols;           /* source_compile finds the symbols */
    Words typed_kernels, parameter_lists; /* see signatures.h */
} Source;

bool source_decode(const BuildInput *input, const char *name, Source *source, Error *error);
/* Compiles for `target`, unless the source's options name another. `typed`: see signatures.h. */
bool source_compile(Source *source, Target target, bool typed, Code *code, Error *error);
/* Builds what source_compile has accepted, and made `ptx` of, for the CPU device. */
bool source_build_for_host(const Source *source, Str ptx, Str *image, Error *error);
