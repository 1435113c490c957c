/* The code has moved to the folder correlate. */
#include "proto/base.h"
