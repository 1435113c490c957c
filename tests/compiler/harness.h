/* Runs kiln-compiler as the supervisor does, without a daemon or a GPU. */
#pragma once

#include "daemon/common/build.h"
#include "tests/support/test.h"

/* Every member may be left out. */
typedef struct {
    const char *target; /* sm_90 */
    uint64_t memory;    /* 4 GiB */
    unsigned seconds;   /* 60 */
    bool host;
} Setup;

/* An artifact, or an error with its log. It lasts until the test ends. */
typedef struct {
    bool ok;
    Value artifact;
    Error error;
} Outcome;

/* Finishes and frees the request. */
Outcome *build_packed(const Setup *setup, Pack *request);
/* The request is written as for pack_format. */
Outcome *build_with(const Setup *setup, const char *request, ...) PRINTF_LIKE(2, 3);
#define build(...) build_with(&(Setup){0}, __VA_ARGS__)

/* Requests for build. The argument adds fields, or inputs. COMPILE takes a %s and LOAD a %p first.
 */
#define COMPILE(more) "{action: compile, load: true, inputs: [{data: %s, " more "}]}"
#define COMPILE_ONLY(more) "{action: compile, load: false, inputs: [{data: %s, " more "}]}"
#define LOAD(more) "{action: load, load: true, inputs: [{data: %p}], " more "}"
#define LINK(inputs, more) "{action: link, load: true, inputs: [" inputs "], " more "}"
#define SOURCE "{kind: source, data: %s}, "
#define BINARY(kind) "{kind: " #kind ", data: %p}, "
#define BYTES(str) BIN((str).data, (str).size)

/* The build succeeded, which gives its artifact; or failed with `code` and each of the words. */
#define built(outcome) built_at(__FILE__, __LINE__, outcome)
#define refused(outcome, code, ...) \
    refused_at(__FILE__, __LINE__, outcome, code, WORDS(__VA_ARGS__))
Value built_at(const char *file, int line, const Outcome *outcome);
const Outcome *refused_at(const char *file, int line, const Outcome *outcome, ErrorCode code,
                          const char *const *words);

/* These last until the test ends. */
char *text_format(const char *format, ...) PRINTF_LIKE(1, 2);
char *field_text(Value map, const char *key);
char *file_text(const char *path);

/* The entry of `kernels` or `globals` with this source name, which must exist. */
Value artifact_symbol(Value artifact, const char *list, const char *name);
/* A letter for each of a kernel's parameters: integer, float, bytes or unknown. */
char *kernel_kinds(Value artifact, const char *name);

/*
 * Wraps a cubin and PTX for sm_`number`, either of which may be empty, with the toolkit's
 * fatbinary, and skips the test without it. `compression` is none, speed or size.
 */
Str fatbin_make(Str cubin, Str ptx, unsigned number, const char *compression);

typedef struct {
    const char *name, *suffix; /* CU_JIT_MAX_REGISTERS, max_registers */
    int value;
} Enumerator;

/* One enum of the toolkit's cuda.h, without its final count. The list ends with a NULL name. */
Enumerator *enumerators_read(const char *tag, const char *prefix);

/* A device function that exists only as PTX, and a kernel that calls it. */
extern const char copy_function_ptx[], copy_kernel_source[];
/* Sums a block's ints with CUB into out[0], and with cooperative groups into out[1]. */
extern const char block_sum_source[];
