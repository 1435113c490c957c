/*
 * A probe is a name expression that instantiates a declared template with a kernel's type. NVRTC
 * answers it with a mangled symbol, which holds that type with every typedef resolved. The template
 * has no definition, so the module gains no code.
 */
#include "daemon/compiler/source/signatures.h"

#include "daemon/compiler/base/symbol.h"
#include "daemon/compiler/base/text.h"

#define PROBE "__kiln_signature"
#define PREAMBLE "template <class> __global__ void " PROBE "();\n"
/* The file that NVRTC's messages name when an expression is wrong. */
#define EXPRESSION_FILE "__nv_name_map"

/* NVRTC stops after 100 errors, and the search for namespaces provokes one for each kernel. */
enum { SCOPES_AT_ONCE = 64 };

/* Kernels by symbol, and for each an expression that names it. */
typedef struct {
    Words symbols, expressions;
} Questions;

static void questions_add(Questions *questions, const char *symbol, const char *expression) {
    words_add(&questions->symbols, symbol);
    words_add(&questions->expressions, expression);
}

static void probes_add(Compilation *compilation, const Words *expressions) {
    compilation->preamble = PREAMBLE;
    for (size_t i = 0; i < expressions->count; i++)
        words_add(&compilation->expressions,
                  process_format(PROBE "<decltype(*(%s))>", expressions->items[i]));
}

/* The probes are the compilation's last expressions. Each is "void PROBE<void (&)(LIST)>()". */
static void answers_keep(Source *source, const Words *symbols, const Compilation *compilation) {
    const char **answers = compilation->symbols.items + compilation->symbols.count - symbols->count;
    for (size_t i = 0; i < symbols->count; i++) {
        CLEANUP(pointer_free) char *answer = symbol_signature(str_from(answers[i]));
        Str list = str_from(answer);
        if (!text_take(&list, "void " PROBE "<void (&)"))
            continue;
        list.size -= strlen(">()");
        words_add(&source->typed_kernels, symbols->items[i]);
        words_add(&source->parameter_lists, process_copy(list));
    }
}

/* The name that follows a `__global__`: the first that opens a list and is no attribute. */
static const char *kernel_name_after(Str text) {
    for (Str word = {0}; text.size && !strchr("{;", *text.data);) {
        size_t size = strspn(text.data, TEXT_IDENTIFIER);
        if (*text.data == '(' && word.size && !text_begins(word, "__"))
            return process_copy(word);
        if (size || !strchr(" \t\r\n", *text.data))
            word = (Str){text.data, size};
        text = text_from(text, size ? size : 1);
    }
    return NULL;
}

/* Skims the text. A kernel that it misses, or a name that is none, only costs another run. */
static Words kernels_guess(const char *text) {
    static const char mark[] = "__global__";
    Words names = {0};
    const Str whole = str_from(text);
    const char *at = strstr(text, "extern \"C\"");
    for (const char *previous = at; at && (at = strstr(at, mark)); previous = at += strlen(mark)) {
        const char *start = at;
        while (start > previous && !strchr(";{}", start[-1]))
            start--;
        const char *line = at;
        while (line > previous && line[-1] != '\n')
            line--;
        Str before = {line, (size_t)(at - line)};
        const char *name = kernel_name_after(text_from(whole, (size_t)(at - text)));
        if (name && !text_contains((Str){start, (size_t)(at - start)}, "template") &&
            !text_contains(before, "//") && !text_contains(before, "#"))
            words_add(&names, name);
    }
    return names;
}

bool signatures_compile(Source *source, Compilation *compilation, Error *error) {
    Words names = kernels_guess(source->text);
    Words asked = {0};
    for (size_t i = 0; i < names.count; i++)
        words_add(&asked, process_format("::%s", names.items[i]));
    words_extend(&asked, &source->expressions);
    if (!asked.count)
        return compilation_run(compilation, error);

    Compilation probing = *compilation;
    probing.expressions = (Words){0};
    words_extend(&probing.expressions, &compilation->expressions);
    probes_add(&probing, &asked);
    if (!compilation_run(&probing, error))
        return false;
    if (text_contains(probing.log, EXPRESSION_FILE))
        return compilation_run(compilation, error);
    *compilation = probing;
    if (!probing.accepted)
        return true;
    compilation->symbols.count = source->expressions.count;
    words_extend(&names, &compilation->symbols);
    answers_keep(source, &names, &probing);
    return true;
}

