/* kiln run */
#include <ctype.h>
#include <errno.h>

#include "client/cli/build.h"
#include "client/cli/npy.h"

enum { DEFAULT_BLOCK = 256 };

/* One word of the command line, on its way to the kernel and back. */
typedef struct {
    const char *word;
    char *text;         /* a copy of the word, cut into the parts below */
    const char *scalar; /* a number's digits */
    const DataType *scalar_type;
    const char *named; /* a named buffer */
    const char *out;   /* where the array goes afterwards */
    bool by_value;
    Array array;
    kiln_buffer buffer;
} Argument;

typedef struct {
    Build build;
    const char *kernel, *grid, *block;
    uint64_t shared, timeout_ms;
    bool cooperative;
    Argument *arguments;
    size_t count;
} Run;

static void run_free(Run *run) {
    build_free(&run->build);
    for (size_t i = 0; i < run->count; i++) {
        free(run->arguments[i].text);
        array_free(&run->arguments[i].array);
    }
    free(run->arguments);
}

/* Cuts off what follows the last colon, which a file's name may also contain. */
static const char *suffix_cut(char *text, const Argument *argument) {
    char *colon = strrchr(text, ':');
    if (!colon)
        cli_die(EXIT_USAGE, "'%s' is not out:FILE.npy:TYPE:SHAPE", argument->word);
    *colon = '\0';
    return colon + 1;
}

static void argument_parse_out(Argument *argument, char *rest) {
    const char *shape = suffix_cut(rest, argument);
    argument->array.type = type_parse(str_from(suffix_cut(rest, argument)), argument->word);
    array_parse_shape(&argument->array, shape);
    argument->out = rest;
}

static void argument_parse_inout(Argument *argument, char *rest) {
    char *between = strstr(rest, ".npy:");
    argument->out = between ? between + strlen(".npy:") : rest;
    if (between)
        between[strlen(".npy")] = '\0';
    argument->array = npy_read(rest);
}

static void argument_parse(Argument *argument, const char *word) {
    argument->word = word;
    char *text = argument->text = cli_format("%s", word);
    Str prefix = {text, strchr(text, ':') ? strcspn(text, ":") : 0};
    char *rest = text + prefix.size + 1;
    const DataType *type = type_find(prefix);
    argument->by_value = str_is(prefix, "bytes");
    if (*word == '@') {
        argument->named = word + 1;
    } else if (str_is(prefix, "out")) {
        argument_parse_out(argument, rest);
    } else if (str_is(prefix, "inout")) {
        argument_parse_inout(argument, rest);
    } else if (argument->by_value || text_ends_with(word, ".npy")) {
        argument->array = npy_read(type || argument->by_value ? rest : word);
        if (type)
            array_narrow(&argument->array, type->name, rest);
    } else {
        argument->scalar = type ? rest : word;
        argument->scalar_type = type;
    }
    if (argument->out)
        output_check(argument->out);
}

/* An integer parameter has no known sign, so the number's own decides. */
static const DataType *scalar_type_guess(const Argument *argument, const kiln_param *param) {
    const DataType *type = NULL;
    if (param->kind == KILN_PARAM_FLOAT)
        type = type_of('f', param->size);
    else if (param->kind == KILN_PARAM_INTEGER)
        type = type_of(*argument->scalar == '-' ? 'i' : 'u', param->size);
    if (!type)
        cli_die(EXIT_USAGE,
                "the type of the %u-byte parameter for '%s' is unknown; write it as "
                "TYPE:VALUE, such as f32:1.5, or as bytes:FILE.npy",
                param->size, argument->word);
    return type;
}

static kiln_arg scalar_convert(const Argument *argument, const DataType *type) {
    const char *text = argument->scalar;
    if (type->kind != 'f' && (strcmp(text, "true") == 0 || strcmp(text, "false") == 0))
        text = *text == 't' ? "1" : "0";
    int width = __builtin_ctz(type->size);
    int base = strstr(text, "0x") ? 16 : 10;
    char *end = NULL;
    kiln_arg arg = {0};
    errno = 0;
    if (type->kind == 'f')
        arg = kiln_arg_float(KILN_ARG_F16 + width - 1, strtod(text, &end));
    else if (type->kind == 'i')
        arg = kiln_arg_signed(KILN_ARG_I8 + width, strtoll(text, &end, base));
    else if (type->kind != 'c' && isdigit((unsigned char)*text))
        arg = kiln_arg_unsigned(type->kind == 'b' ? KILN_ARG_BOOL : KILN_ARG_U8 + width,
                                strtoull(text, &end, base));
    if (!end || end == text || *end || errno || (type->kind == 'b' && arg.as.u > 1))
        cli_die(EXIT_USAGE, "'%s' is neither a .npy file nor a value of type %s", argument->word,
                argument->scalar_type || type->kind == 'f' ? type->name : "integer");
    return arg;
}

