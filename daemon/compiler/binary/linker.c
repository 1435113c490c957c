#include "daemon/compiler/binary/linker.h"

#include <errno.h>
#include <nvJitLink.h>

#include "daemon/compiler/base/text.h"
#include "daemon/compiler/base/tool.h"

// clang-format off
#define LINKER_ENTRIES(X) \
    X(nvJitLinkCreate) X(nvJitLinkDestroy) X(nvJitLinkAddData) X(nvJitLinkComplete) \
    X(nvJitLinkGetLinkedCubinSize) X(nvJitLinkGetLinkedCubin) \
    X(nvJitLinkGetLinkedPtxSize) X(nvJitLinkGetLinkedPtx) \
    X(nvJitLinkGetErrorLogSize) X(nvJitLinkGetErrorLog) \
    X(nvJitLinkGetInfoLogSize) X(nvJitLinkGetInfoLog)
// clang-format on

static struct { LINKER_ENTRIES(TOOL_MEMBER) } linker;

#define STAND_INS "<bound symbols>"

typedef struct {
    const Linkage *linkage;
    bool lto, to_ptx;
    Str output;
} Pass;

static Str handle_text(nvJitLinkHandle handle,
                       nvJitLinkResult (*get_size)(nvJitLinkHandle, size_t *),
                       nvJitLinkResult (*get)(nvJitLinkHandle, char *)) {
    size_t size = 0;
    if (!handle || get_size(handle, &size) != NVJITLINK_SUCCESS || size == 0)
        return str_from("");
    char *text = process_alloc(size + 1);
    return str_from(get(handle, text) == NVJITLINK_SUCCESS ? text : "");
}

static Str handle_cubin(nvJitLinkHandle handle) {
    size_t size = 0;
    if (linker.nvJitLinkGetLinkedCubinSize(handle, &size) != NVJITLINK_SUCCESS)
        return (Str){0};
    char *data = process_alloc(size);
    return (Str){data,
                 linker.nvJitLinkGetLinkedCubin(handle, data) == NVJITLINK_SUCCESS ? size : 0};
}

static nvJitLinkResult handle_add(nvJitLinkHandle handle, const Code *code) {
    nvJitLinkInputType type = NVJITLINK_INPUT_PTX;
    Str data = {code->ptx.data, code->ptx.size + 1};
    if (code->cubin.size) {
        type = NVJITLINK_INPUT_CUBIN;
        data = code->cubin;
    } else if (code_is_lto(code)) {
        type = code->ltoir.size ? NVJITLINK_INPUT_LTOIR : NVJITLINK_INPUT_FATBIN;
        data = code->ltoir.size ? code->ltoir : code->fatbin;
    }
    return linker.nvJitLinkAddData(handle, type, data.data, data.size, code->name);
}

/* Each is one byte, whatever its declarations say, and yields to a real definition. */
static Code stand_ins(const Words *names) {
    static const char header[] = ".version 6.3\n.target sm_75\n.address_size 64\n";
    static const char before[] = ".common .global .b8 ";
    static const char after[] = "[1];\n";
    size_t size = sizeof header;
    for (size_t i = 0; i < names->count; i++)
        size += sizeof before + strlen(names->items[i]) + sizeof after;
    char *text = process_alloc(size);
    char *end = stpcpy(text, header);
    for (size_t i = 0; i < names->count; i++)
        end = stpcpy(stpcpy(stpcpy(end, before), names->items[i]), after);
    return (Code){.name = STAND_INS, .ptx = str_from(text)};
}

static nvJitLinkResult pass_link(const Pass *pass, nvJitLinkHandle *handle) {
    const Linkage *linkage = pass->linkage;
    Words options = {0};
    words_add(&options, process_format("-arch=%s", target_name(linkage->target)));
    words_add(&options, "-no-cache");
    if (pass->lto)
        words_add(&options, "-lto");
    if (pass->to_ptx)
        words_add(&options, "-ptx");
    words_extend(&options, &linkage->options);
    nvJitLinkResult result = linker.nvJitLinkCreate(handle, (uint32_t)options.count, options.items);
    for (size_t i = 0; result == NVJITLINK_SUCCESS && i < linkage->input_count; i++)
        result = handle_add(*handle, &linkage->inputs[i]);
    if (result == NVJITLINK_SUCCESS && linkage->bound.count && !pass->to_ptx) {
        Code code = stand_ins(&linkage->bound);
        result = handle_add(*handle, &code);
    }
    return result == NVJITLINK_SUCCESS ? linker.nvJitLinkComplete(*handle) : result;
}

/* Some errors are printed instead of logged. The size of a stand-in is no error. */
static Str handle_errors(nvJitLinkHandle handle) {
    Str logged = handle_text(handle, linker.nvJitLinkGetErrorLogSize, linker.nvJitLinkGetErrorLog);
    Str rest = str_from(process_format("%s\n%s", process_take_output().data, logged.data));
    char *errors = process_alloc(rest.size + 2);
    char *end = errors;
    while (rest.size) {
        Str line = text_split(&rest, '\n');
        text_take(&line, "@E@");
        if (line.size &&
            !(text_contains(line, "Size doesn't match") && text_contains(line, STAND_INS))) {
            end = mempcpy(end, line.data, line.size);
            *end++ = '\n';
        }
    }
    return str_from(errors);
}

/* nvJitLink reports success after some errors, such as declarations that disagree. */
static bool pass_run(void *context, Error *error) {
    Pass *pass = context;
    nvJitLinkHandle handle = NULL;
    nvJitLinkResult result = pass_link(pass, &handle);
    if (result != NVJITLINK_SUCCESS && errno == ENOMEM)
        return fail_memory(error);
    Str info = handle_text(handle, linker.nvJitLinkGetInfoLogSize, linker.nvJitLinkGetInfoLog);
    Str errors = handle_errors(handle);
    bool ok = result == NVJITLINK_SUCCESS && !text_contains(errors, "error   :");
    if (ok && pass->to_ptx)
        pass->output =
            handle_text(handle, linker.nvJitLinkGetLinkedPtxSize, linker.nvJitLinkGetLinkedPtx);
    else if (ok)
        pass->output = handle_cubin(handle);
    if (handle)
        linker.nvJitLinkDestroy(&handle);
    if (!pass->to_ptx || !ok) {
        process_log(info);
        process_log(errors);
    }
    return pass->output.size ||
           tool_fail(errors, process_format("nvJitLink failed with status %d", result), error);
}

bool linker_run(const Linkage *linkage, Code *linked, Error *error) {
    static const char *const names[] = {LINKER_ENTRIES(TOOL_NAME)};
    size_t lto_count = 0;
    for (size_t i = 0; i < linkage->input_count; i++)
        lto_count += code_is_lto(&linkage->inputs[i]);
    Pass cubin = {linkage, .lto = lto_count > 0};
    /* Only PTX tells integer parameters from floats, and one pass does not give both forms. */
    Pass ptx = {linkage, .lto = true, .to_ptx = true};
    if (!tool_load("libnvJitLink.so.13", names, COUNT_OF(names), &linker, error) ||
        !process_run_tool(pass_run, &cubin, error) ||
        (lto_count == linkage->input_count && !process_run_tool(pass_run, &ptx, error)))
        return false;
    *linked = (Code){
        .cubin = cubin.output, .ptx = ptx.output, .target = linkage->target, .executable = true};
    return true;
}
