#include "daemon/compiler/source/nvrtc.h"

#include <errno.h>
#include <nvrtc.h>

#include "daemon/compiler/base/tool.h"
#include "daemon/compiler/source/nvrtc_files.h"

#define PREAMBLE_FILE "kiln/preamble.h"

// clang-format off
#define NVRTC_ENTRIES(X) \
    X(nvrtcVersion) X(nvrtcGetErrorString) X(nvrtcCreateProgram) X(nvrtcDestroyProgram) \
    X(nvrtcAddNameExpression) X(nvrtcGetLoweredName) X(nvrtcCompileProgram) \
    X(nvrtcGetProgramLogSize) X(nvrtcGetProgramLog) X(nvrtcGetPTXSize) X(nvrtcGetPTX) \
    X(nvrtcGetCUBINSize) X(nvrtcGetCUBIN) X(nvrtcGetLTOIRSize) X(nvrtcGetLTOIR)
// clang-format on

static struct { NVRTC_ENTRIES(TOOL_MEMBER) } nvrtc;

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

static Str program_get(nvrtcProgram program, nvrtcResult (*get_size)(nvrtcProgram, size_t *),
                       nvrtcResult (*get)(nvrtcProgram, char *)) {
    size_t size = 0;
    if (get_size(program, &size) != NVRTC_SUCCESS || size == 0)
        return (Str){"", 0};
    char *data = process_alloc(size + 1);
    return (Str){data, get(program, data) == NVRTC_SUCCESS ? size : 0};
}

static nvrtcResult program_create(const Compilation *compilation, nvrtcProgram *program) {
    const Source *source = compilation->source;
    const char *const preamble_name = PREAMBLE_FILE;
    const char *text = compilation->appendix
                           ? process_format("%s\n\n%s", source->text, compilation->appendix)
                           : source->text;
    nvrtcResult result =
        nvrtc.nvrtcCreateProgram(program, text, source->name, compilation->preamble ? 1 : 0,
                                 &compilation->preamble, &preamble_name);
    for (size_t i = 0; result == NVRTC_SUCCESS && i < compilation->expressions.count; i++)
        result = nvrtc.nvrtcAddNameExpression(*program, compilation->expressions.items[i]);
    return result;
}

static nvrtcResult program_compile(nvrtcProgram program, Compilation *compilation) {
    const char *include = process_toolkit()->include;
    Words options = {0};
    words_add(&options, process_format("--gpu-architecture=%s", target_name(compilation->target)));
    /* Its cache belongs to the driver, which it would load. */
    words_add(&options, "--no-cache");
    words_add(&options, "--modify-stack-limit=false");
    const Words *folders = &compilation->source->files.folders;
    for (size_t i = 0; i < folders->count; i++)
        words_add(&options, process_format("--include-path=%s", folders->items[i]));
    words_add(&options, "--include-path=" OVERLAY_OWN);
    words_add(&options, process_format("--include-path=%s", include));
    words_add(&options, process_format("--include-path=%s/cccl", include));
    if (compilation->preamble)
        words_add(&options, "--pre-include=" PREAMBLE_FILE);
    words_extend(&options, &compilation->options);
    nvrtcResult result = nvrtc.nvrtcCompileProgram(program, (int)options.count, options.items);
    for (size_t i = 0; result == NVRTC_SUCCESS && i < compilation->expressions.count; i++) {
        const char *symbol = NULL;
        result = nvrtc.nvrtcGetLoweredName(program, compilation->expressions.items[i], &symbol);
        words_add(&compilation->symbols, process_copy(str_from(symbol)));
    }
    return result;
}

static bool program_run(void *context, Error *error) {
    Compilation *compilation = context;
    nvrtcProgram program = NULL;
    errno = 0;
    nvrtcResult result = program_create(compilation, &program);
    if (result == NVRTC_SUCCESS)
        result = program_compile(program, compilation);
    if (result == NVRTC_ERROR_OUT_OF_MEMORY || (result != NVRTC_SUCCESS && errno == ENOMEM))
        return fail_memory(error);
    compilation->accepted = result == NVRTC_SUCCESS;
    compilation->bad_option = result == NVRTC_ERROR_INVALID_OPTION;
    compilation->status = nvrtc.nvrtcGetErrorString(result);
    compilation->log =
        str_from(program_get(program, nvrtc.nvrtcGetProgramLogSize, nvrtc.nvrtcGetProgramLog).data);
    if (compilation->accepted) {
        compilation->ptx =
            str_from(program_get(program, nvrtc.nvrtcGetPTXSize, nvrtc.nvrtcGetPTX).data);
        compilation->cubin = program_get(program, nvrtc.nvrtcGetCUBINSize, nvrtc.nvrtcGetCUBIN);
        compilation->ltoir = program_get(program, nvrtc.nvrtcGetLTOIRSize, nvrtc.nvrtcGetLTOIR);
    } else {
        process_check_memory(compilation->log);
    }
    nvrtc.nvrtcDestroyProgram(&program);
    return true;
}

bool compilation_run(Compilation *compilation, Error *error) {
    if (!nvrtc_load(error))
        return false;
    nvrtc_files_show(&compilation->source->files);
    bool ran = process_run_tool(program_run, compilation, error);
    nvrtc_files_show(NULL);
    return ran;
}
