#include "tests/compiler/harness.h"

#include <ctype.h>
#include <fcntl.h>
#include <inttypes.h>

#include "daemon/common/memfile.h"
#include "daemon/common/paths.h"

const char copy_function_ptx[] = ".version 3.2\n"
                                 ".target sm_20\n"
                                 ".address_size 64\n"
                                 ".visible .func copy_down(.param .b64 x) {\n"
                                 "  .reg .b64 p;\n"
                                 "  .reg .b32 v;\n"
                                 "  ld.param.u64 p, [x];\n"
                                 "  ld.u32 v, [p+4];\n"
                                 "  st.u32 [p], v;\n"
                                 "  ret;\n"
                                 "}\n";

const char copy_kernel_source[] = "extern \"C\" __device__ void copy_down(int *x);\n"
                                  "extern \"C\" __global__ void call(int *x) { copy_down(x); }\n";

const char block_sum_source[] = "#include <cooperative_groups.h>\n"
                                "#include <cooperative_groups/reduce.h>\n"
                                "#include <cub/cub.cuh>\n"
                                "namespace cg = cooperative_groups;\n"
                                "extern \"C\" __global__ void sum(const int *in, int *out) {\n"
                                "  typedef cub::BlockReduce<int, 128> Reduce;\n"
                                "  __shared__ Reduce::TempStorage storage;\n"
                                "  int total = Reduce(storage).Sum(in[threadIdx.x]);\n"
                                "  if (threadIdx.x == 0) out[0] = total;\n"
                                "  auto warp = cg::tiled_partition<32>(cg::this_thread_block());\n"
                                "  int part = cg::reduce(warp, in[threadIdx.x], cg::plus<int>());\n"
                                "  if (warp.thread_rank() == 0) atomicAdd(&out[1], part);\n"
                                "}\n";

char *text_format(const char *format, ...) {
    char *text;
    va_list arguments;
    va_start(arguments, format);
    int size = vasprintf(&text, format, arguments);
    va_end(arguments);
    check(size >= 0, "out of memory");
    test_defer(free, text);
    return text;
}

char *field_text(Value map, const char *key) {
    Str text = map_str(map, key);
    return text_format("%.*s", (int)text.size, text.data);
}

static Str file_bytes(const char *path) {
    size_t size;
    char *data = file_slurp(path, &size);
    check(data, "cannot read %s", path);
    test_defer(free, data);
    return (Str){data, size};
}

char *file_text(const char *path) {
    return (char *)file_bytes(path).data;
}

/* A descriptor of -1 is not passed. */
static int program_run(const char *const *arguments, int request, int result) {
    pid_t pid = process_fork();
    if (pid == 0) {
        /* Either may have the other's number. */
        request = fcntl(request, F_DUPFD_CLOEXEC, BUILD_RESULT_FD + 1);
        result = fcntl(result, F_DUPFD_CLOEXEC, BUILD_RESULT_FD + 1);
        dup2(request, BUILD_REQUEST_FD);
        dup2(result, BUILD_RESULT_FD);
        execv(arguments[0], (char *const *)arguments);
        _exit(127);
    }
    return process_wait(pid, 110000);
}

typedef struct {
    Outcome outcome;
    Str bytes;
    Document document;
} Held;

static void held_free(void *argument) {
    Held *held = argument;
    error_clear(&held->outcome.error);
    document_free(&held->document);
    memfile_unmap(&held->bytes);
}

Outcome *build_packed(const Setup *setup, Pack *request) {
    Held *held = test_memory(sizeof *held);
    Error *error = &held->outcome.error;
    test_defer(held_free, held);
    pack_finish(request);
    int input = memfile_from(pack_bytes(request), error);
    int output = memfile_create("result", 0, error);
    pack_free(request);
    check(input >= 0 && output >= 0, "%s", error->message);

    char program[PATH_MAX];
    program_path(program, "../libexec/kiln/kiln-compiler");
    int status =
        program_run(WORDS(program, "--target", setup->target ? setup->target : "sm_90", "--memory",
                          text_format("%" PRIu64, setup->memory ? setup->memory : 4 * GIB),
                          "--seconds", text_format("%u", setup->seconds ? setup->seconds : 60),
                          setup->host ? "--host" : NULL),
                    input, output);
    bool mapped = memfile_map(output, BUILD_RESULT_SIZE_MAX, &held->bytes, error);
    close(input);
    close(output);
    check(status == BUILD_OK || status == BUILD_FAILED, "kiln-compiler ended with %d", status);
    check_ok(mapped && document_parse(&held->document, held->bytes, error), error);

    ArtifactFields fields;
    held->outcome.ok = status == BUILD_OK;
    held->outcome.artifact = &held->document.root;
    if (held->outcome.ok)
        check_ok(artifact_fields_decode(&held->document.root, &fields, error), error);
    else
        map_error(&held->document.root, error);
    return &held->outcome;
}

