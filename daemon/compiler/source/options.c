#include "daemon/compiler/source/options.h"

#include "daemon/compiler/base/text.h"

typedef enum { FLAG, CHOICE, NUMBERS, MACRO, HEADER, ARCHITECTURE, PTXAS, REFUSED } OptionKind;

typedef struct {
    const char *spellings; /* the first is the one passed on */
    OptionKind kind;
    const char *detail; /* the choices, or the reason for a refusal */
    const char *linker; /* nvJitLink's name for it */
} Option;

#define BOOLEAN CHOICE, "true false"
#define NO_FILES \
    "the daemon's files are out of reach; name include folders to the client, or send `headers`"

static const Option nvrtc_options[] = {
    {"-D --define-macro", MACRO},
    {"-U --undefine-macro", MACRO},
    {"--pre-include -include", HEADER},
    {"--std -std", CHOICE, "c++03 c++11 c++14 c++17 c++20"},
    {"--gpu-architecture -arch", ARCHITECTURE},
    {"--relocatable-device-code -rdc", BOOLEAN},
    {"--device-c -dc", FLAG},
    {"--device-w -dw", FLAG},
    {"--dlink-time-opt -dlto", FLAG},
    {"--gen-opt-lto -gen-opt-lto", FLAG},
    {"--device-debug -G", FLAG, NULL, "-g"},
    {"--generate-line-info -lineinfo", FLAG, NULL, "-lineinfo"},
    {"--dopt -dopt", CHOICE, "on"},
    {"--Ofast-compile -Ofc", CHOICE, "0 min mid max"},
    {"--maxrregcount -maxrregcount", NUMBERS, NULL, "-maxrregcount"},
    {"--use_fast_math -use_fast_math", FLAG},
    {"--ftz -ftz", BOOLEAN},
    {"--prec-sqrt -prec-sqrt", BOOLEAN},
    {"--prec-div -prec-div", BOOLEAN},
    {"--fmad -fmad", BOOLEAN},
    {"--extra-device-vectorization -extra-device-vectorization", FLAG},
    {"--jump-table-density -jtd", NUMBERS},
    {"--device-stack-protector -device-stack-protector", BOOLEAN},
    {"--restrict -restrict", FLAG},
    {"--device-as-default-execution-space -default-device", FLAG},
    {"--device-int128 -device-int128", FLAG},
    {"--builtin-move-forward -builtin-move-forward", BOOLEAN},
    {"--builtin-initializer-list -builtin-initializer-list", BOOLEAN},
    {"--minimal -minimal", FLAG},
    {"--disable-warnings -w", FLAG},
    {"--diag-error -diag-error", NUMBERS},
    {"--diag-warn -diag-warn", NUMBERS},
    {"--diag-suppress -diag-suppress", NUMBERS},
    {"--brief-diagnostics -brief-diag", BOOLEAN},
    {"--display-error-number -err-no", FLAG},
    {"--no-display-error-number -no-err-no", FLAG},
    {"--optimization-info -opt-info", CHOICE, "inline"},
    {"--ptxas-options -Xptxas", PTXAS},
    {"-I --include-path", REFUSED, NO_FILES},
    {"-O --optimize", REFUSED, "device code is always optimised; see -G and -Xptxas=-O"},
    {NULL},
};

#define LOAD_CACHES CHOICE, "ca cg cs lu cv"
#define STORE_CACHES CHOICE, "wb cg cs wt"

static const Option ptxas_options[] = {
    {"--opt-level -O", CHOICE, "0 1 2 3"},
    {"--verbose -v", FLAG},
    {"--maxrregcount -maxrregcount", NUMBERS},
    {"--maxntid -maxntid", NUMBERS},
    {"--minnctapersm -minnctapersm", NUMBERS},
    {"--override-directive-values -override-directive-values", FLAG},
    {"--register-usage-level -regUsageLevel", NUMBERS},
    {"--def-load-cache -dlcm", LOAD_CACHES},
    {"--force-load-cache -flcm", LOAD_CACHES},
    {"--def-store-cache -dscm", STORE_CACHES},
    {"--force-store-cache -fscm", STORE_CACHES},
    {"--fmad -fmad", BOOLEAN},
    {"--allow-expensive-optimizations -allow-expensive-optimizations", BOOLEAN},
    {"--disable-warnings -w", FLAG},
    {"--warning-as-error -Werror", FLAG},
    {"--warn-on-spills -warn-spills", FLAG},
    {"--warn-on-local-memory-usage -warn-lmem-usage", FLAG},
    {"--warn-on-double-precision-use -warn-double-usage", FLAG},
    {NULL},
};

/* An option taken apart. `value.data` is NULL if it has none. */
typedef struct {
    const Option *option;
    Str value;
} Match;

static const Option *option_named(const Option *table, Str name) {
    for (; table->spellings; table++)
        if (text_among(name, table->spellings))
            return table;
    return NULL;
}

