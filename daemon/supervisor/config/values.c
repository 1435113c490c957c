/* Turns the text of one setting into its value. Errors leave naming the setting to the caller. */
#include <stdio.h>
#include <strings.h>
#include <sys/un.h>

#include "daemon/supervisor/config/keys.h"
#include "daemon/supervisor/config/text.h"

#define DIGITS "0123456789"

typedef struct {
    const char *name;
    uint64_t factor;
} Unit;

typedef struct {
    const char *expected;
    Unit units[16];
} Quantity;

// clang-format off
static const Quantity counts = {"a whole number", {{"", 1}}};
static const Quantity times = {"a time with a unit, such as 250ms, 30s, 10min or 1h", {
    {"ms", 1}, {"s", 1000}, {"m", 60000}, {"min", 60000}, {"h", 3600000}, {"d", 86400000}}};
static const Quantity sizes = {"a size such as 4096, 512MiB or 1.5GiB", {
    {"", 1}, {"B", 1},
    {"K", KIB}, {"M", MIB}, {"G", GIB}, {"T", KIB * GIB},
    {"KiB", KIB}, {"MiB", MIB}, {"GiB", GIB}, {"TiB", KIB * GIB},
    {"kB", 1000}, {"MB", 1000000}, {"GB", 1000000000}, {"TB", 1000000000000}}};
// clang-format on

static bool fail_expected(Error *error, const char *expected, const char *text) {
    return fail(error, ERR_BAD_ARGUMENT, "expected %s, not \"%.100s\"", expected, text);
}

/* Every limit is below 2^53, so a double is exact, and what is huge stays comparable. */
static bool quantity_parse(const Quantity *quantity, const char *text, double *value) {
    size_t length = strspn(text, quantity == &counts ? DIGITS : DIGITS ".");
    char *end;
    double number = strtod(text, &end);
    if (length == 0 || end != text + length)
        return false;
    *value = 0;
    if (number == 0 && !*end)
        return true;
    end += strspn(end, " \t");
    for (const Unit *unit = quantity->units; unit->name; unit++)
        if (!strcasecmp(end, unit->name)) {
            *value = number * (double)unit->factor;
            return true;
        }
    return false;
}

static bool number_parse(const Key *key, const Quantity *quantity, const char *text,
                         uint64_t *number, Error *error) {
    double value;
    double low;
    double high;
    if (!quantity_parse(quantity, text, &value))
        return fail_expected(error, quantity->expected, text);
    if (!quantity_parse(quantity, key->low, &low) || !quantity_parse(quantity, key->high, &high) ||
        value < low || value > high)
        return fail(error, ERR_BAD_ARGUMENT, "%.100s is not between %s and %s", text, key->low,
                    key->high);
    /* Zero can mean "the default share", which a fraction must not round to. */
    if (value > 0 && value < 1)
        return fail(error, ERR_BAD_ARGUMENT, "%.100s is too small", text);
    *number = (uint64_t)(2 * value + 1) / 2;
    return true;
}

static bool bool_parse(const char *text, bool *value, Error *error) {
    static const char *const words[] = {"false", "true", "no", "yes", "off", "on", "0", "1"};
    for (size_t i = 0; i < COUNT_OF(words); i++)
        if (!strcasecmp(text, words[i])) {
            *value = i % 2;
            return true;
        }
    return fail_expected(error, "true or false", text);
}

static bool mode_parse(const char *text, uint64_t *mode, Error *error) {
    *mode = strtoull(text, NULL, 8);
    if (!*text || text[strspn(text, "01234567")] || *mode > 0777)
        return fail_expected(error, "octal permissions such as 0660", text);
    return true;
}

