/* Command lines: one table gives a command its parsing and its --help. */
#include <ctype.h>
#include <getopt.h>
#include <math.h>

#include "client/cli/cli.h"

enum { OPTIONS_MAX = 48, OPERAND = 1, LONG_ONLY = 256, HELP_COLUMN = 26 };

static const char *device_text;
static bool help_wanted;

static const Option common_options[] = {
    {"socket", 0, OPTION_TEXT, (void *)&common.connect.socket, "PATH",
     "the daemon's socket; by default $KILN_SOCKET"},
    {"device", 0, OPTION_TEXT, (void *)&device_text, "INDEX", "the device to use"},
    {"isolated", 0, OPTION_FLAG, &common.connect.isolated, NULL, "use a worker of one's own"},
    {"json", 0, OPTION_FLAG, &common.json, NULL, "print JSON"},
    {"help", 'h', OPTION_FLAG, &help_wanted, NULL, "show this help"},
    {NULL},
};

void words_add(Words *words, const char *word) {
    words->items = (const char **)cli_resize((void *)words->items, words->count + 2, sizeof word);
    words->items[words->count++] = word;
    words->items[words->count] = NULL;
}

void words_free(Words *words) {
    free((void *)words->items);
    *words = (Words){0};
}

bool text_ends_with(const char *text, const char *ending) {
    size_t size = strlen(text);
    return size >= strlen(ending) && strcasecmp(text + size - strlen(ending), ending) == 0;
}

unsigned parse_counts(const char *text, const char *what, uint64_t *counts, unsigned most) {
    const char *at = text;
    for (unsigned count = 0; count < most && isdigit((unsigned char)*at);) {
        char *end;
        counts[count] = strtoull(at, &end, 10);
        if (counts[count++] > UINT32_MAX)
            cli_die(EXIT_USAGE, "%s: %s is more than %u", what, text, UINT32_MAX);
        if (!*end)
            return count;
        if (*end != ',' && *end != 'x')
            break;
        at = end + 1;
    }
    if (most == 1)
        cli_die(EXIT_USAGE, "%s: '%s' is not a whole number of 0 or more", what, text);
    cli_die(EXIT_USAGE, "%s: '%s' is not 1 to %u whole numbers, such as 32,8", what, text, most);
}

uint64_t parse_count(const char *text, const char *what) {
    uint64_t count;
    parse_counts(text, what, &count, 1);
    return count;
}

double parse_number(const char *text, const char *what) {
    char *end;
    double number = strtod(text, &end);
    if (end == text || *end || !isfinite(number))
        cli_die(EXIT_USAGE, "%s: '%s' is not a finite number", what, text);
    return number;
}

unsigned parse_choice(const char *text, const char *what, const char *const *choices,
                      size_t count) {
    unsigned index;
    Error error;
    if (!value_choose(str_from(text), what, choices, count, &index, &error))
        cli_die(EXIT_USAGE, "%s", error.message);
    return index;
}

static uint64_t parse_time(const char *text, const char *what) {
    static const struct {
        const char *name;
        double ms;
    } units[] = {{"ms", 1}, {"s", 1e3}, {"min", 60e3}, {"h", 3600e3}};
    char *unit;
    double number = strtod(text, &unit);
    for (size_t i = 0; i < COUNT_OF(units); i++) {
        double ms = number * units[i].ms;
        if (strcmp(unit, units[i].name) == 0 && ms >= 1 && ms <= UINT32_MAX)
            return (uint64_t)llround(ms);
    }
    cli_die(EXIT_USAGE, "%s: '%s' is not a time such as 500ms, 2s or 3min", what, text);
}

static void option_apply(const Option *option, const char *text) {
    CLEANUP(pointer_free) char *what = cli_format("--%s", option->name);
    switch (option->type) {
    case OPTION_FLAG:
        *(bool *)option->target = true;
        break;
    case OPTION_TEXT:
        *(const char **)option->target = text;
        break;
    case OPTION_WORDS:
        words_add(option->target, text);
        break;
    case OPTION_COUNT:
        *(uint64_t *)option->target = parse_count(text, what);
        break;
    case OPTION_NUMBER:
        *(double *)option->target = parse_number(text, what);
        break;
    case OPTION_TIME:
        *(uint64_t *)option->target = parse_time(text, what);
        break;
    }
}

