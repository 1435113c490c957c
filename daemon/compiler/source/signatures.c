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

/* NVRTC stops after 100 errors, and declarations_find provokes two for each kernel. */
enum { DECLARATIONS_AT_ONCE = 40 };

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

/* The probes are the compilation's last expressions. Each answer is "void PROBE<TYPE>()". */
static void answers_keep(Source *source, const Words *symbols, const Compilation *compilation) {
    const char **answers = compilation->symbols.items + compilation->symbols.count - symbols->count;
    for (size_t i = 0; i < symbols->count; i++) {
        CLEANUP(pointer_free) char *answer = symbol_signature(str_from(answers[i]));
        Str type = str_from(answer);
        if (!text_take(&type, "void " PROBE "<") || !text_take_end(&type, ">()"))
            continue;
        /* A kernel is "void (&)(LIST)", of which the list is kept. */
        text_take(&type, "void (&)");
        words_add(&source->typed_symbols, symbols->items[i]);
        words_add(&source->types, process_copy(type));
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
        if (!text_among(str_from(option),
                        "--dlink-time-opt --gen-opt-lto --brief-diagnostics=true"))
            words_add(&inquiry.options, strcmp(option, "--std=c++03") ? option : "--std=c++11");
    }
    words_add(&inquiry.options, "-fdevice-syntax-only");
    return inquiry;
}

/*
 * One faulty probe spoils a whole run, so those that the log quotes are left out of the next. The
 * symbols of the kernels that got no answer are added to `failed`.
 */
static bool questions_ask(Source *source, Target target, Questions questions, Words *failed,
                          Error *error) {
    while (questions.symbols.count) {
        Compilation inquiry = inquiry_of(source, target);
        probes_add(&inquiry, &questions.expressions);
        if (!compilation_run(&inquiry, error))
            return false;
        if (inquiry.accepted) {
            answers_keep(source, &questions.symbols, &inquiry);
            return true;
        }
        Questions rest = {0};
        for (size_t i = 0; i < questions.symbols.count; i++)
            if (!text_contains(inquiry.log, inquiry.expressions.items[i]))
                questions_add(&rest, questions.symbols.items[i], questions.expressions.items[i]);
            else
                words_add(failed, questions.symbols.items[i]);
        if (rest.symbols.count == questions.symbols.count) {
            words_extend(failed, &rest.symbols);
            return true;
        }
        questions = rest;
    }
    return true;
}

/*
 * Finds `extern "C"` kernels that are in a namespace or share their name with other functions. Such
 * a symbol means one function everywhere, so a second definition is an error, and its message has
 * the first one's full name, with its parameters if the name is overloaded.
 */
static bool declarations_find(const Source *source, Target target, const char **symbols,
                              size_t count, Questions *questions, Error *error) {
    Compilation inquiry = inquiry_of(source, target);
    inquiry.appendix = "";
    for (size_t i = 0; i < count; i++)
        inquiry.appendix = process_format(
            "%snamespace __kiln { extern \"C\" __global__ void %s(struct Other *) {} }\n",
            inquiry.appendix, symbols[i]);
    if (!compilation_run(&inquiry, error))
        return false;
    for (Str log = inquiry.log; log.size;) {
        Str line = text_split(&log, '\n');
        if (!text_contains(line, "\" has already been defined"))
            continue;
        text_split(&line, '"');
        Str list = text_split(&line, '"');
        const char *name = process_copy(text_split(&list, '('));
        const char *colon = strrchr(name, ':');
        const char *cast = list.size ? process_format("(void (*)(%s)", process_copy(list)) : "";
        questions_add(questions, colon ? colon + 1 : name, process_format("%s::%s", cast, name));
    }
    return true;
}

bool signatures_complete(Source *source, Target target, const Words *kernels, const Words *globals,
                         Error *error) {
    Questions plain = {0};
    for (size_t i = 0; i < kernels->count; i++) {
        const char *symbol = kernels->items[i];
        size_t named = words_find(&source->symbols, symbol);
        if (signatures_find(source, str_from(symbol)))
            continue;
        if (named < source->symbols.count)
            questions_add(&plain, symbol, source->expressions.items[named]);
        else if (!text_begins(str_from(symbol), "_Z"))
            questions_add(&plain, symbol, process_format("::%s", symbol));
    }
    for (size_t i = 0; i < globals->count; i++) {
        Str symbol = str_from(globals->items[i]);
        CLEANUP(pointer_free) char *name = symbol_source_name(symbol);
        /* A function's static variable cannot be named from outside. */
        if (name && !text_begins(symbol, "_ZZ") && !signatures_find(source, symbol))
            questions_add(&plain, symbol.data, process_format("&::%s", name));
    }
    Words unanswered = {0};
    Words hidden = {0};
    Words failed = {0};
    Questions declared = {0};
    bool ok = questions_ask(source, target, plain, &unanswered, error);
    for (size_t i = 0; i < unanswered.count; i++)
        if (words_find(kernels, unanswered.items[i]) < kernels->count)
            words_add(&hidden, unanswered.items[i]);
    for (size_t i = 0; ok && i < hidden.count; i += DECLARATIONS_AT_ONCE)
        ok = declarations_find(source, target, hidden.items + i,
                               min_u64(DECLARATIONS_AT_ONCE, hidden.count - i), &declared, error);
    ok = ok && questions_ask(source, target, declared, &failed, error);
    for (size_t i = 0; i < failed.count; i++)
        process_log(str_from(process_format(
            "%s: warning: the parameter types of '%s' could not be determined, so its arguments "
            "are checked for size and kind only\n",
            source->name, failed.items[i])));
    return ok;
}

const char *signatures_find(const Source *source, Str symbol) {
    size_t index = words_find(&source->typed_symbols, process_copy(symbol));
    return index < source->typed_symbols.count ? source->types.items[index] : NULL;
}
