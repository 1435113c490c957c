/* Converts between Python's values and msgpack. */
#pragma once

#include "client/python/native/native.h"

/* Decodes bytes that hold exactly one value. */
PyObject *codec_unpack(Str bytes);

bool codec_register(PyObject *module);