static void options_print(const char *heading, const Option *options) {
    printf("\n%s:\n", heading);
    for (const Option *option = options; option->name; option++) {
        int width = option->letter ? printf("  -%c, ", option->letter) : printf("      ");
        width += printf("--%s %s", option->name, option->value_name ? option->value_name : "");
        printf("%*s %s\n", width < HELP_COLUMN ? HELP_COLUMN - width : 0, "", option->help);
    }
}

void options_print_common(void) {
    options_print("Options of every command", common_options);
}

static _Noreturn void help_print(const Usage *usage) {
    printf("Usage: kiln %s\n\n%s\n", usage->synopsis, usage->description);
    if (usage->options)
        options_print("Options", usage->options);
    options_print_common();
    _exit(fflush(stdout) ? EXIT_FAILED : EXIT_OK);
}

/* Option tables in getopt's terms. */
typedef struct {
    const Option *options[OPTIONS_MAX];
    struct option longs[OPTIONS_MAX + 1];
    char letters[2 * OPTIONS_MAX + 3];
    int count;
} Grammar;

static void grammar_add(Grammar *grammar, const Option *options) {
    for (const Option *option = options; option && option->name; option++) {
        if (grammar->count == OPTIONS_MAX)
            abort();
        bool valued = option->type != OPTION_FLAG;
        int key = option->letter ? option->letter : LONG_ONLY + grammar->count;
        grammar->longs[grammar->count] = (struct option){option->name, valued, NULL, key};
        grammar->options[grammar->count++] = option;
        char *end = strchr(grammar->letters, '\0');
        end[0] = option->letter;
        end[1] = option->letter && valued ? ':' : '\0';
    }
}

static bool is_negative_number(const char *word) {
    return word[0] == '-' && (isdigit((unsigned char)word[1]) || word[1] == '.');
}

/* Applies options up to the next operand and returns its index, or `argc` if there is none. */
static int grammar_scan(const Grammar *grammar, int argc, char **argv, bool *options_ended) {
    while (optind < argc && !*options_ended && !is_negative_number(argv[optind])) {
        const char *word = argv[optind];
        int key = getopt_long(argc, argv, grammar->letters, grammar->longs, NULL);
        if (key == OPERAND)
            return optind - 1;
        *options_ended = key == -1;
        if (key == ':')
            cli_die(EXIT_USAGE, "%s needs a value", word);
        if (key == '?')
            cli_die(EXIT_USAGE, "unknown or ambiguous option %s; try --help", word);
        for (int i = 0; i < grammar->count; i++)
            if (grammar->longs[i].val == key)
                option_apply(grammar->options[i], optarg);
    }
    return optind < argc ? optind++ : argc;
}

int options_parse_leading(int argc, char **argv) {
    Grammar grammar = {.letters = "-:"};
    grammar_add(&grammar, common_options);
    bool options_ended = false;
    return grammar_scan(&grammar, argc, argv, &options_ended);
}

Words options_parse(const Usage *usage, int argc, char **argv) {
    Grammar grammar = {.letters = "-:"};
    grammar_add(&grammar, usage->options);
    grammar_add(&grammar, common_options);
    optind = 0;
    getopt_long(1, argv, grammar.letters, grammar.longs, NULL); /* starts getopt afresh */
    Words operands = {0};
    bool options_ended = false;
    for (int at; (at = grammar_scan(&grammar, argc, argv, &options_ended)) < argc;)
        words_add(&operands, argv[at]);
    if (help_wanted)
        help_print(usage);
    if (operands.count < usage->operands_min || operands.count > usage->operands_max)
        cli_die(EXIT_USAGE, "usage: kiln %s\nTry 'kiln %s --help'.", usage->synopsis, argv[0]);
    common.connect.pick_device = device_text != NULL;
    common.connect.device = device_text ? (uint32_t)parse_count(device_text, "--device") : 0;
    return operands;
}
