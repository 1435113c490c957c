/* Describes a kernel's parameters, from their C++ types and from how its PTX passes them. */
#pragma once

#include "daemon/compiler/binary/ptx.h"
#include "proto/pack.h"

/*
 * Adds `params` to an open map, unless both `list` and `declared` are NULL. `list` is the
 * demangler's text, such as "(float const*, int)".
 */
void params_pack(Pack *pack, const char *list, const PtxKernel *declared);
/* What a variable is made of, given a reference to its type. It is no scalar for a struct. */
Scalar variable_scalar(const char *reference);
