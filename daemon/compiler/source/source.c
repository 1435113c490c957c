#include "daemon/compiler/source/source.h"

#include <errno.h>
#include <nvrtc.h>

#include "daemon/compiler/base/text.h"
#include "daemon/compiler/base/tool.h"
#include "daemon/compiler/binary/cubin.h"
#include "daemon/compiler/host/build.h"
#include "daemon/compiler/source/headers.h"

// clang-format off
#define NVRTC_ENTRIES(X) \
    X(nvrtcVersion) X(nvrtcGetErrorString) X(nvrtcCreateProgram) X(nvrtcDestroyProgram) \
    X(nvrtcAddNameExpression) X(nvrtcGetLoweredName) X(nvrtcCompileProgram) \
    X(nvrtcGetProgramLogSize) X(nvrtcGetProgramLog) X(nvrtcGetPTXSize) X(nvrtcGetPTX) \
    X(nvrtcGetCUBINSize) X(nvrtcGetCUBIN) X(nvrtcGetLTOIRSize) X(nvrtcGetLTOIR)
// clang-format on

static struct { NVRTC_ENTRIES(TOOL_MEMBER) } nvrtc;

enum { HEADERS_MAX = 4096 };

typedef struct {
    Source *source;
    Code *code;
} Compilation;

static bool nvrtc_load(Error *error) {
    static const char *const names[] = {NVRTC_ENTRIES(TOOL_NAME)};
    int major = 0;
    int minor = 0;
    if (nvrtc.nvrtcVersion)
        return true;
    if (!tool_load("libnvrtc.so.13", names, COUNT_OF(names), &nvrtc, error))
        return false;
    /* NVRTC would load this one as it compiles, when it can no longer open it. */
    nvrtc.nvrtcVersion(&major, &minor);
    return tool_load(process_format("libnvrtc-builtins.so.%d.%d", major, minor), NULL, 0, NULL,
                     error);
}

static bool words_have(const Words *words, const char *word) {
    for (size_t i = 0; i < words->count; i++)
        if (strcmp(words->items[i], word) == 0)
            return true;
    return false;
}

static bool line_decode(Value value, const char **line, Error *error) {
    Str text;
    if (!value_decode(value, FIELD_STR, &text, error))
        return false;
    *line = process_copy(text);
    return (text.size && text_is_one_line(text)) ||
           fail(error, ERR_BAD_ARGUMENT, "it is empty or contains a line break");
}

static bool headers_decode(msgpack_object_map headers, Source *source, Error *error) {
    if (headers.size > HEADERS_MAX)
        return fail(error, ERR_LIMIT, "%u headers are more than the limit of %d", headers.size,
                    HEADERS_MAX);
    for (uint32_t i = 0; i < headers.size; i++) {
        const char *name;
        Str text;
        if (!line_decode(&headers.ptr[i].key, &name, error))
            return fail_within(error, "the name of header %u", i);
        if (!value_decode(&headers.ptr[i].val, FIELD_STR, &text, error))
            return fail_within(error, "header '%.200s'", name);
        if (words_have(&source->header_names, name))
            return fail(error, ERR_BAD_ARGUMENT, "header '%.200s' is given twice", name);
        words_add(&source->header_names, name);
        words_add(&source->header_texts, process_copy(text_without_bom(text)));
    }
    return true;
}

bool source_decode(const BuildInput *input, const char *name, Source *source, Error *error) {
    *source = (Source){.name = name, .text = process_copy(text_without_bom(input->data))};
    if (strlen(source->text) != text_without_bom(input->data).size)
        return fail(error, ERR_BAD_ARGUMENT, "the source contains a NUL byte; it must be UTF-8");
    for (uint32_t i = 0; i < input->names.size; i++) {
        const char *expression;
        if (!line_decode(&input->names.ptr[i], &expression, error))
            return fail_within(error, "name expression %u", i);
        words_add(&source->expressions, expression);
    }
    return (!input->headers || headers_decode(input->headers->via.map, source, error)) &&
           options_parse(input->options, input->headers, &source->options, error);
}

static Str program_get(nvrtcProgram program, nvrtcResult (*get_size)(nvrtcProgram, size_t *),
                       nvrtcResult (*get)(nvrtcProgram, char *)) {
    size_t size = 0;
    if (get_size(program, &size) != NVRTC_SUCCESS || size == 0)
        return (Str){"", 0};
    char *data = process_alloc(size + 1);
    return (Str){data, get(program, data) == NVRTC_SUCCESS ? size : 0};
}

