/* What a symbol was called in the source. */
#pragma once

#include "proto/error.h"

/*
 * The qualified name with its template arguments but without parameters, return type or unnamed
 * namespaces: "ns::scale<float>". A function's static variable is "function::variable". The caller
 * frees it; NULL means that memory ran out.
 */
char *symbol_source_name(Str symbol);
/* The same with parameters and return type, where the symbol has them. */
char *symbol_signature(Str symbol);
/* The parameter list that ends such a signature, or NULL for an `extern "C"` name. */
const char *signature_parameters(const char *signature);
/* Whether a variable is read-only data that the compiler or the toolkit's headers made. */
bool symbol_is_compiler_made(Str symbol, uint64_t size);
/* Whether an undefined symbol belongs to libcudadevrt, which is not offered, and the refusal. */
bool symbol_is_device_runtime(Str symbol);
bool symbol_refuse_device_runtime(Str symbol, Error *error);
