/* The type `Includes`: the files that one source includes, found by libkiln's own code for it. */
#pragma once

#include "client/python/native/native.h"

bool includes_register(PyObject *module);