static nvrtcResult program_create(const Source *source, nvrtcProgram *program) {
    Words names = {0};
    Words texts = {0};
    words_extend(&names, &source->header_names);
    words_extend(&texts, &source->header_texts);
    for (const BuiltinHeader *header = builtin_headers; header->name; header++) {
        if (!words_have(&source->header_names, header->name)) {
            words_add(&names, header->name);
            words_add(&texts, header->text);
        }
    }
    nvrtcResult result = nvrtc.nvrtcCreateProgram(program, source->text, source->name,
                                                  (int)names.count, texts.items, names.items);
    for (size_t i = 0; result == NVRTC_SUCCESS && i < source->expressions.count; i++)
        result = nvrtc.nvrtcAddNameExpression(*program, source->expressions.items[i]);
    return result;
}

static nvrtcResult program_compile(nvrtcProgram program, Source *source, Target target) {
    const char *include = process_toolkit()->include;
    Words options = {0};
    words_add(&options, process_format("--gpu-architecture=%s", target_name(target)));
    /* Its cache belongs to the driver, which it would load. */
    words_add(&options, "--no-cache");
    words_add(&options, "--modify-stack-limit=false");
    words_add(&options, process_format("--include-path=%s", include));
    words_add(&options, process_format("--include-path=%s/cccl", include));
    words_extend(&options, &source->options.nvrtc);
    nvrtcResult result = nvrtc.nvrtcCompileProgram(program, (int)options.count, options.items);
    for (size_t i = 0; result == NVRTC_SUCCESS && i < source->expressions.count; i++) {
        const char *symbol = NULL;
        result = nvrtc.nvrtcGetLoweredName(program, source->expressions.items[i], &symbol);
        words_add(&source->symbols, process_copy(str_from(symbol)));
    }
    return result;
}

static bool compilation_run(void *context, Error *error) {
    Compilation *compilation = context;
    Code *code = compilation->code;
    nvrtcProgram program = NULL;
    nvrtcResult result = program_create(compilation->source, &program);
    if (result == NVRTC_SUCCESS)
        result = program_compile(program, compilation->source, code->target);
    if (result == NVRTC_ERROR_OUT_OF_MEMORY || (result != NVRTC_SUCCESS && errno == ENOMEM))
        return fail_memory(error);
    Str log =
        str_from(program_get(program, nvrtc.nvrtcGetProgramLogSize, nvrtc.nvrtcGetProgramLog).data);
    process_log(log);
    if (result == NVRTC_SUCCESS) {
        code->ptx = str_from(program_get(program, nvrtc.nvrtcGetPTXSize, nvrtc.nvrtcGetPTX).data);
        code->cubin = program_get(program, nvrtc.nvrtcGetCUBINSize, nvrtc.nvrtcGetCUBIN);
        code->ltoir = program_get(program, nvrtc.nvrtcGetLTOIRSize, nvrtc.nvrtcGetLTOIR);
    }
    nvrtc.nvrtcDestroyProgram(&program);
    if (result == NVRTC_SUCCESS)
        return true;
    tool_fail(log, nvrtc.nvrtcGetErrorString(result), error);
    if (result == NVRTC_ERROR_INVALID_OPTION)
        error->code = ERR_BAD_ARGUMENT;
    return false;
}

bool source_compile(Source *source, Target target, Code *code, Error *error) {
    *code = (Code){.name = source->name,
                   .target = source->options.target.number ? source->options.target : target};
    if (!nvrtc_load(error) ||
        !process_run_tool(compilation_run, &(Compilation){source, code}, error))
        return false;
    Cubin cubin = {0};
    if (code->cubin.size && !cubin_open(code->cubin, &cubin, error))
        return false;
    code->executable = cubin.executable;
    code->target.virtual = !code->cubin.size;
    return true;
}

bool source_build_for_host(const Source *source, Str ptx, Str *image, Error *error) {
    HostHeader *headers = process_alloc(source->header_names.count * sizeof *headers);
    for (size_t i = 0; i < source->header_names.count; i++)
        headers[i] = (HostHeader){str_from(source->header_names.items[i]),
                                  str_from(source->header_texts.items[i])};
    HostName *names = process_alloc(source->expressions.count * sizeof *names);
    for (size_t i = 0; i < source->expressions.count; i++)
        names[i] =
            (HostName){str_from(source->expressions.items[i]), str_from(source->symbols.items[i])};
    HostInput build = {.file = str_from(source->name),
                       .source = str_from(source->text),
                       .ptx = ptx,
                       .headers = headers,
                       .header_count = source->header_names.count,
                       .options = source->options.nvrtc.items,
                       .option_count = source->options.nvrtc.count,
                       .names = names,
                       .name_count = source->expressions.count,
                       .toolkit_include = process_toolkit()->include};
    return host_build(&build, image, error);
}
