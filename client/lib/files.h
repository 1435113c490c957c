/*
 * The files that a source includes. The daemon cannot read a client's disk, and only its
 * preprocessor knows which files a source needs. So a request carries the files that are likely to
 * be needed, and the answer lists every other path that the preprocessor tried. If one of those
 * exists, the request is sent again with it. docs/compiling.md describes the exchange.
 */
#pragma once

#include "proto/fields.h"
#include "proto/pack.h"

typedef struct Files Files;

/* `path` is the source's, and `folders` ends with NULL. Either may be NULL. */
bool files_open(Str source, const char *path, const char *const *folders, Files **files,
                Error *error);
/* Accepts NULL, as does the next. */
void files_free(Files *files);
/* Adds the field `files` to an open map. */
void files_pack(const Files *files, Pack *pack);
/* Looks for each of an answer's `missing` paths, and sets `*found` if one is a file. */
bool files_answer(Files *files, msgpack_object_array missing, bool *found, Error *error);
