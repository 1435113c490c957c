/* The files that a source may include, from its request's `headers` and `files`. */
#pragma once

#include "daemon/common/build.h"
#include "daemon/compiler/base/overlay.h"
#include "daemon/compiler/base/process.h"

typedef struct {
    const char *path; /* where the client keeps the source, or NULL */
    Words folders;    /* the client's include path; "." holds its `headers` */
    Overlay given;
    /* The client's own disk can be asked about if it sent `files`, except for these paths. */
    bool can_ask;
    Words absent;
    Words *missing; /* gains each path that was looked for and could be asked about */
} Files;

bool files_decode(const BuildInput *input, Words *missing, Files *files, Error *error);
/* Notes that the preprocessor looked for `path` in vain. */
void files_miss(const Files *files, const char *path);
