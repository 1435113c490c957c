#include "daemon/supervisor/config/text.h"

#include <pwd.h>
#include <stdio.h>

#define NAME_LETTERS "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_"

typedef struct {
    const char *open, *close;
    bool literal;
} Quotes;

/* Word processors and chat programs turn straight quotes into curly ones. */
static const Quotes *quotes_find(const char *text) {
    static const Quotes kinds[] = {
        {"\"", "\""}, {"'", "'", true}, {"\u201c", "\u201d"}, {"\u2018", "\u2019", true}};
    for (size_t i = 0; i < COUNT_OF(kinds); i++)
        if (!strncmp(text, kinds[i].open, strlen(kinds[i].open)))
            return &kinds[i];
    return NULL;
}

/* How many bytes at the start of `text` are a quoted string, quotes included; 0 if none are. */
static size_t text_quoted_size(const char *text) {
    const Quotes *quotes = quotes_find(text);
    const char *end = quotes ? strstr(text + strlen(quotes->open), quotes->close) : NULL;
    return end ? (size_t)(end - text) + strlen(quotes->close) : 0;
}

bool text_is_in_quotes(const char *text) {
    return quotes_find(text) && !text_quoted_size(text);
}

static char *text_check(char *text, Error *error) {
    if (!text)
        (void)fail_memory(error);
    return text;
}

/* Writes the value of the variable that follows a `$`, and moves `*text` past its name. */
static bool variable_write(const char **text, FILE *out, Error *error) {
    bool braced = **text == '{';
    const char *start = *text + braced;
    size_t size = strspn(start, NAME_LETTERS);
    if (!size || (braced && start[size] != '}'))
        return fail(error, ERR_BAD_ARGUMENT,
                    "expected $NAME or ${NAME}; put the path in single quotes to keep a $");
    CLEANUP(pointer_free) char *name = strndup(start, size);
    if (!name)
        return fail_memory(error);
    const char *value = getenv(name);
    if (!value || !*value)
        return fail(error, ERR_BAD_ARGUMENT,
                    "$%.100s is not set in the daemon's environment; put the path in single "
                    "quotes to keep a $",
                    name);
    fputs(value, out);
    *text = start + size + braced;
    return true;
}

static char *variables_expand(const char *text, Error *error) {
    char *expanded = NULL;
    size_t size = 0;
    FILE *out = open_memstream(&expanded, &size);
    if (!out)
        return text_check(NULL, error);
    bool sound = true;
    while (sound && *text) {
        char letter = *text++;
        if (letter == '$')
            sound = variable_write(&text, out, error);
        else
            fputc(letter, out);
    }
    if (fclose(out) == 0 ? sound : fail_memory(error))
        return expanded;
    free(expanded);
    return NULL;
}

char *text_from_file(const char *text, bool is_path, Error *error) {
    const Quotes *quotes = quotes_find(text);
    Str value = {text, strlen(text)};
    if (quotes ? text_quoted_size(text) != value.size : value.size && text[value.size - 1] == '"') {
        error_set(error, ERR_BAD_ARGUMENT, "quotes must enclose the whole value: %.100s", text);
        return NULL;
    }
    if (quotes)
        value = (Str){text + strlen(quotes->open),
                      value.size - strlen(quotes->open) - strlen(quotes->close)};
    char *bare = text_check(strndup(value.data, value.size), error);
    if (!bare || !is_path || (quotes && quotes->literal))
        return bare;
    char *expanded = variables_expand(bare, error);
    free(bare);
    return expanded;
}

/* An empty name stands for the daemon's own user. */
static const char *home_find(const char *name) {
    const char *home = *name ? NULL : getenv("HOME");
    if (home && *home == '/')
        return home;
    const struct passwd *user = *name ? getpwnam(name) : getpwuid(geteuid());
    return user ? user->pw_dir : NULL;
}

char *path_expand_home(const char *path, Error *error) {
    if (*path != '~')
        return text_check(strdup(path), error);
    size_t size = strcspn(path, "/");
    CLEANUP(pointer_free) char *name = text_check(strndup(path + 1, size - 1), error);
    if (!name)
        return NULL;
    const char *home = home_find(name);
    if (!home) {
        error_set(error, ERR_BAD_ARGUMENT, "there is no home folder for ~%.100s; give a full path",
                  name);
        return NULL;
    }
    char *expanded = NULL;
    return text_check(asprintf(&expanded, "%s%s", home, path + size) < 0 ? NULL : expanded, error);
}
