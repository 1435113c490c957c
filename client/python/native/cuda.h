/* The few CUDA driver calls that sharing arrays needs. The first of them loads the driver. */
#pragma once

#include "client/python/native/native.h"

bool cuda_register(PyObject *module);
