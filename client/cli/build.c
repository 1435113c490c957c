#include "client/cli/build.h"

static char *text_read(const char *path) {
    size_t size;
    char *text = cli_read_file(path, &size);
    if (strlen(text) != size)
        cli_die(EXIT_USAGE, "%s holds NUL bytes; save source as UTF-8 text", path);
    return text;
}

kiln_format build_format_of(const char *path) {
    static const char *const endings[] = {[KILN_PTX] = ".ptx",
                                          [KILN_CUBIN] = ".cubin",
                                          [KILN_FATBIN] = ".fatbin",
                                          [KILN_LTOIR] = ".ltoir"};
    for (kiln_format format = KILN_PTX; format <= KILN_LTOIR; format++)
        if (text_ends_with(path, endings[format]))
            return format;
    return KILN_SOURCE;
}

static kiln_input input_read(const char *path, kiln_compile_options *options) {
    kiln_input input = {build_format_of(path), .name = path};
    if (input.format != KILN_SOURCE) {
        input.data = cli_read_file(path, &input.size);
        if (!input.size)
            cli_die(EXIT_USAGE, "%s is empty", path);
        return input;
    }
    input.data = text_read(path);
    input.name = NULL;
    input.compile = options;
    options->path = strcmp(path, "-") ? path : "stdin.cu";
    return input;
}

static kiln_code inputs_build(kiln *k, const Build *build, const kiln_input *inputs,
                              kiln_module *module) {
    kiln_link_options options = {sizeof options, .timeout_ms = (uint32_t)build->timeout_ms,
                                 .no_load = build->no_load};
    bool alone = build->files.count == 1;
    if (alone && inputs->format == KILN_SOURCE)
        return kiln_compile(k, inputs->data, inputs->compile, module);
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
    CLEANUP(pointer_free) kiln_compile_options *sources = cli_alloc(count, sizeof *sources);
    for (size_t i = 0; i < count; i++) {
        sources[i] = (kiln_compile_options){sizeof *sources,
                                            options.items,
                                            .names = i == 0 ? build->names.items : NULL,
                                            .timeout_ms = (uint32_t)build->timeout_ms,
                                            .no_load = build->no_load,
                                            .include_folders = build->folders.items};
        inputs[i] = input_read(build->files.items[i], &sources[i]);
    }
    kiln_module module = 0;
    cli_check(k, inputs_build(k, build, inputs, &module));
    print_lines(stderr, kiln_log(k));

    for (size_t i = 0; i < count; i++)
        free((void *)inputs[i].data);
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
