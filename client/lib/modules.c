/* Compiling and linking, kernels and globals. */
#include <search.h>

#include "client/lib/files.h"
#include "client/lib/state.h"

static const char *const format_names[] = {"source", "ptx", "cubin", "fatbin", "ltoir"};

typedef struct Kernel {
    kiln_kernel info;
    struct Kernel *next;
    char *asked; /* the name it was looked up by */
    kiln_param params[];
} Kernel;

/* A module in which some kernel has been looked up. */
typedef struct {
    kiln_module handle;
    Kernel *kernels;
} Module;

static void kernel_free(Kernel *kernel) {
    free((void *)kernel->info.name);
    free((void *)kernel->info.symbol);
    free(kernel->asked);
    free(kernel);
}

static void module_free(void *record) {
    Module *module = record;
    while (module->kernels) {
        Kernel *kernel = module->kernels;
        module->kernels = kernel->next;
        kernel_free(kernel);
    }
    free(module);
}

void modules_forget(kiln *k, kiln_handle handle) {
    Module *module = handle_find(&k->modules, handle);
    if (!module)
        return;
    tdelete(module, &k->modules, handle_compare);
    module_free(module);
}

void modules_free(kiln *k) {
    tdestroy(k->modules, module_free);
}

static kiln_code pack_format(kiln *k, Pack *pack, const char *key, kiln_format format) {
    if ((unsigned)format >= COUNT_OF(format_names))
        return connection_fail(k, KILN_BAD_ARGUMENT, "%d is no kiln_format", (int)format);
    pack_text(pack, key, format_names[format]);
    return KILN_OK;
}

/* Packs what belongs to one source. */
static kiln_code pack_source_options(kiln *k, Pack *pack, const kiln_compile_options *options,
                                     const Files *files) {
    pack_texts(pack, "options", options->options);
    pack_texts(pack, "names", options->names);
    files_pack(files, pack);
    if (!options->headers)
        return KILN_OK;
    pack_map(pack, "headers");
    for (const kiln_header *header = options->headers; header->name; header++) {
        if (LACKS(k, header->text))
            return KILN_BAD_ARGUMENT;
        pack_key(pack, str_from(header->name));
        pack_bin(pack, NULL, header->text, strlen(header->text));
    }
    pack_end(pack);
    return KILN_OK;
}

/* One input of a build. `files` is NULL unless it is a source with a path or include folders. */
typedef struct {
    Str data;
    kiln_compile_options options;
    Files *files;
} Input;

static kiln_code input_open(kiln *k, Str data, const kiln_compile_options *given, Input *input) {
    *input = (Input){data};
    kiln_code code = options_copy(k, &input->options, sizeof input->options, given);
    const kiln_compile_options *options = &input->options;
    Error error = {0};
    if (code || (!options->path && !options->include_folders) ||
        files_open(data, options->path, options->include_folders, &input->files, &error))
        return code;
    return report_error(k, &error);
}

/*
 * Sends a build. `*module` stays 0 without a failure if the daemon's answer led to more files, and
 * the build must then be sent again.
 */
static kiln_code build_finish(kiln *k, Pack *pack, uint32_t timeout_ms, bool no_load,
                              const Input *inputs, size_t count, kiln_module *module) {
    pack_nonzero(pack, "timeout_ms", timeout_ms);
    if (no_load)
        pack_bool(pack, "load", false);
    report_log(k, (Str){0});
    Value result = NULL;
    kiln_code code = connection_call(k, &result);
    kiln_module made = map_u64(result, "module");
    *module = 0;
    if (code)
        return code;
    bool found = false;
    bool answered = true;
    Error error = {0};
    for (size_t i = 0; i < count && answered; i++)
        answered = !inputs[i].files ||
                   files_answer(inputs[i].files, map_array(result, "missing"), &found, &error);
    if (found || !answered) {
        code = kiln_free(k, made);
        return answered ? code : report_error(k, &error);
    }
    *module = made;
    report_log(k, map_str(result, "log"));
    k->build = (kiln_build){map_bool(result, "cached"), map_f64(result, "wall_ms")};
    return KILN_OK;
}

kiln_code kiln_compile(kiln *k, const char *source, const kiln_compile_options *options,
                       kiln_module *module) {
    if (LACKS(k, source) || LACKS(k, module))
        return KILN_BAD_ARGUMENT;
    Input input;
    kiln_code code = input_open(k, str_from(source), options, &input);
    for (*module = 0; !code && !*module;) {
        Pack *pack = connection_request(k, "compile");
        pack_bin(pack, "source", input.data.data, input.data.size);
        code = pack_source_options(k, pack, &input.options, input.files);
        if (!code)
            code = build_finish(k, pack, input.options.timeout_ms, input.options.no_load, &input, 1,
                                module);
    }
    files_free(input.files);
    return code;
}

