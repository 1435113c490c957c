/* The methods of `Link`, each of which wraps one call of libkiln. */
#pragma once

#include "client/python/native/native.h"

extern PyMethodDef link_methods[];
