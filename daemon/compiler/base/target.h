/* GPU architectures, and which code runs on which. */
#pragma once

#include "proto/error.h"

typedef struct {
    unsigned number; /* 90 for sm_90; 0 if unknown */
    char suffix;     /* 'a' for one architecture only, 'f' for its family, or 0 */
    bool virtual;    /* compute_90, or PTX */
} Target;

bool target_parse(Str text, Target *target, Error *error);
const char *target_name(Target target);
bool target_runs_on(Target code, Target device);
/* The same, with an error that names both. */
bool target_check(Target code, Target device, Error *error);
