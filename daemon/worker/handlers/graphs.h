/* Graph handles. */
#pragma once

#include "daemon/worker/client.h"

extern const ObjectClass graph_class;
