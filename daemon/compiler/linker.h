/* nvJitLink, which links relocatable code and also assembles PTX. */
#pragma once

#include "daemon/compiler/code.h"
#include "daemon/compiler/process.h"

typedef struct {
    const Code *inputs; /* none is `executable` */
    size_t input_count;
    Target target;
    Words options;
    Words bound; /* variables that the inputs use and do not define; they get stand-ins */
} LinkJob;

/* Gives a cubin, and PTX too if every input is LTO-IR. */
bool linker_run(const LinkJob *job, Code *linked, Error *error);
