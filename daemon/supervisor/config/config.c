#include "daemon/supervisor/config/keys.h"

#include <errno.h>
#include <ini.h>
#include <libgen.h>
#include <limits.h>
#include <stdio.h>

#include "daemon/supervisor/config/text.h"

/* Debian's inih lets a program raise the limit of 200 bytes a line; others fix it when built. */
extern int ini_max_line __attribute__((weak));
/* Comments are removed here instead, since inih would also find them between quotes. */
extern bool ini_allow_inline_comments __attribute__((weak));

/* Sets of keys, as bits by their place in the table. */
typedef uint64_t KeySet;

typedef struct {
    Config *config;
    KeySet from_file, from_flags;
    FILE *file;
    const char *folder;
    int line;
    bool failed;
    Error *error;
} Loader;

static KeySet key_bit(const Key *key) {
    return (KeySet)1 << (key - config_keys);
}

/* No name stands in two sections. */
static const Key *key_find(const char *name) {
    for (const Key *key = config_keys; key->name; key++)
        if (!strcmp(key->name, name))
            return key;
    return NULL;
}

static const Key *key_find_flag(Str name) {
    for (const Key *key = config_keys; key->name; key++) {
        char flag[KEY_FLAG_SIZE];
        key_flag(key, flag);
        if (str_is(name, flag))
            return key;
    }
    return NULL;
}

static bool fail_unknown_key(Error *error, const char *section) {
    char names[ERROR_MESSAGE_SIZE / 2] = "";
    size_t size = 0;
    for (const Key *key = config_keys; key->name && size < sizeof names; key++)
        if (!strcmp(key->section, section))
            size += (size_t)snprintf(names + size, sizeof names - size, ", %s", key->name);
    if (size)
        return fail(error, ERR_BAD_ARGUMENT, "unknown key; [%s] has %s", section, names + 2);
    return fail(error, ERR_BAD_ARGUMENT,
                "unknown key, outside the sections [daemon], [limits], [quota] and [warm]");
}

static bool entry_apply(Loader *loader, const char *section, const char *name, const char *value) {
    const Key *key = key_find(name);
    if (!key)
        return fail_unknown_key(loader->error, section);
    if (strcmp(key->section, section) != 0)
        return fail(loader->error, ERR_BAD_ARGUMENT, "belongs in [%s]%s%s%s", key->section,
                    *section ? ", not in [" : "", section, *section ? "]" : "");
    if ((loader->from_file & key_bit(key)) && key->type != KEY_SOURCES && key->type != KEY_FFTS)
        return fail(loader->error, ERR_BAD_ARGUMENT, "set twice");
    loader->from_file |= key_bit(key);
    bool is_path = key->type == KEY_PATH || key->type == KEY_SOURCES;
    CLEANUP(pointer_free) char *text = text_from_file(value, is_path, loader->error);
    return text && key_set(key, loader->config, text, loader->folder, loader->error);
}

static int entry_handle(void *context, const char *section, const char *name, const char *value) {
    Loader *loader = context;
    if (!entry_apply(loader, section, name, value)) {
        error_prefix(loader->error, "%.100s", name);
        loader->failed = true;
    }
    return !loader->failed;
}

/* Whether the line so far ends within a quoted value. */
static bool line_is_in_quotes(char *line, int size) {
    line[size] = '\0';
    const char *value = line + strcspn(line, "=:");
    return *value && text_is_in_quotes(value + 1 + strspn(value + 1, " \t"));
}

/*
 * Hands inih one whole line at a time, which it would otherwise split where its buffer ends. The
 * indent goes, or the line would continue the one before, and so does a trailing # comment.
 */
static char *line_read(char *line, int capacity, void *context) {
    Loader *loader = context;
    int c = loader->failed ? EOF : getc(loader->file);
    if (c == EOF)
        return NULL;
    loader->line++;
    int size = 0;
    bool comment = false;
    for (bool blank = true; c != EOF && c != '\n'; c = getc(loader->file)) {
        comment |= blank && (c == '#' || c == ';') && !line_is_in_quotes(line, size);
        blank = c == ' ' || c == '\t';
        if (c == '\0' || size == capacity - 2) {
            if (c == '\0')
                error_set(loader->error, ERR_BAD_ARGUMENT, "a NUL byte; the file must be UTF-8");
            else
                error_set(loader->error, ERR_BAD_ARGUMENT, "the line is longer than %d bytes",
                          size - 1);
            loader->failed = true;
            return NULL;
        }
        if (!comment && (size || !blank))
            line[size++] = (char)c;
    }
    line[size] = '\0';
    return line;
}

static bool file_apply(Loader *loader, const char *path) {
    CLEANUP(pointer_free) char *copy = strdup(path);
    if (!copy)
        return fail_memory(loader->error);
    loader->file = fopen(path, "re");
    if (!loader->file)
        return fail(loader->error, ERR_BAD_ARGUMENT, "%s: %s", path, strerror(errno));
    loader->folder = dirname(copy);
    if (&ini_max_line)
        ini_max_line = 2 * PATH_MAX;
    if (&ini_allow_inline_comments)
        ini_allow_inline_comments = false;
    int first_bad = ini_parse_stream(line_read, loader, entry_handle, loader);
    int read_error = ferror(loader->file) ? errno : 0;
    fclose(loader->file);
    loader->folder = NULL;

    if (read_error)
        return fail(loader->error, ERR_BAD_ARGUMENT, "%s: %s", path, strerror(read_error));
    if (first_bad && !(loader->failed && first_bad == loader->line))
        return fail(loader->error, ERR_BAD_ARGUMENT, "%s:%d: expected [section] or key = value",
                    path, first_bad);
    return !loader->failed || fail_within(loader->error, "%s:%d", path, loader->line);
}

