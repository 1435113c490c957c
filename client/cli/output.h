/*
 * Output files that take their name only once they are whole. A failure or a signal before then
 * leaves what was there. A symbolic link stays, and the file that it leads to is replaced. A pipe,
 * a device and standard output ("-") cannot be replaced, and are written as the data comes.
 */
#pragma once

#include "client/cli/cli.h"

typedef struct Draft Draft;

typedef struct {
    FILE *file;
    const char *path;
    Draft *draft; /* NULL where nothing is replaced */
} OutputFile;

/* Dies now, before any work is done, if `path` could not be written later. */
void output_check(const char *path);
/* Whether two paths would replace the same file. */
bool output_is_same(const char *path, const char *other);
bool output_is_stdout(const char *path);

OutputFile output_open(const char *path);
void output_write(OutputFile *output, const void *data, size_t size);
/* Ends the writing, so that several files can be whole before the first of them takes its name. */
void output_finish(OutputFile *output);
/* Finishes the file if need be, and gives it its name. */
void output_close(OutputFile *output);

/* Removes every file that has not taken its name. Safe in a signal handler. */
void outputs_abandon(void);
