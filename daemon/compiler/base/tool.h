/* What NVRTC and nvJitLink have in common: how they are loaded and how they report failure. */
#pragma once

#include "proto/error.h"

/* For X-macros that declare a table of entry points and list their names in the same order. */
#define TOOL_MEMBER(name) __typeof__(name) *name; // NOLINT(bugprone-macro-parentheses)
#define TOOL_NAME(name) #name,

/* Loads a library of the toolkit and fills `table`, a struct of one pointer for each name. */
bool tool_load(const char *soname, const char *const *names, size_t count, void *table,
               Error *error);
/* Fails with `compile_failed` and the log's first error, or with `fallback` if it has none. */
bool tool_fail(Str log, const char *fallback, Error *error);
