/* kiln compile */
#include <inttypes.h>

#include "client/cli/build.h"
#include "client/cli/npy.h"

static kiln_format output_format(const char *path) {
    kiln_format format = build_format_of(path);
    if (format == KILN_SOURCE || format == KILN_FATBIN)
        cli_die(EXIT_USAGE, "--out: '%s' ends in none of .ptx, .cubin and .ltoir", path);
    return format;
}

static void module_save(kiln *k, kiln_module module, kiln_format format, const char *path) {
    CLEANUP(pointer_free) void *data = NULL;
    size_t size;
    cli_check(k, kiln_fetch(k, module, format, &data, &size));
    OutputFile output = output_open(path);
    output_write(&output, data, format == KILN_PTX ? strlen(data) : size);
    output_close(&output);
}

/* C++ types where they are known, and otherwise such as "i64, f32, 12 bytes". */
static void pack_parameters(Pack *rows, msgpack_object_array params) {
    CLEANUP(pointer_free) char *text = cli_format("%s", "");
    for (uint32_t i = 0; i < params.size; i++) {
        Str kind = map_str(&params.ptr[i], "kind");
        uint64_t size = map_u64(&params.ptr[i], "size");
        CLEANUP(pointer_free) char *earlier = text;
        const char *comma = i ? ", " : "";
        Str type = map_str(&params.ptr[i], "type");
        if (type.size)
            text = cli_format("%s%s%.*s", earlier, comma, STR_ARG(type));
        else if (str_is(kind, "integer") || str_is(kind, "float"))
            text = cli_format("%s%s%c%" PRIu64, earlier, comma, kind.data[0], 8 * size);
        else
            text = cli_format("%s%s%" PRIu64 " bytes", earlier, comma, size);
    }
    pack_text(rows, "parameters", text);
}

static void description_print(Value description) {
    static const Column kernel_columns[] = {{"kernel"},
                                            {"registers"},
                                            {"shared", CELL_BYTES},
                                            {"local", CELL_BYTES},
                                            {"block_size"},
                                            {"parameters"},
                                            {NULL}};
    static const Column global_columns[] = {{"name"}, {"size", CELL_BYTES}, {NULL}};
    msgpack_object_array kernels = map_array(description, "kernels");
    Pack rows = {0};
    pack_array(&rows, NULL);
    for (uint32_t i = 0; i < kernels.size; i++) {
        pack_map(&rows, NULL);
        pack_entries(&rows, &kernels.ptr[i]);
        pack_str(&rows, "kernel", map_str(&kernels.ptr[i], "name"));
        pack_parameters(&rows, map_array(&kernels.ptr[i], "params"));
        pack_end(&rows);
    }
    report_print_table(&rows, kernel_columns);
    if (map_array(description, "globals").size) {
        puts("\nGlobals");
        print_table(map_array(description, "globals"), global_columns);
    }
}

int compile_main(int argc, char **argv) {
    CLEANUP(build_free) Build build = {0};
    const char *out = NULL;
    const Option options[] = {
        BUILD_OPTIONS(build),
        {"out", 'o', OPTION_TEXT, (void *)&out, "FILE", "write a .ptx, .cubin or .ltoir file"},
        {"timeout", 0, OPTION_TIME, &build.timeout_ms, "TIME", "give up after this long"},
        {NULL},
    };
    const Usage usage = {
        "compile [OPTION]... FILE...",
        "Compiles CUDA C++ into the daemon's cache and lists its kernels. Several files, which\n"
        "may also be .ptx, .cubin, .fatbin or .ltoir, are linked.",
        options, 1, SIZE_MAX};
    build.files = options_parse(&usage, argc, argv);
    build.no_load = out != NULL;
    kiln_format format = out ? output_format(out) : KILN_SOURCE;
    if (out)
        output_check(out);
    if (format == KILN_LTOIR)
        words_add(&build.options, "-dlto");

    CLEANUP(cli_disconnect) kiln *k = cli_connect();
    kiln_module module = build_module(k, &build);
    const kiln_build *info = kiln_build_info(k);
    if (out)
        module_save(k, module, format, out);
    CLEANUP(document_free) Document document = {0};
    Value description = out ? NULL : build_describe(k, module, &document);
    if (common.json) {
        Pack report = {0};
        pack_map(&report, NULL);
        pack_bool(&report, "cached", info->cached);
        pack_f64(&report, "wall_ms", info->wall_ms);
        pack_text(&report, "log", kiln_log(k));
        pack_entries(&report, description);
        report_print_json(&report);
        return EXIT_OK;
    }
    printf("%s in %.1f ms\n", info->cached ? "Found in the cache" : "Compiled", info->wall_ms);
    if (description)
        description_print(description);
    return EXIT_OK;
}
