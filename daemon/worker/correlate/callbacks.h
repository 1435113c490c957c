/* The fields `load` and `store`. */
#pragma once

#include "daemon/worker/correlate/inputs.h"

/* Sets and opens `inputs->load` and `store`. Either map may be NULL. */
bool callbacks_decode(Inputs *inputs, Value load, SampleType loaded, Value store, SampleType stored,
                      Error *error);
