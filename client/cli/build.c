#include "client/cli/build.h"

#include <libgen.h>
#include <sys/stat.h>

enum { HEADERS_MAX = 1024 };

/* The daemon reads none of a client's files, so a source travels with those that it includes. */
typedef struct {
    kiln_header headers[HEADERS_MAX + 1];
    size_t header_count;
    kiln_compile_options options;
} Source;

static char *text_read(const char *path) {
    size_t size;
    char *text = cli_read_file(path, &size);
    if (strlen(text) != size)
        cli_die(EXIT_USAGE, "%s is not a text file", path);
    return text;
}

/* The name in an #include line, and whether it is in quotes. */
static Str include_parse(const char *line, bool *quoted) {
    static const char keyword[] = "include";
    line += strspn(line, " \t\xef\xbb\xbf");
    if (*line++ != '#')
        return (Str){0};
    line += strspn(line, " \t");
    if (strncmp(line, keyword, sizeof keyword - 1) != 0)
        return (Str){0};
    line += sizeof keyword - 1;
    line += strspn(line, " \t");
    *quoted = *line == '"';
    return *quoted || *line == '<' ? (Str){line + 1, strcspn(line + 1, "\">\n")} : (Str){0};
}

static char *file_within(const char *folder, const char *name) {
    char *path = *name == '/' ? cli_format("%s", name) : cli_format("%s/%s", folder, name);
    struct stat status;
    if (stat(path, &status) == 0 && S_ISREG(status.st_mode))
        return path;
    free(path);
    return NULL;
}

static bool source_has_header(const Source *source, Str name) {
    for (size_t i = 0; i < source->header_count; i++)
        if (str_is(name, source->headers[i].name))
            return true;
    return false;
}

/* What is not found here may be the toolkit's, or lie behind a false #if; the compiler will say. */
static void headers_gather(Source *source, const Build *build, const char *path, const char *text) {
    CLEANUP(pointer_free) char *path_copy = cli_format("%s", path);
    const char *folder = dirname(path_copy);
    for (const char *line = text; *line; line += strcspn(line, "\n"), line += *line == '\n') {
        bool quoted = false;
        Str included = include_parse(line, &quoted);
        if (!included.size || source_has_header(source, included))
            continue;
        char *name = cli_format("%.*s", (int)included.size, included.data);
        CLEANUP(pointer_free) char *found = quoted ? file_within(folder, name) : NULL;
        for (size_t i = 0; !found && i < build->folders.count; i++)
            found = file_within(build->folders.items[i], name);
        if (!found) {
            free(name);
            continue;
        }
        if (source->header_count == HEADERS_MAX)
            cli_die(EXIT_USAGE, "%s includes more than %d files", path, HEADERS_MAX);
        kiln_header header = {name, text_read(found)};
        source->headers[source->header_count++] = header;
        headers_gather(source, build, found, header.text);
    }
}

static kiln_format format_of(const char *path) {
    static const char *const endings[] = {[KILN_PTX] = ".ptx",
                                          [KILN_CUBIN] = ".cubin",
                                          [KILN_FATBIN] = ".fatbin",
                                          [KILN_LTOIR] = ".ltoir"};
    for (kiln_format format = KILN_PTX; format <= KILN_LTOIR; format++)
        if (text_ends_with(path, endings[format]))
            return format;
    return KILN_SOURCE;
}

static kiln_input input_read(const char *path, const Build *build, Source *source) {
    kiln_input input = {format_of(path), .name = path};
    if (input.format != KILN_SOURCE) {
        input.data = cli_read_file(path, &input.size);
        if (!input.size)
            cli_die(EXIT_USAGE, "%s is empty", path);
        return input;
    }
    input.data = text_read(path);
    input.compile = &source->options;
    headers_gather(source, build, path, input.data);
    return input;
}

static void input_free(kiln_input *input, Source *source) {
    for (size_t i = 0; i < source->header_count; i++) {
        free((void *)source->headers[i].name);
        free((void *)source->headers[i].text);
    }
    free((void *)input->data);
}

/* The #line makes the compiler's messages name the file. */
static kiln_code source_compile(kiln *k, const kiln_input *input, kiln_module *module) {
    static const char byte_order_mark[] = "\xef\xbb\xbf";
    const char *text = input->data;
    if (strncmp(text, byte_order_mark, strlen(byte_order_mark)) == 0)
        text += strlen(byte_order_mark);
    const char *slash = strrchr(input->name, '/');
    const char *name = slash ? slash + 1 : input->name;
    CLEANUP(pointer_free)
    char *source = cli_format("#line 1 \"%.*s\"\n%s", (int)strcspn(name, "\"\\\r\n"), name, text);
    return kiln_compile(k, source, input->compile, module);
}

static kiln_code inputs_build(kiln *k, const Build *build, const kiln_input *inputs,
                              kiln_module *module) {
    kiln_link_options options = {sizeof options, .timeout_ms = (uint32_t)build->timeout_ms,
                                 .no_load = build->no_load};
    bool alone = build->files.count == 1;
    if (alone && inputs->format == KILN_SOURCE)
        return source_compile(k, inputs, module);
    if (alone && inputs->format != KILN_LTOIR && !build->no_load)
        return kiln_load(k, inputs->data, inputs->size, &options, module);
    return kiln_link(k, inputs, build->files.count, &options, module);
}

kiln_module build_module(kiln *k, const Build *build) {
    CLEANUP(words_free) Words options = {0};
    for (size_t i = 0; i < build->defines.count; i++)
        words_add(&options, cli_format("-D%s", build->defines.items[i]));
    for (size_t i = 0; i < build->options.count; i++)
        words_add(&options, cli_format("%s", build->options.items[i]));

    size_t count = build->files.count;
    CLEANUP(pointer_free) kiln_input *inputs = cli_alloc(count, sizeof *inputs);
    CLEANUP(pointer_free) Source *sources = cli_alloc(count, sizeof *sources);
    for (size_t i = 0; i < count; i++) {
        sources[i].options =
            (kiln_compile_options){sizeof(kiln_compile_options), options.items,
                                   sources[i].headers,           i == 0 ? build->names.items : NULL,
                                   (uint32_t)build->timeout_ms,  build->no_load};
        inputs[i] = input_read(build->files.items[i], build, &sources[i]);
    }
    kiln_module module = 0;
    cli_check(k, inputs_build(k, build, inputs, &module));
    print_lines(stderr, kiln_log(k));

    for (size_t i = 0; i < count; i++)
        input_free(&inputs[i], &sources[i]);
    for (size_t i = 0; i < options.count; i++)
        free((void *)options.items[i]);
    return module;
}

Value build_describe(kiln *k, kiln_module module, Document *document) {
    Pack fields = {0};
    pack_map(&fields, NULL);
    pack_u64(&fields, "module", module);
    return cli_call(k, "describe", &fields, document);
}

void build_free(Build *build) {
    Words *lists[] = {&build->files, &build->defines, &build->folders, &build->options,
                      &build->names};
    for (size_t i = 0; i < COUNT_OF(lists); i++)
        words_free(lists[i]);
}