/* A run that makes as little code as NVRTC allows, in a dialect that has `decltype`. */
static Compilation inquiry_of(const Source *source, Target target) {
    Compilation inquiry = {source, target};
    inquiry.target.virtual = true;
    for (size_t i = 0; i < source->options.nvrtc.count; i++) {
        const char *option = source->options.nvrtc.items[i];
        if (!text_among(str_from(option), "--dlink-time-opt --gen-opt-lto"))
            words_add(&inquiry.options, strcmp(option, "--std=c++03") ? option : "--std=c++11");
    }
    words_add(&inquiry.options, "-fdevice-syntax-only");
    return inquiry;
}

static bool questions_ask(Source *source, Target target, const Questions *questions, bool *answered,
                          Error *error) {
    Compilation inquiry = inquiry_of(source, target);
    probes_add(&inquiry, &questions->expressions);
    if (questions->symbols.count && !compilation_run(&inquiry, error))
        return false;
    *answered = inquiry.accepted || !questions->symbols.count;
    if (inquiry.accepted)
        answers_keep(source, &questions->symbols, &inquiry);
    return true;
}

/*
 * Finds the namespaces of `extern "C"` kernels. Such a name means one thing in every namespace, so
 * a variable of that name clashes with the kernel, and the error gives the kernel's full name.
 */
static bool scopes_find(const Source *source, Target target, const char **symbols, size_t count,
                        Questions *questions, Error *error) {
    Compilation inquiry = inquiry_of(source, target);
    inquiry.appendix = "";
    for (size_t i = 0; i < count; i++)
        inquiry.appendix =
            process_format("%snamespace __kiln { extern \"C\" __device__ int %s; }\n",
                           inquiry.appendix, symbols[i]);
    if (!compilation_run(&inquiry, error))
        return false;
    static const char mark[] = "incompatible with previous \"";
    for (const char *at = inquiry.log.data; (at = strstr(at, mark));) {
        at += strlen(mark);
        char *name = process_copy((Str){at, strcspn(at, "\"")});
        const char *colon = strrchr(name, ':');
        questions_add(questions, colon ? colon + 1 : name, process_format("::%s", name));
    }
    return true;
}

bool signatures_complete(Source *source, Target target, const Words *kernels, Error *error) {
    Questions global = {0};
    Questions scoped = {0};
    Words unmangled = {0};
    for (size_t i = 0; i < kernels->count; i++) {
        const char *symbol = kernels->items[i];
        size_t named = words_find(&source->symbols, symbol);
        if (signatures_find(source, str_from(symbol)))
            continue;
        if (!text_begins(str_from(symbol), "_Z")) {
            words_add(&unmangled, symbol);
            questions_add(&global, symbol, process_format("::%s", symbol));
        } else if (named < source->symbols.count) {
            questions_add(&global, symbol, source->expressions.items[named]);
            questions_add(&scoped, symbol, source->expressions.items[named]);
        }
    }
    bool answered = false;
    bool ok = questions_ask(source, target, &global, &answered, error);
    for (size_t i = 0; ok && !answered && i < unmangled.count; i += SCOPES_AT_ONCE)
        ok = scopes_find(source, target, unmangled.items + i,
                         min_u64(SCOPES_AT_ONCE, unmangled.count - i), &scoped, error);
    if (!ok || (!answered && !questions_ask(source, target, &scoped, &answered, error)))
        return false;
    if (!answered)
        process_log(str_from(process_format(
            "%s: warning: the parameter types of its kernels could not be determined, so "
            "arrays will not be checked against them\n",
            source->name)));
    return true;
}

const char *signatures_find(const Source *source, Str symbol) {
    size_t index = words_find(&source->typed_kernels, process_copy(symbol));
    return index < source->typed_kernels.count ? source->parameter_lists.items[index] : NULL;
}
