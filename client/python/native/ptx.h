/* The type `Program`, which wraps libkiln_ptx for kiln.ptx. */
#pragma once

#include "client/python/native/native.h"

bool ptx_register(PyObject *module);
