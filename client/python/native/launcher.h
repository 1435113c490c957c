/* The type `Launcher`, the base of kiln.Kernel. */
#pragma once

#include "client/python/native/native.h"

bool launcher_register(PyObject *module);
