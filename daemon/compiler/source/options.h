/*
 * A client's compiler options. Each is checked against a list and written anew, because some of
 * NVRTC's and ptxas's options read or write files.
 */
#pragma once

#include "daemon/compiler/base/process.h"
#include "daemon/compiler/base/target.h"
#include "daemon/compiler/source/files.h"

typedef struct {
    Words nvrtc;  /* all but the architecture */
    Words linker; /* those that must be repeated if nvJitLink is the one to assemble the code */
    Target target;
} Options;

bool options_parse(msgpack_object_array given, const Files *files, Options *options, Error *error);
