/* The spellings that people bring to a settings file from the shell: quotes, `~` and `$NAME`. */
#pragma once

#include "proto/error.h"

/* Whether `text` begins with a quote that it does not close. */
bool text_is_in_quotes(const char *text);

/*
 * The value that `text` stands for in a file, for the caller to free, or NULL. Quotes around the
 * whole value are removed. In a path, variables are replaced unless the quotes are single ones.
 */
char *text_from_file(const char *text, bool is_path, Error *error);

/* A copy of `path` with a leading `~` or `~user` replaced by that home folder, or NULL. */
char *path_expand_home(const char *path, Error *error);