static kiln_arg argument_upload(kiln *k, Argument *argument, const kiln_param *param) {
    if (argument->scalar)
        return scalar_convert(argument, argument->scalar_type ? argument->scalar_type
                                                              : scalar_type_guess(argument, param));
    if (argument->named) {
        cli_check(k, kiln_open(k, argument->named, &argument->buffer));
        return KILN_BUFFER(argument->buffer);
    }
    uint64_t size = array_bytes(&argument->array);
    if (argument->by_value)
        return KILN_BYTES(argument->array.data, size);
    cli_check(k, kiln_alloc(k, max_u64(size, 1), &argument->buffer));
    if (argument->array.data)
        cli_check(k, kiln_write(k, argument->buffer, 0, argument->array.data, size));
    return KILN_BUFFER(argument->buffer);
}

static void argument_save(kiln *k, Argument *argument) {
    uint64_t size = array_bytes(&argument->array);
    if (!argument->array.data)
        argument->array.data = cli_alloc(size, 1);
    cli_check(k, kiln_read(k, argument->buffer, 0, argument->array.data, size));
    npy_write(argument->out, &argument->array);
}

static char *only_kernel_find(kiln *k, kiln_module module, const char *path) {
    CLEANUP(document_free) Document document = {0};
    msgpack_object_array kernels = map_array(build_describe(k, module, &document), "kernels");
    if (!kernels.size)
        cli_die(EXIT_USAGE, "%s has no kernel; a template needs --kernel 'name<type>'", path);
    Str symbol = map_str(kernels.ptr, "symbol");
    if (kernels.size == 1)
        return cli_format("%.*s", (int)symbol.size, symbol.data);
    char *names = cli_format("%s", "");
    for (uint32_t i = 0; i < kernels.size; i++) {
        CLEANUP(pointer_free) char *earlier = names;
        names = cli_format("%s %.*s", earlier, STR_ARG(map_str(&kernels.ptr[i], "name")));
    }
    cli_die(EXIT_USAGE, "%s has several kernels; choose one with --kernel:%s", path, names);
}

static const kiln_kernel *kernel_prepare(kiln *k, Run *run) {
    if (run->kernel && strchr(run->kernel, '<'))
        words_add(&run->build.names, run->kernel);
    kiln_module module = build_module(k, &run->build);
    CLEANUP(pointer_free)
    char *only = run->kernel ? NULL : only_kernel_find(k, module, run->build.files.items[0]);
    const kiln_kernel *kernel;
    cli_check(k, kiln_find_kernel(k, module, only ? only : run->kernel, &kernel));
    if (kernel->param_count != run->count)
        cli_die(EXIT_USAGE, "%s takes %u arguments, not %zu", kernel->name, kernel->param_count,
                run->count);
    return kernel;
}

static kiln_dim dim_parse(const char *text, const char *what) {
    uint64_t counts[3] = {1, 1, 1};
    parse_counts(text, what, counts, COUNT_OF(counts));
    if (!counts[0] || !counts[1] || !counts[2])
        cli_die(EXIT_USAGE, "%s: '%s' holds a zero", what, text);
    return kiln_dim3((uint32_t)counts[0], (uint32_t)counts[1], (uint32_t)counts[2]);
}

/* By default there is a thread for each element of the largest array. */
static void shape_choose(const Run *run, kiln_dim *grid, kiln_dim *block) {
    uint64_t threads = 1;
    for (size_t i = 0; i < run->count; i++)
        if (run->arguments[i].array.type && !run->arguments[i].by_value)
            threads = max_u64(threads, array_count(&run->arguments[i].array));
    *block = run->block ? dim_parse(run->block, "--block")
                        : kiln_dim1((uint32_t)min_u64(threads, DEFAULT_BLOCK));
    if (!run->grid && (block->y > 1 || block->z > 1))
        cli_die(EXIT_USAGE, "a --block of several dimensions needs a --grid");
    *grid = run->grid ? dim_parse(run->grid, "--grid")
                      : kiln_dim1((uint32_t)min_u64((threads - 1) / block->x + 1, UINT32_MAX));
}

