/* One build, from its inputs to its artifact. daemon/common/build.h has the format of both. */
#pragma once

#include "daemon/compiler/base/target.h"
#include "proto/fields.h"
#include "proto/pack.h"

/* Adds all but the log and the wall time to the open map `artifact`. */
bool build_run(Value fields, Target device, bool host, Pack *artifact, Error *error);
