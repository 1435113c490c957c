/* DLPack capsules, in which array libraries lend each other their memory. */
#pragma once

#include "client/python/native/native.h"

bool dlpack_register(PyObject *module);
