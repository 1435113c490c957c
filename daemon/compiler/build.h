/* One build, from its inputs to its artifact. daemon/common/build.h has the format of both. */
#pragma once

#include "daemon/compiler/base/target.h"
#include "proto/fields.h"
#include "proto/pack.h"

/* Packs all of the artifact but the log and the wall time, and leaves its map open. */
bool build_run(Value fields, Target device, bool host, Pack *artifact, Error *error);