static void outcome_print(const Run *run, const kiln_kernel *kernel, double ms,
                          const char *output) {
    if (!common.json) {
        if (isatty(STDOUT_FILENO))
            print_lines(stdout, output);
        else
            fputs(output, stdout);
        return;
    }
    Pack report = {0};
    pack_map(&report, NULL);
    pack_text(&report, "kernel", kernel->name);
    pack_f64(&report, "wall_ms", ms);
    pack_text(&report, "output", output);
    pack_array(&report, "files");
    for (size_t i = 0; i < run->count; i++)
        if (run->arguments[i].out)
            pack_text(&report, NULL, run->arguments[i].out);
    report_print_json(&report);
}

static void run_perform(Run *run) {
    kiln_dim grid;
    kiln_dim block;
    shape_choose(run, &grid, &block);
    const char *named = NULL;
    for (size_t i = 0; i < run->count && !named; i++)
        named = run->arguments[i].named;
    CLEANUP(cli_disconnect) kiln *k = cli_connect_near(named);
    const kiln_kernel *kernel = kernel_prepare(k, run);
    CLEANUP(pointer_free) kiln_arg *args = cli_alloc(run->count, sizeof *args);
    for (size_t i = 0; i < run->count; i++)
        args[i] = argument_upload(k, &run->arguments[i], &kernel->params[i]);
    kiln_launch_options options = {sizeof options, .shared = (uint32_t)run->shared,
                                   .timeout_ms = (uint32_t)run->timeout_ms,
                                   .cooperative = run->cooperative};
    cli_check(k, kiln_sync(k));
    kiln_set_checked(k, true);
    uint64_t start = now_ns();
    cli_check(k, kiln_launch(k, kernel, grid, block, args, run->count, &options));
    cli_check(k, kiln_sync(k));
    double ms = (double)(now_ns() - start) / NS_PER_MS;
    kiln_set_checked(k, false);
    for (size_t i = 0; i < run->count; i++)
        if (run->arguments[i].out)
            argument_save(k, &run->arguments[i]);
    outcome_print(run, kernel, ms, kiln_output(k));
}

int run_main(int argc, char **argv) {
    CLEANUP(run_free) Run run = {0};
    CLEANUP(words_free) Words linked = {0};
    const Option options[] = {
        {"kernel", 'k', OPTION_TEXT, (void *)&run.kernel, "NAME", "needed if there are several"},
        {"grid", 'g', OPTION_TEXT, (void *)&run.grid, "X[,Y[,Z]]",
         "by default enough blocks for the largest array"},
        {"block", 'b', OPTION_TEXT, (void *)&run.block, "X[,Y[,Z]]", "by default up to 256"},
        {"shared", 0, OPTION_COUNT, &run.shared, "BYTES", "dynamic shared memory"},
        {"cooperative", 0, OPTION_FLAG, &run.cooperative, NULL, "allow grid-wide barriers"},
        {"timeout", 0, OPTION_TIME, &run.timeout_ms, "TIME", "the kernel's deadline, such as 2s"},
        {"link", 'l', OPTION_WORDS, &linked, "FILE", "link this file too"},
        BUILD_OPTIONS(run.build),
        {NULL},
    };
    const Usage usage = {
        "run [OPTION]... FILE [ARGUMENT]...",
        "Runs a kernel of a .cu, .ptx, .cubin or .fatbin file. Each ARGUMENT is one of:\n"
        "  42  -1.5  true            a scalar of the parameter's type\n"
        "  TYPE:VALUE                a scalar of type bool, i8..i64, u8..u64, f16, f32 or f64\n"
        "  X.npy                     a pointer to the array\n"
        "  f32:X.npy  c64:X.npy      the same, converted to float32 or complex64\n"
        "  out:Y.npy:TYPE:SHAPE      a zeroed array, such as f32:16x1024, saved afterwards\n"
        "  inout:X.npy[:Y.npy]       the array, saved afterwards in place or as Y.npy\n"
        "  bytes:X.npy               the array by value, for a struct or vector\n"
        "  @NAME                     a named buffer",
        options, 1, SIZE_MAX};
    CLEANUP(words_free) Words operands = options_parse(&usage, argc, argv);
    words_add(&run.build.files, operands.items[0]);
    for (size_t i = 0; i < linked.count; i++)
        words_add(&run.build.files, linked.items[i]);
    run.count = operands.count - 1;
    run.arguments = cli_alloc(run.count, sizeof *run.arguments);
    for (size_t i = 0; i < run.count; i++)
        argument_parse(&run.arguments[i], operands.items[i + 1]);
    run_perform(&run);
    return EXIT_OK;
}
