/* Modules that the daemon compiles for itself, found again without asking the supervisor. */
#pragma once

#include "daemon/runtime/module.h"

typedef struct {
    Warm warm;
    Module *module;
} Program;

/* The program that was added under this key, or NULL. */
Program *program_take(Str key, Stream *stream);
/* Takes over the artifact. A program with globals serves one user at a time and is not reset. */
bool program_add(Str key, Artifact *artifact, Stream *stream, Program **program, Error *error);

typedef struct {
    const char *name;
    uint64_t value;
} Macro;

enum { MACROS_MAX = 16 };

/*
 * Finds or compiles the program for one of kiln's own sources. Only the macros' values go into its
 * key, so a source must always be given the same macros in the same order.
 */
bool program_acquire(const char *source, const Macro *macros, size_t count, Stream *stream,
                     Program **program, Error *error);
/* As warm_put. Accepts NULL. */
void program_release(Program *program, Stream *stream);

typedef struct {
    const char *kernel;
    const char *blame; /* for a fault; by default `kernel` */
    uint64_t blocks;
    uint32_t threads, shared;
    const void *parameter; /* the only one */
} ProgramLaunch;

bool program_launch(const Program *program, ProgramLaunch launch, Stream *stream, Error *error);

/* Runs a kernel of a source that takes no macros, on at least `threads` in blocks of
 * HELPER_THREADS. */
bool program_run(const char *source, const char *kernel, uint64_t threads, const void *params,
                 Stream *stream, Error *error);
