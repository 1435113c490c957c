/* kiln run */
#include <inttypes.h>

#include "client/cli/argument.h"
#include "client/cli/build.h"

enum { DEFAULT_BLOCK = 256, WARP = 32 };

typedef struct {
    Build build;
    const char *kernel, *grid, *block;
    uint64_t shared, timeout_ms;
    bool cooperative;
    Argument *arguments;
    Param *params; /* one for each argument */
    size_t count;
} Run;

static void run_free(Run *run) {
    build_free(&run->build);
    for (size_t i = 0; i < run->count; i++)
        argument_free(&run->arguments[i]);
    free(run->arguments);
    free(run->params);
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

static void params_fetch(kiln *k, const kiln_kernel *kernel, Run *run) {
    CLEANUP(document_free) Document document = {0};
    Pack fields = {0};
    pack_map(&fields, NULL);
    pack_u64(&fields, "module", kernel->module);
    pack_u64(&fields, "kernel", kernel->index);
    msgpack_object_array list = map_array(cli_call(k, "kernel", &fields, &document), "params");
    run->params = cli_alloc(run->count, sizeof *run->params);
    for (size_t i = 0; i < min_u64(list.size, run->count); i++)
        run->params[i] = param_decode(&list.ptr[i]);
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
    params_fetch(k, kernel, run);
    return kernel;
}

static kiln_dim dim_parse(const char *text, const char *what) {
    uint64_t counts[3] = {1, 1, 1};
    parse_counts(text, what, counts, COUNT_OF(counts));
    if (!counts[0] || !counts[1] || !counts[2])
        cli_die(EXIT_USAGE, "%s: '%s' holds a zero", what, text);
    return kiln_dim3((uint32_t)counts[0], (uint32_t)counts[1], (uint32_t)counts[2]);
}

static bool argument_is_array(const Argument *argument) {
    return argument->kind == ARGUMENT_ARRAY || argument->kind == ARGUMENT_NAMED;
}

static bool run_has_arrays(const Run *run) {
    for (size_t i = 0; i < run->count; i++)
        if (argument_is_array(&run->arguments[i]))
            return true;
    return false;
}

/*
 * The number of elements that the arrays share. A thread too many would write past an array, and
 * one too few would skip an element.
 */
static uint64_t threads_count(const Run *run) {
    const Argument *first = NULL;
    uint64_t threads = 1;
    for (size_t i = 0; i < run->count; i++) {
        const Argument *argument = &run->arguments[i];
        uint64_t count = 0;
        if (!argument_is_array(argument))
            continue;
        if (!argument_count(argument, &run->params[i], &count))
            cli_die(
                EXIT_USAGE,
                "cannot tell how many elements the kernel sees in '%s'; give --grid and --block",
                argument->word);
        if (count == 0)
            cli_die(EXIT_USAGE, "'%s' has no element; give --grid and --block", argument->word);
        if (first && count != threads)
            cli_die(EXIT_USAGE,
                    "'%s' has %" PRIu64 " elements and '%s' has %" PRIu64
                    ", so the number of threads is open; give --grid and --block",
                    first->word, threads, argument->word, count);
        first = argument;
        threads = count;
    }
    return threads;
}

/* Whether the result may depend on the size of a block. Without PTX, only shared memory shows. */
static bool threads_cooperate(kiln *k, const kiln_kernel *kernel, const Run *run) {
    static const char *const instructions[] = {"\tshfl.", "\tvote.", "\tredux.", "\tmatch."};
    CLEANUP(pointer_free) void *ptx = NULL;
    bool cooperate = kernel->shared || run->shared;
    kiln_fetch(k, kernel->module, KILN_PTX, &ptx, NULL);
    for (size_t i = 0; ptx && i < COUNT_OF(instructions); i++)
        cooperate |= strstr(ptx, instructions[i]) != NULL;
    return cooperate;
}

/* The largest block that divides the threads evenly, in whole warps if that can be. */
static uint32_t block_dividing(uint64_t threads, uint32_t most) {
    if (threads <= most)
        return (uint32_t)threads;
    for (uint32_t size = most / WARP * WARP; size; size -= WARP)
        if (threads % size == 0)
            return size;
    while (threads % most)
        most--;
    return most;
}

static uint32_t block_most(const kiln_kernel *kernel) {
    return kernel->max_threads && kernel->max_threads < DEFAULT_BLOCK ? kernel->max_threads
                                                                      : DEFAULT_BLOCK;
}

/* Without --grid there is exactly one thread for each element. */
static void shape_exact(kiln *k, const kiln_kernel *kernel, const Run *run, kiln_dim *grid,
                        kiln_dim *block) {
    uint64_t threads = threads_count(run);
    uint32_t most = block_most(kernel);
    if (block->y > 1 || block->z > 1)
        cli_die(EXIT_USAGE, "a --block of several dimensions needs a --grid");
    if (!run->block) {
        bool is_free = threads <= most || threads % most == 0 || !threads_cooperate(k, kernel, run);
        *block = kiln_dim1(is_free ? block_dividing(threads, most) : most);
    }
    uint64_t blocks = (threads - 1) / block->x + 1;
    if (run_has_arrays(run) && threads % block->x)
        cli_die(EXIT_USAGE,
                "%" PRIu64 " elements do not fill blocks of %u threads; if the kernel checks its "
                "index, give --grid %" PRIu64 " --block %u",
                threads, block->x, blocks, block->x);
    *grid = kiln_dim1((uint32_t)min_u64(blocks, UINT32_MAX));
}

/* With --grid alone, a block has a thread for each element of the largest array, up to 256. */
static kiln_dim block_for_grid(const kiln_kernel *kernel, const Run *run, kiln_dim grid) {
    uint64_t largest = 1;
    for (size_t i = 0; i < run->count; i++) {
        const Argument *argument = &run->arguments[i];
        uint64_t count = argument->kind == ARGUMENT_ARRAY ? array_count(&argument->array) : 1;
        if (argument_is_array(argument) && !argument_count(argument, &run->params[i], &count) &&
            argument->kind == ARGUMENT_NAMED)
            cli_die(EXIT_USAGE,
                    "cannot tell how many elements the kernel sees in '%s'; give --block",
                    argument->word);
        largest = max_u64(largest, count);
    }
    uint32_t size = (uint32_t)min_u64(largest, block_most(kernel));
    if (run_has_arrays(run) && (double)grid.x * grid.y * grid.z * size > (double)largest)
        cli_die(EXIT_USAGE,
                "with blocks of %u, this --grid has more threads than the largest array's %" PRIu64
                " elements; give --block",
                size, largest);
    return kiln_dim1(size);
}

/* No file is replaced unless all of them are whole. */
static void arrays_save(kiln *k, Run *run) {
    CLEANUP(pointer_free) OutputFile *outputs = cli_alloc(run->count, sizeof *outputs);
    for (size_t i = 0; i < run->count; i++)
        if (run->arguments[i].out)
            outputs[i] = argument_save(k, &run->arguments[i]);
    for (size_t i = 0; i < run->count; i++)
        output_close(&outputs[i]);
}

static void outputs_check_apart(const Run *run) {
    for (const Argument *one = run->arguments; one < run->arguments + run->count; one++)
        for (const Argument *other = run->arguments; one->out && other < one; other++)
            if (other->out && output_is_same(one->out, other->out))
                cli_die(EXIT_USAGE, "'%s' and '%s' would write the same file", other->word,
                        one->word);
}

static void outcome_print(const Run *run, const kiln_kernel *kernel, double ms,
                          const char *output) {
    if (!common.json) {
        FILE *file = stdout;
        for (size_t i = 0; i < run->count; i++)
            if (run->arguments[i].out && output_is_stdout(run->arguments[i].out))
                file = stderr;
        if (isatty(fileno(file)))
            print_lines(file, output);
        else
            fputs(output, file);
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
    kiln_dim grid = run->grid ? dim_parse(run->grid, "--grid") : kiln_dim1(1);
    kiln_dim block = run->block ? dim_parse(run->block, "--block") : kiln_dim1(1);
    const char *named = NULL;
    for (size_t i = 0; i < run->count && !named; i++)
        if (run->arguments[i].kind == ARGUMENT_NAMED)
            named = run->arguments[i].body;
    CLEANUP(cli_disconnect) kiln *k = cli_connect_near(named);
    const kiln_kernel *kernel = kernel_prepare(k, run);
    CLEANUP(pointer_free) kiln_arg *args = cli_alloc(run->count, sizeof *args);
    for (size_t i = 0; i < run->count; i++)
        args[i] = argument_upload(k, &run->arguments[i], &run->params[i]);
    if (!run->grid)
        shape_exact(k, kernel, run, &grid, &block);
    else if (!run->block)
        block = block_for_grid(kernel, run, grid);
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
    arrays_save(k, run);
    outcome_print(run, kernel, ms, kiln_output(k));
}

int run_main(int argc, char **argv) {
    CLEANUP(run_free) Run run = {0};
    CLEANUP(words_free) Words linked = {0};
    const Option options[] = {
        {"kernel", 'k', OPTION_TEXT, (void *)&run.kernel, "NAME", "needed if there are several"},
        {"grid", 'g', OPTION_TEXT, (void *)&run.grid, "X[,Y[,Z]]",
         "by default exactly a thread for each element"},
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
        "  42  -1.5  1+2j  true      a scalar of the parameter's type\n"
        "  TYPE:VALUE                a scalar of type bool, i8..i64, u8..u64, f16..f64, c64, c128\n"
        "  X.npy                     a pointer to the array; a pipe or - serves as a file\n"
        "  TYPE:X.npy                the same, converted to that type\n"
        "  out:Y.npy:TYPE:SHAPE      a zeroed array, such as f32:16x1024, saved afterwards\n"
        "  inout:[TYPE:]X.npy[:Y]    the array, saved afterwards in place or as Y\n"
        "  bytes:X.npy               the array by value, for a struct or vector\n"
        "  @NAME                     a named buffer\n"
        "  view:ARGUMENT             an array whose bytes the kernel may read as another type",
        options, 1, SIZE_MAX};
    CLEANUP(words_free) Words operands = options_parse(&usage, argc, argv);
    words_add(&run.build.files, operands.items[0]);
    for (size_t i = 0; i < linked.count; i++)
        words_add(&run.build.files, linked.items[i]);
    run.count = operands.count - 1;
    run.arguments = cli_alloc(run.count, sizeof *run.arguments);
    for (size_t i = 0; i < run.count; i++)
        argument_parse(&run.arguments[i], operands.items[i + 1]);
    outputs_check_apart(&run);
    run_perform(&run);
    return EXIT_OK;
}