/* The first flag for a list replaces the file's list. */
static bool flag_apply(Loader *loader, const Key *key, const char *value) {
    if (!(loader->from_flags & key_bit(key)))
        key_clear(key, loader->config);
    loader->from_flags |= key_bit(key);
    return key_set(key, loader->config, value, NULL, loader->error);
}

static bool action_parse(const char *flag, ConfigAction *action) {
    if (!strcmp(flag, "--help") || !strcmp(flag, "-h"))
        *action = CONFIG_HELP;
    else if (!strcmp(flag, "--version"))
        *action = CONFIG_VERSION;
    else if (!strcmp(flag, "--check-config"))
        *action = *action == CONFIG_RUN ? CONFIG_CHECK : *action;
    else
        return false;
    return true;
}

/* With `file`, only finds the action and the file's name; without, applies the settings. */
static bool flags_walk(Loader *loader, int argc, char **argv, ConfigAction *action,
                       const char **file) {
    for (int i = 1; i < argc; i++) {
        if (action_parse(argv[i], action))
            continue;
        Str name = {argv[i], strcspn(argv[i], "=")};
        const char *value = name.data[name.size] ? name.data + name.size + 1 : NULL;
        const Key *key = key_find_flag(name);
        if (!key && !str_is(name, "--config"))
            return fail(loader->error, ERR_BAD_ARGUMENT, "unknown option %.200s; see kilnd --help",
                        argv[i]);
        if (!value && key && key->type == KEY_BOOL)
            value = "true";
        if (!value && (i + 1 == argc || !strncmp(argv[i + 1], "--", 2)))
            return fail(loader->error, ERR_BAD_ARGUMENT, "%s needs a value", argv[i]);
        if (!value)
            value = argv[++i];
        if (file && !key)
            *file = value;
        if (!file && key && !flag_apply(loader, key, value))
            return fail_within(loader->error, "%.*s", STR_ARG(name));
    }
    return true;
}

/* The XDG rules have an empty or relative value ignored. */
static const char *folder_from_environment(const char *name) {
    const char *value = getenv(name);
    return value && *value == '/' ? value : NULL;
}

static bool socket_default(Config *config, Error *error) {
    const char *folder = folder_from_environment("XDG_RUNTIME_DIR");
    return key_set(key_find("socket"), config, "kiln.sock", folder ? folder : "/run/kiln", error) ||
           fail_within(error, "$XDG_RUNTIME_DIR/kiln.sock");
}

static bool cache_default(Config *config, Error *error) {
    const Key *key = key_find("cache_dir");
    const char *folder = folder_from_environment("CACHE_DIRECTORY");
    if (folder)
        return key_set(key, config, folder, NULL, error);
    folder = folder_from_environment("XDG_CACHE_HOME");
    if (folder)
        return key_set(key, config, "kiln", folder, error);
    return key_set(key, config, "~/.cache/kiln", NULL, error) || fail_within(error, "--cache-dir");
}

static bool timeouts_settle(const Loader *loader) {
    Config *config = loader->config;
    if (config->default_timeout <= config->max_timeout)
        return true;
    if ((loader->from_file | loader->from_flags) & key_bit(key_find("default_timeout")))
        return fail(loader->error, ERR_BAD_ARGUMENT,
                    "default_timeout (%llu ms) is above max_timeout (%llu ms)",
                    (unsigned long long)config->default_timeout,
                    (unsigned long long)config->max_timeout);
    config->default_timeout = config->max_timeout;
    return true;
}

/* A missing source must not keep the daemon from starting, but a check should find it. */
static bool sources_check(const Config *config, Error *error) {
    for (unsigned i = 0; i < config->warm_source_count; i++)
        if (access(config->warm_sources[i], R_OK) != 0)
            return fail(error, ERR_BAD_ARGUMENT, "[warm] source %s: %s", config->warm_sources[i],
                        strerror(errno));
    return true;
}

bool config_load(Config *config, ConfigAction *action, int argc, char **argv, Error *error) {
    *config = (Config){0};
    *action = CONFIG_RUN;
    Loader loader = {.config = config, .error = error};
    const char *file = NULL;
    if (!flags_walk(&loader, argc, argv, action, &file))
        return false;
    if (*action == CONFIG_HELP || *action == CONFIG_VERSION)
        return true;
    for (const Key *key = config_keys; key->name; key++)
        if (key->initial && !key_set(key, config, key->initial, NULL, error))
            return false;
    return (!file || file_apply(&loader, file)) && flags_walk(&loader, argc, argv, action, NULL) &&
           (config->socket || socket_default(config, error)) &&
           (config->cache_dir || cache_default(config, error)) && timeouts_settle(&loader) &&
           (*action != CONFIG_CHECK || sources_check(config, error));
}

void config_free(Config *config) {
    for (const Key *key = config_keys; key->name; key++)
        key_clear(key, config);
}
