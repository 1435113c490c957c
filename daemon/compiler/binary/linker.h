/* nvJitLink, which links relocatable code and also assembles PTX. */
#pragma once

#include "daemon/compiler/base/process.h"
#include "daemon/compiler/binary/code.h"

typedef struct {
    const Code *inputs; /* none is `executable` */
    size_t input_count;
    Target target;
    Words options;
    Words bound; /* variables that the inputs use and do not define; they get stand-ins */
} Linkage;

/* Gives a cubin, and PTX too if every input is LTO-IR. */
bool linker_run(const Linkage *linkage, Code *linked, Error *error);
