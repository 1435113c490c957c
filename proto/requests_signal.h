/* The signal-processing requests. See requests.h. */
#pragma once

#include "proto/fields.h"

#define SIGNAL_REQUESTS(X)