Outcome *build_with(const Setup *setup, const char *request, ...) {
    Pack pack = {0};
    va_list arguments;
    va_start(arguments, request);
    pack_vformat(&pack, request, arguments);
    va_end(arguments);
    return build_packed(setup, &pack);
}

Value built_at(const char *file, int line, const Outcome *outcome) {
    if (!outcome->ok)
        test_fail_at(file, line, "%s: %s\n%.2000s", error_code_name(outcome->error.code),
                     outcome->error.message, outcome->error.log ? outcome->error.log : "");
    return outcome->artifact;
}

const Outcome *refused_at(const char *file, int line, const Outcome *outcome, ErrorCode code,
                          const char *const *words) {
    check_error_at(file, line, "the build", outcome->ok, &outcome->error, code, words);
    return outcome;
}

Value artifact_symbol(Value artifact, const char *list, const char *name) {
    Value symbol = value_find_text(artifact, list, "name", name);
    check(symbol, "'%s' is not among the %s: %s", name, list, value_show(map_get(artifact, list)));
    return symbol;
}

char *kernel_kinds(Value artifact, const char *name) {
    msgpack_object_array list = map_array(artifact_symbol(artifact, "kernels", name), "params");
    char *letters = test_memory(list.size + 1);
    for (uint32_t i = 0; i < list.size; i++)
        letters[i] = *map_str(&list.ptr[i], "kind").data;
    return letters;
}

static const Toolkit *toolkit_find(void) {
    static Toolkit toolkit;
    Error error = {0};
    check_ok(paths_toolkit(&toolkit, &error), &error);
    return &toolkit;
}

static const char *image_put(const char *kind, unsigned number, Str bytes) {
    char path[PATH_MAX];
    scratch_path(path, kind);
    check(file_put(path, bytes), "cannot write %s", path);
    return text_format("--image3=kind=%s,sm=%u,file=%s", kind, number, path);
}

Str fatbin_make(Str cubin, Str ptx, unsigned number, const char *compression) {
    const char *program = text_format("%s/../bin/fatbinary", toolkit_find()->include);
    if (access(program, X_OK) < 0)
        program = text_format("%s/../../../bin/fatbinary", toolkit_find()->include);
    if (access(program, X_OK) < 0)
        test_skip("the toolkit has no fatbinary");
    char path[PATH_MAX];
    scratch_path(path, "made.fatbin");
    const char *arguments[8] = {program, "--64", "--compress-all", text_format("--create=%s", path),
                                text_format("--compress-mode=%s", compression)};
    size_t count = 5;
    if (cubin.size)
        arguments[count++] = image_put("elf", number, cubin);
    if (ptx.size)
        arguments[count++] = image_put("ptx", number, ptx);
    check_int(program_run(arguments, -1, -1), ==, 0);
    return file_bytes(path);
}

Enumerator *enumerators_read(const char *tag, const char *prefix) {
    enum { MOST = 512 };
    Enumerator *list = test_memory(MOST * sizeof *list);
    char *header = file_text(text_format("%s/cuda.h", toolkit_find()->include));
    char *body = strstr(header, text_format("typedef enum %s", tag));
    char *end = body ? strstr(body, "\n}") : NULL;
    check(end, "cuda.h has no %s", tag);
    *end = '\0';
    size_t count = 0;
    int value = -1;
    for (char *line; count + 1 < MOST && (line = strsep(&body, "\n"));) {
        line += strspn(line, " ,");
        if (strncmp(line, prefix, strlen(prefix)) != 0)
            continue;
        int size = (int)strcspn(line, " ,=");
        const char *rest = line + size + strspn(line + size, " ");
        value = *rest == '=' ? (int)strtol(rest + 1, NULL, 0) : value + 1;
        char *name = text_format("%.*s", size, line);
        char *suffix = text_format("%s", name + strlen(prefix));
        for (char *letter = suffix; *letter; letter++)
            *letter = (char)tolower(*letter);
        if (strcmp(suffix, "max") != 0 && strcmp(suffix, "num_options") != 0)
            list[count++] = (Enumerator){name, suffix, value};
    }
    check(count > 0, "%s has no %s", tag, prefix);
    return list;
}
