/* Turning files into a module, for `compile` and `run`. */
#pragma once

#include "client/cli/cli.h"

typedef struct {
    Words files, defines, folders, options, names;
    uint64_t timeout_ms;
    bool no_load;
} Build;

// clang-format off
#define BUILD_OPTIONS(build) \
    {"define", 'D', OPTION_WORDS, &(build).defines, "NAME[=VALUE]", "define a macro"}, \
    {"include", 'I', OPTION_WORDS, &(build).folders, "FOLDER", "look there for #include files"}, \
    {"option", 'X', OPTION_WORDS, &(build).options, "OPTION", \
     "a compiler option, such as --use_fast_math"}, \
    {"name", 0, OPTION_WORDS, &(build).names, "EXPRESSION", \
     "instantiate a template, such as 'scale<float>'"}
// clang-format on

/* The kind of file that a name's ending tells. Any other ending means source. */
kiln_format build_format_of(const char *path);
/* Compiles, loads or links the files, as their names' endings ask, and prints the log. */
kiln_module build_module(kiln *k, const Build *build);
/* The result of `describe`. */
Value build_describe(kiln *k, kiln_module module, Document *document);
void build_free(Build *build);