static kiln_code link_finish(kiln *k, Pack *pack, const kiln_link_options *given,
                             const Input *inputs, size_t count, kiln_module *module) {
    kiln_link_options options;
    kiln_code code = options_copy(k, &options, sizeof options, given);
    if (options.jit) {
        pack_map(pack, "jit");
        for (const kiln_setting *setting = options.jit; setting->name && !code; setting++)
            code = pack_setting(k, pack, setting->name, setting);
        pack_end(pack);
    }
    if (options.symbols) {
        pack_map(pack, "symbols");
        for (const kiln_symbol *symbol = options.symbols; symbol->name; symbol++)
            pack_place(pack, symbol->name, symbol->place);
        pack_end(pack);
    }
    return code ? code
                : build_finish(k, pack, options.timeout_ms, options.no_load, inputs, count, module);
}

static kiln_code link_input_open(kiln *k, const kiln_input *given, Input *input) {
    if (LACKS(k, given->data))
        return KILN_BAD_ARGUMENT;
    bool text = given->format == KILN_SOURCE || given->format == KILN_PTX;
    Str data = {given->data, given->size || !text ? given->size : strlen(given->data)};
    return input_open(k, data, given->compile, input);
}

static kiln_code pack_input(kiln *k, Pack *pack, const kiln_input *given, const Input *input) {
    pack_map(pack, NULL);
    pack_bin(pack, "data", input->data.data, input->data.size);
    if (given->name)
        pack_text(pack, "name", given->name);
    kiln_code code = pack_format(k, pack, "kind", given->format);
    if (!code)
        code = pack_source_options(k, pack, &input->options, input->files);
    pack_end(pack);
    return code;
}

kiln_code kiln_link(kiln *k, const kiln_input *inputs, size_t count,
                    const kiln_link_options *options, kiln_module *module) {
    if (LACKS(k, inputs) || LACKS(k, module))
        return KILN_BAD_ARGUMENT;
    CLEANUP(pointer_free) Input *own = calloc(count + 1, sizeof *own);
    if (!own)
        return report_no_memory(k);
    kiln_code code = KILN_OK;
    for (size_t i = 0; i < count && !code; i++)
        code = link_input_open(k, &inputs[i], &own[i]);
    for (*module = 0; !code && !*module;) {
        Pack *pack = connection_request(k, "link");
        pack_array(pack, "inputs");
        for (size_t i = 0; i < count && !code; i++)
            code = pack_input(k, pack, &inputs[i], &own[i]);
        pack_end(pack);
        if (!code)
            code = link_finish(k, pack, options, own, count, module);
    }
    for (size_t i = 0; i < count; i++)
        files_free(own[i].files);
    return code;
}

kiln_code kiln_load(kiln *k, const void *data, size_t size, const kiln_link_options *options,
                    kiln_module *module) {
    if (LACKS(k, data) || LACKS(k, module))
        return KILN_BAD_ARGUMENT;
    Pack *pack = connection_request(k, "load");
    pack_bin(pack, "data", data, size ? size : strlen(data));
    return link_finish(k, pack, options, NULL, 0, module);
}

const kiln_build *kiln_build_info(const kiln *k) {
    return &k->build;
}

static Pack *module_request(kiln *k, const char *method, kiln_module module) {
    Pack *pack = connection_request(k, method);
    pack_u64(pack, "module", module);
    return pack;
}

kiln_code kiln_fetch(kiln *k, kiln_module module, kiln_format format, void **data, size_t *size) {
    if (LACKS(k, data))
        return KILN_BAD_ARGUMENT;
    *data = NULL;
    Value result = NULL;
    kiln_code code = pack_format(k, module_request(k, "fetch", module), "format", format);
    if (!code)
        code = connection_call(k, &result);
    if (code)
        return code;
    Str bytes = map_str(result, "data");
    if (!(*data = calloc(bytes.size + 1, 1)))
        return report_no_memory(k);
    if (bytes.size)
        memcpy(*data, bytes.data, bytes.size);
    if (size)
        *size = bytes.size;
    return KILN_OK;
}

