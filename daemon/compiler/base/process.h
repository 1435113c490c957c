/*
 * The compiler process itself: its limits, its memory and its two ways to end. It serves one build,
 * so memory is kept until the end and running out of it ends the build with `limit`.
 */
#pragma once

#include "daemon/common/paths.h"
#include "proto/pack.h"

/* A list of strings that grows. Start it as {0}. */
typedef struct {
    const char **items;
    size_t count, capacity;
} Words;

/*
 * Applies the limits, of which 0 is none, and confines the process to the toolkit, the system's
 * libraries and `also_readable`, which is NULL or ends with NULL. Its tools print to a memfd.
 */
bool process_start(uint64_t memory, uint64_t seconds, const char *const *also_readable,
                   Error *error);
const Toolkit *process_toolkit(void);

/* Runs `tool` on a thread that can open no file but the toolkit's headers, and waits for it. */
bool process_run_tool(bool (*tool)(void *context, Error *error), void *context, Error *error);
/* What the tools have printed since the last call. */
Str process_take_output(void);
/* Ends the build with `limit` if a tool that failed with this log did so for want of memory. */
void process_check_memory(Str log);

/* Adds to the log that either end reports. */
void process_log(Str text);
/* Adds the log and the wall time to the open map `artifact`, and hands it over. */
_Noreturn void process_succeed(Pack *artifact);
_Noreturn void process_fail(Error *error);

/* Zeroed and aligned for any of ELF's structs. None of these fails. */
void *process_alloc(size_t size);
/* An aligned copy with a NUL after it. */
char *process_copy(Str bytes);
/* A copy of a client's text, without a byte-order mark and with a lone CR made into a newline. */
char *process_copy_text(Str text);
char *process_format(const char *format, ...) PRINTF_LIKE(1, 2);
void words_add(Words *words, const char *word);
void words_extend(Words *words, const Words *more);
/* The index of the first such word, or the count if there is none. */
size_t words_find(const Words *words, const char *word);
