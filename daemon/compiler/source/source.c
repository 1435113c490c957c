#include "daemon/compiler/source/source.h"

#include "daemon/common/instrumented.h"
#include "daemon/compiler/base/text.h"
#include "daemon/compiler/base/tool.h"
#include "daemon/compiler/binary/cubin.h"
#include "daemon/compiler/host/build.h"
#include "daemon/compiler/source/signatures.h"

static bool line_decode(Value value, const char **line, Error *error) {
    Str text;
    if (!value_decode(value, FIELD_STR, &text, error))
        return false;
    *line = process_copy(text);
    return (text.size && text_is_one_line(text)) ||
           fail(error, ERR_BAD_ARGUMENT, "it is empty or contains a line break");
}

bool source_decode(const BuildInput *input, const char *name, Words *missing, Source *source,
                   Error *error) {
    *source = (Source){.name = name, .text = process_copy_text(input->data)};
    if (strlen(source->text) != text_without_bom(input->data).size)
        return fail(error, ERR_BAD_ARGUMENT, "the source contains a NUL byte; it must be UTF-8");
    for (uint32_t i = 0; i < input->names.size; i++) {
        const char *expression;
        if (!line_decode(&input->names.ptr[i], &expression, error))
            return fail_within(error, "name expression %u", i);
        words_add(&source->expressions, expression);
    }
    if (!files_decode(input, missing, &source->files, error))
        return false;
    if (source->files.path)
        source->name = source->files.path;
    return options_parse(input->options, &source->files, &source->options, error);
}

/* NVRTC takes whatever lacks `__device__` for host code, which much real source does not expect. */
static bool source_refuse(const Source *source, const Compilation *compilation, Error *error) {
    static const char *const signs[] = {"host functions are not allowed", "calling a __host__",
                                        "calling a constexpr __host__"};
    const Words *options = &source->options.nvrtc;
    tool_fail(compilation->log, compilation->status, error);
    if (compilation->bad_option)
        error->code = ERR_BAD_ARGUMENT;
    bool would_help = false;
    for (size_t i = 0; i < COUNT_OF(signs); i++)
        would_help |= text_contains(compilation->log, signs[i]);
    if (would_help && !strstr(error->message, "-default-device") &&
        words_find(options, "--device-as-default-execution-space") == options->count)
        error_set(error, error->code,
                  "%s (the source has host code; the option -default-device compiles whatever "
                  "lacks __device__ for the device)",
                  process_copy(str_from(error->message)));
    return false;
}

static bool options_give_lines(const Words *options) {
    return words_find(options, "--generate-line-info") < options->count ||
           words_find(options, "--device-debug") < options->count;
}

bool source_compile(Source *source, Target target, bool typed, Code *code, Error *error) {
    Compilation compilation = {
        source, source->options.target.number ? source->options.target : target,
        .options = source->options.nvrtc, .expressions = source->expressions};
    if (is_instrumented() && !options_give_lines(&compilation.options))
        words_add(&compilation.options, "--generate-line-info");
    if (typed ? !signatures_compile(source, &compilation, error)
              : !compilation_run(&compilation, error))
        return false;
    process_log(compilation.log);
    if (!compilation.accepted)
        return source_refuse(source, &compilation, error);
    source->symbols = compilation.symbols;
    *code = (Code){source->name, compilation.cubin, compilation.ltoir, compilation.ptx,
                   .target = compilation.target};
    Cubin cubin = {0};
    if (code->cubin.size && !cubin_open(code->cubin, &cubin, error))
        return false;
    code->executable = cubin.executable;
    code->target.virtual = !code->cubin.size;
    return true;
}

bool source_build_for_host(const Source *source, Str ptx, Str *image, Error *error) {
    HostName *names = process_alloc(source->expressions.count * sizeof *names);
    for (size_t i = 0; i < source->expressions.count; i++)
        names[i] =
            (HostName){str_from(source->expressions.items[i]), str_from(source->symbols.items[i])};
    HostInput input = {.file = source->name,
                       .source = str_from(source->text),
                       .ptx = ptx,
                       .overlay = &source->files.given,
                       .folders = source->files.folders,
                       .options = source->options.nvrtc.items,
                       .option_count = source->options.nvrtc.count,
                       .names = names,
                       .name_count = source->expressions.count};
    return host_build(&input, image, error);
}
