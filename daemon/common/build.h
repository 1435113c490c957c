/*
 * The compiler process's contract. It is run as
 *
 *     kiln-compiler --target sm_90 [--host] --memory BYTES --seconds N
 *
 * with a request on BUILD_REQUEST_FD and an empty memfd on BUILD_RESULT_FD, each one msgpack map
 * from offset 0. It exits with BUILD_OK and an artifact, or BUILD_FAILED and {code, message, log?}.
 * `--host` says that the device is the CPU. `kiln-compiler --version [--host]` prints one line that
 * changes whenever the same request could give another artifact. Artifacts are what the cache
 * stores.
 */
#pragma once

#include "proto/fields.h"

enum { BUILD_REQUEST_FD = 3, BUILD_RESULT_FD = 4 };
/* It is part of the version, and so of every cache key. Raise it when artifacts gain a promise. */
enum { ARTIFACT_REVISION = 2 };
enum { BUILD_OK = 0, BUILD_FAILED = 10 };
enum { BUILD_KEY_SIZE = 32, BUILD_REQUEST_SIZE_MAX = 64 << 20, BUILD_RESULT_SIZE_MAX = 192 << 20 };

// clang-format off
/*
 * `action` is `compile` (one source), `load` (one input of any kind but source) or `link`. Without
 * `load` the artifact needs no `image`. `symbols` maps names to addresses. `untyped` spares kiln's
 * own kernels the search for their parameters' C++ types. `inputs` and `jit` are the client's,
 * unchecked.
 */
#define BUILD_REQUEST_FIELDS(F) \
    F(action, STR, REQUIRED) F(inputs, ARRAY, REQUIRED) F(load, BOOL, REQUIRED) \
    F(jit, MAP, OPTIONAL) F(symbols, MAP, OPTIONAL) F(untyped, BOOL, OPTIONAL)
/* `kind` is absent for `load`, which tells it from the data. */
#define BUILD_INPUT_FIELDS(F) \
    F(kind, STR, OPTIONAL) F(data, BIN, REQUIRED) F(name, STR, OPTIONAL) \
    F(options, ARRAY, OPTIONAL) F(headers, MAP, OPTIONAL) F(names, ARRAY, OPTIONAL) \
    F(files, MAP, OPTIONAL)
/* An input's `files` and each of their `contents`, as docs/compiling.md describes them. */
#define BUILD_FILES_FIELDS(F) \
    F(path, STR, OPTIONAL) F(folders, ARRAY, OPTIONAL) F(contents, ARRAY, OPTIONAL)
#define BUILD_FILE_FIELDS(F) F(paths, ARRAY, REQUIRED) F(text, STR, OPTIONAL)

/*
 * `image` is what cuModuleLoadData takes; it is absent when that is `cubin` itself. `names` maps
 * name expressions to symbols. `prints`: kernels may call printf. `missing` lists the paths that
 * were looked for and are not among a source's `files`. An `incomplete` artifact holds only those,
 * because the build failed without them.
 */
#define ARTIFACT_FIELDS(F) \
    F(image, BIN, OPTIONAL) F(cubin, BIN, OPTIONAL) F(ptx, BIN, OPTIONAL) F(ltoir, BIN, OPTIONAL) \
    F(kernels, ARRAY, OPTIONAL) F(globals, ARRAY, OPTIONAL) F(names, MAP, OPTIONAL) \
    F(prints, BOOL, OPTIONAL) F(log, STR, OPTIONAL) \
    F(wall_ms, F64, OPTIONAL) F(missing, ARRAY, OPTIONAL) F(incomplete, BOOL, OPTIONAL)
/*
 * A kernel or a global. `name` is the symbol as the source spells it, without parameters. `params`
 * describes a kernel's as proto/param.h does, but without sizes and offsets; it is absent where
 * nothing is known. Globals are those that a kernel or the host can write, and `scalar` names the
 * type of number that one is made of.
 */
#define ARTIFACT_SYMBOL_FIELDS(F) \
    F(symbol, STR, REQUIRED) F(name, STR, REQUIRED) F(params, ARRAY, OPTIONAL) \
    F(scalar, STR, OPTIONAL)
// clang-format on

FIELDS(BuildRequest, build_request, BUILD_REQUEST_FIELDS)
FIELDS(BuildInput, build_input, BUILD_INPUT_FIELDS)
FIELDS(BuildFiles, build_files, BUILD_FILES_FIELDS)
FIELDS(BuildFile, build_file, BUILD_FILE_FIELDS)
FIELDS(ArtifactFields, artifact_fields, ARTIFACT_FIELDS)
FIELDS(ArtifactSymbol, artifact_symbol, ARTIFACT_SYMBOL_FIELDS)