static kiln_param param_decode(Value param) {
    static const char *const kinds[] = {"unknown", "integer", "float", "bytes"};
    kiln_param decoded = {(uint32_t)map_u64(param, "size"), (uint32_t)map_u64(param, "offset")};
    for (unsigned kind = 0; kind < COUNT_OF(kinds); kind++)
        if (str_is(map_str(param, "kind"), kinds[kind]))
            decoded.kind = (kiln_param_kind)kind;
    return decoded;
}

static Kernel *kernel_decode(kiln_module module, const char *asked, Value result) {
    msgpack_object_array params = map_array(result, "params");
    Kernel *kernel = calloc(1, sizeof *kernel + params.size * sizeof(kiln_param));
    if (!kernel)
        return NULL;
    for (uint32_t i = 0; i < params.size; i++)
        kernel->params[i] = param_decode(&params.ptr[i]);
    kernel->asked = strdup(asked);
    kernel->info = (kiln_kernel){
        .module = module,
        .index = (uint32_t)map_u64(result, "index"),
        .param_count = params.size,
        .params = kernel->params,
        .name = str_copy(map_str(result, "name")),
        .symbol = str_copy(map_str(result, "symbol")),
        .registers = (uint32_t)map_u64(result, "registers"),
        .shared = (uint32_t)map_u64(result, "shared"),
        .local = (uint32_t)map_u64(result, "local"),
        .max_threads = (uint32_t)map_u64(result, "max_threads"),
        .block_size = (uint32_t)map_u64(result, "block_size"),
        .min_grid = (uint32_t)map_u64(result, "min_grid"),
    };
    if (kernel->asked && kernel->info.name && kernel->info.symbol)
        return kernel;
    kernel_free(kernel);
    return NULL;
}

static Module *module_add(kiln *k, kiln_module handle) {
    Module *module = calloc(1, sizeof *module);
    if (module)
        module->handle = handle;
    if (module && tsearch(module, &k->modules, handle_compare))
        return module;
    free(module);
    return NULL;
}

kiln_code kiln_find_kernel(kiln *k, kiln_module module, const char *name,
                           const kiln_kernel **kernel) {
    if (LACKS(k, name) || LACKS(k, (const void *)kernel))
        return KILN_BAD_ARGUMENT;
    *kernel = NULL;
    Module *record = handle_find(&k->modules, module);
    Kernel *found = record ? record->kernels : NULL;
    while (found && strcmp(found->asked, name) != 0)
        found = found->next;
    if (!found) {
        pack_text(module_request(k, "kernel", module), "kernel", name);
        Value result = NULL;
        kiln_code code = connection_call(k, &result);
        if (code)
            return code;
        if (!record)
            record = module_add(k, module);
        if (!record || !(found = kernel_decode(module, name, result)))
            return report_no_memory(k);
        found->next = record->kernels;
        record->kernels = found;
    }
    *kernel = &found->info;
    return KILN_OK;
}

kiln_code kiln_suggest_block(kiln *k, const kiln_kernel *kernel, uint32_t shared,
                             uint32_t *block_size, uint32_t *min_grid) {
    if (LACKS(k, kernel) || LACKS(k, block_size))
        return KILN_BAD_ARGUMENT;
    Pack *pack = module_request(k, "kernel", kernel->module);
    pack_u64(pack, "kernel", kernel->index);
    pack_nonzero(pack, "shared", shared);
    Value result = NULL;
    kiln_code code = connection_call(k, &result);
    *block_size = (uint32_t)map_u64(result, "block_size");
    if (min_grid)
        *min_grid = (uint32_t)map_u64(result, "min_grid");
    return code;
}

static Pack *global_request(kiln *k, const char *method, kiln_module module, const char *name,
                            uint64_t offset) {
    Pack *pack = module_request(k, method, module);
    pack_text(pack, "name", name);
    pack_nonzero(pack, "offset", offset);
    return pack;
}

kiln_code kiln_read_global(kiln *k, kiln_module module, const char *name, uint64_t offset,
                           void *data, size_t size) {
    if (LACKS(k, name) || (size && LACKS(k, data)))
        return KILN_BAD_ARGUMENT;
    pack_u64(global_request(k, "read_global", module, name, offset), "size", size);
    return connection_download(k, data, size);
}

kiln_code kiln_write_global(kiln *k, kiln_module module, const char *name, uint64_t offset,
                            const void *data, size_t size) {
    if (LACKS(k, name) || (size && LACKS(k, data)))
        return KILN_BAD_ARGUMENT;
    pack_bin(global_request(k, "write_global", module, name, offset), "data", data, size);
    return connection_call(k, NULL);
}