/* The value follows '=' or a space, or a one-letter name directly as in -DN=4 and -O3. */
static bool option_match(const Option *table, Str text, Match *match, Error *error) {
    Str name = {text.data, strcspn(process_copy(text), "= ")};
    *match = (Match){option_named(table, name)};
    if (match->option && name.size < text.size) {
        match->value = text_from(text, name.size + 1);
    } else if (!match->option && text.size > 2 && text_among((Str){text.data, 2}, "-D -U -I -O")) {
        *match = (Match){option_named(table, (Str){text.data, 2}), text_from(text, 2)};
    }
    if (!match->option)
        return fail(error, ERR_BAD_ARGUMENT, "it is not among the allowed options");
    if (match->option->kind == REFUSED)
        return fail(error, ERR_BAD_ARGUMENT, "it is not allowed: %s", match->option->detail);
    return true;
}

static bool match_check(const Match *match, Error *error) {
    const Option *option = match->option;
    if (option->kind == FLAG)
        return !match->value.data || fail(error, ERR_BAD_ARGUMENT, "it takes no value");
    if (!match->value.size)
        return fail(error, ERR_BAD_ARGUMENT, "it needs a value");
    if (option->kind == CHOICE && !text_among(match->value, option->detail))
        return fail(error, ERR_BAD_ARGUMENT, "the value is not one of: %s", option->detail);
    if (option->kind == NUMBERS && !text_made_of(match->value, TEXT_DIGITS ","))
        return fail(error, ERR_BAD_ARGUMENT, "the value is not a number");
    if (option->kind == MACRO && !text_made_of((Str){match->value.data, 1}, TEXT_IDENTIFIER))
        return fail(error, ERR_BAD_ARGUMENT, "the value does not begin with a macro's name");
    return text_is_one_line(match->value) ||
           fail(error, ERR_BAD_ARGUMENT, "the value contains a line break");
}

static const char *match_spell(const Match *match, const char *spellings) {
    int size = (int)strcspn(spellings, " ");
    bool joined = match->option->kind == FLAG || match->option->kind == MACRO;
    return process_format("%.*s%s%s", size, spellings, joined ? "" : "=",
                          process_copy(match->value));
}

/* As with nvcc, one value may hold several options, between commas or spaces. */
static bool ptxas_add(Str list, Options *options, Error *error) {
    char *state = NULL;
    for (char *word = strtok_r(process_copy(list), ", ", &state); word;
         word = strtok_r(NULL, ", ", &state)) {
        Match match;
        if (!option_match(ptxas_options, str_from(word), &match, error) ||
            !match_check(&match, error))
            return fail_within(error, "ptxas's '%.200s'", word);
        const char *spelled =
            process_format("-Xptxas=%s", match_spell(&match, match.option->spellings));
        words_add(&options->nvrtc, spelled);
        words_add(&options->linker, spelled);
    }
    return true;
}

static bool match_add(const Match *match, const Files *files, Options *options, Error *error) {
    const Option *option = match->option;
    if (option->kind == ARCHITECTURE)
        return target_parse(match->value, &options->target, error);
    if (option->kind == PTXAS)
        return ptxas_add(match->value, options, error);
    if (option->kind == HEADER && !files->can_ask &&
        !overlay_find(&files->given, process_copy(match->value)))
        return fail(error, ERR_BAD_ARGUMENT, "it must name one of the request's `headers`");
    words_add(&options->nvrtc, match_spell(match, option->spellings));
    if (option->linker)
        words_add(&options->linker, match_spell(match, option->linker));
    return true;
}

/* Takes the value from the next element, and says whether it did. A bare boolean is true. */
static bool match_complete(Match *match, Value next) {
    const Option *option = match->option;
    bool boolean = option->kind == CHOICE && text_among(str_from("true"), option->detail);
    Str text;
    bool taken = next && value_decode(next, FIELD_STR, &text, &(Error){0}) &&
                 (!boolean || text_among(text, option->detail));
    match->value = taken ? text : str_from(boolean ? "true" : "");
    return taken;
}

bool options_parse(msgpack_object_array given, const Files *files, Options *options, Error *error) {
    *options = (Options){0};
    for (uint32_t i = 0; i < given.size; i++) {
        Str text;
        Match match;
        if (!value_decode(&given.ptr[i], FIELD_STR, &text, error))
            return fail_within(error, "option %u", i);
        bool ok = option_match(nvrtc_options, text, &match, error);
        if (ok && !match.value.data && match.option->kind != FLAG)
            i += match_complete(&match, i + 1 < given.size ? &given.ptr[i + 1] : NULL);
        if (!ok || !match_check(&match, error) || !match_add(&match, files, options, error))
            return fail_within(error, "option '%.*s'", STR_ARG(text));
    }
    return true;
}