/* Reads distinct numbers between commas. */
static bool ordinals_parse(const char *text, DeviceChoice *choice) {
    for (;;) {
        size_t length = strspn(text, DIGITS);
        if (length == 0 || length > 4 || choice->count == DEVICES_MAX)
            return false;
        unsigned ordinal = (unsigned)strtoul(text, NULL, 10);
        for (unsigned i = 0; i < choice->count; i++)
            if (choice->ordinals[i] == ordinal)
                return false;
        choice->ordinals[choice->count++] = ordinal;
        text += length;
        if (*text != ',')
            return !*text;
        text += 1 + strspn(text + 1, " ");
    }
}

static bool device_parse(const char *text, DeviceChoice *choice, Error *error) {
    *choice = (DeviceChoice){0};
    if (!strcasecmp(text, "cuda") ||
        (!strncasecmp(text, "cuda:", 5) && ordinals_parse(text + 5, choice)))
        return true;
    double count = 1;
    if (!strcasecmp(text, "cpu") ||
        (!strncasecmp(text, "cpu:", 4) && quantity_parse(&counts, text + 4, &count) && count >= 1 &&
         count <= DEVICES_MAX)) {
        *choice = (DeviceChoice){.cpu = true, .count = (unsigned)count};
        for (unsigned i = 0; i < choice->count; i++)
            choice->ordinals[i] = i;
        return true;
    }
    return fail_expected(error, "cuda, cuda:0,2, cpu or cpu:N, with at most 16 distinct devices",
                         text);
}

static bool path_parse(const char *text, const char *folder, char **path, Error *error) {
    if (!*text)
        return fail_expected(error, "a path", text);
    CLEANUP(pointer_free) char *expanded = path_expand_home(text, error);
    if (!expanded)
        return false;
    bool joined = folder && *expanded != '/';
    char *copy;
    if (asprintf(&copy, "%s%s%s", joined ? folder : "", joined ? "/" : "", expanded) < 0)
        return fail_memory(error);
    free(*path);
    *path = copy;
    return true;
}

static bool socket_check(const char *path, Error *error) {
    size_t longest = sizeof((struct sockaddr_un){0}).sun_path - 1;
    if (strlen(path) > longest)
        return fail(error, ERR_BAD_ARGUMENT,
                    "the path is too long: a socket's has at most %zu bytes, not %zu", longest,
                    strlen(path));
    return true;
}

static bool warm_add(const Key *key, Config *config, const char *text, const char *folder,
                     Error *error) {
    bool source = key->type == KEY_SOURCES;
    unsigned *count = source ? &config->warm_source_count : &config->warm_fft_count;
    if (*count == WARM_ITEMS_MAX)
        return fail(error, ERR_BAD_ARGUMENT, "given more than %d times", WARM_ITEMS_MAX);
    if (source ? !path_parse(text, folder, &config->warm_sources[*count], error)
               : !number_parse(key, &counts, text, &config->warm_ffts[*count], error))
        return false;
    ++*count;
    return true;
}

bool key_set(const Key *key, Config *config, const char *text, const char *folder, Error *error) {
    void *field = (char *)config + key->offset;
    switch (key->type) {
    case KEY_PATH:
        return path_parse(text, folder, field, error) &&
               (field != &config->socket || socket_check(config->socket, error));
    case KEY_BOOL:
        return bool_parse(text, field, error);
    case KEY_MODE:
        return mode_parse(text, field, error);
    case KEY_DEVICE:
        return device_parse(text, field, error);
    case KEY_COUNT:
        return number_parse(key, &counts, text, field, error);
    case KEY_SIZE:
        return number_parse(key, &sizes, text, field, error);
    case KEY_TIME:
        return number_parse(key, &times, text, field, error);
    default:
        return warm_add(key, config, text, folder, error);
    }
}

static void path_clear(char **path) {
    free(*path);
    *path = NULL;
}

void key_clear(const Key *key, Config *config) {
    if (key->type == KEY_PATH)
        path_clear((char **)((char *)config + key->offset));
    if (key->type == KEY_FFTS)
        config->warm_fft_count = 0;
    while (key->type == KEY_SOURCES && config->warm_source_count)
        path_clear(&config->warm_sources[--config->warm_source_count]);
}
