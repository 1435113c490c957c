/*
 * The three actions are one pipeline: each input becomes Code, the whole is linked unless it is one
 * cubin that loads as it is, and the result is described. The CPU device's image is built last, so
 * that it accepts and refuses what a GPU would.
 */
#include "daemon/compiler/build.h"

#include "daemon/compiler/base/text.h"
#include "daemon/compiler/binary/binary.h"
#include "daemon/compiler/binary/cubin_edit.h"
#include "daemon/compiler/binary/jit.h"
#include "daemon/compiler/binary/linker.h"
#include "daemon/compiler/describe.h"
#include "daemon/compiler/source/signatures.h"

typedef enum { ACTION_COMPILE, ACTION_LOAD, ACTION_LINK } Action;

enum { INPUTS_MAX = 1024, INPUT_NAME_MAX = 255 };

typedef struct {
    BuildRequest fields;
    Action action;
    Jit jit;
    Target target;
    Words bound;
    size_t count;
    Source *sources; /* zero where the input is no source */
    Code *inputs;
    Code whole;
    Words missing;
} Build;

static bool symbols_decode(Build *build, Error *error) {
    msgpack_object_map symbols =
        build->fields.symbols ? build->fields.symbols->via.map : (msgpack_object_map){0};
    for (uint32_t i = 0; i < symbols.size; i++) {
        Str name;
        uint64_t address;
        if (!value_decode(&symbols.ptr[i].key, FIELD_STR, &name, error) ||
            !value_decode(&symbols.ptr[i].val, FIELD_U64, &address, error))
            return fail_within(error, "symbols");
        if (!text_made_of(name, TEXT_IDENTIFIER) || text_made_of((Str){name.data, 1}, TEXT_DIGITS))
            return fail(error, ERR_BAD_ARGUMENT,
                        "symbols: '%.*s' is not a symbol; a name in a namespace must be mangled",
                        STR_ARG(name));
        words_add(&build->bound, process_copy(name));
    }
    return true;
}

static bool build_decode(Value fields, Target device, Build *build, Error *error) {
    static const char *const actions[] = {"compile", "load", "link"};
    unsigned action;
    if (!build_request_decode(fields, &build->fields, error) ||
        !value_choose(build->fields.action, "action", actions, COUNT_OF(actions), &action, error) ||
        !jit_parse(build->fields.jit, &build->jit, error) || !symbols_decode(build, error))
        return false;
    build->action = action;
    build->count = build->fields.inputs.size;
    unsigned most = build->action == ACTION_LINK ? INPUTS_MAX : 1;
    if (build->count < 1 || build->count > most)
        return fail(error, build->count ? ERR_LIMIT : ERR_BAD_ARGUMENT,
                    "expected 1 to %u inputs, got %zu", most, build->count);
    build->target = build->jit.target.number ? build->jit.target : device;
    if (build->fields.load && !target_check(build->target, device, error))
        return fail_within(error, "jit: field 'target'");
    build->sources = process_alloc(build->count * sizeof *build->sources);
    build->inputs = process_alloc(build->count * sizeof *build->inputs);
    return true;
}

static bool input_kind(const Build *build, const BuildInput *input, InputKind *kind, Error *error) {
    static const char *const kinds[] = {"source", "ptx", "cubin", "fatbin", "ltoir"};
    unsigned index = INPUT_SOURCE;
    if (build->action == ACTION_LOAD)
        return binary_recognize(input->data, kind, error);
    if (build->action == ACTION_LINK && !input->has.kind)
        return fail(error, ERR_BAD_ARGUMENT, "field 'kind' is missing");
    if (build->action == ACTION_LINK &&
        !value_choose(input->kind, "kind", kinds, COUNT_OF(kinds), &index, error))
        return false;
    *kind = index;
    return true;
}

static bool input_name(const Build *build, const BuildInput *input, size_t index, InputKind kind,
                       const char **name, Error *error) {
    if (input->name.size > INPUT_NAME_MAX || !text_is_one_line(input->name) ||
        text_contains(input->name, "\""))
        return fail(error, ERR_BAD_ARGUMENT,
                    "field 'name' must be one line of at most %d bytes, without quotes",
                    INPUT_NAME_MAX);
    if (input->name.size)
        *name = process_copy(input->name);
    else if (build->action == ACTION_COMPILE)
        *name = "source.cu";
    else
        *name = process_format("input%zu%s", index, kind == INPUT_SOURCE ? ".cu" : "");
    return true;
}

static bool build_is_typed(const Build *build) {
    return build->fields.load && !build->fields.untyped;
}

static bool input_compile(Build *build, size_t index, const BuildInput *input, const char *name,
                          Error *error) {
    Source *source = &build->sources[index];
    if (!source_decode(input, name, &build->missing, source, error))
        return false;
    if (build->action == ACTION_LINK) {
        words_extend(&source->options.nvrtc, &build->jit.nvrtc);
        words_add(&source->options.nvrtc, "--relocatable-device-code=true");
        if (build->jit.lto)
            words_add(&source->options.nvrtc, "--dlink-time-opt");
    }
    return source_compile(source, build->target, build_is_typed(build), &build->inputs[index],
                          error);
}

static bool input_read(Build *build, size_t index, Error *error) {
    Code *code = &build->inputs[index];
    Choice choice = {build->target, .relocatable = build->count > 1 || build->bound.count,
                     .prefer_ptx = build->jit.prefer_ptx, .prefer_lto = build->jit.lto};
    BuildInput input;
    InputKind kind;
    if (!build_input_decode(&build->fields.inputs.ptr[index], &input, error) ||
        !input_kind(build, &input, &kind, error) ||
        !input_name(build, &input, index, kind, &code->name, error))
        return false;
    if (kind != INPUT_SOURCE &&
        (input.options.size || input.has.headers || input.has.files || input.names.size))
        return fail(error, ERR_BAD_ARGUMENT,
                    "only a source takes options, headers, files and names");
    if (kind == INPUT_SOURCE ? !input_compile(build, index, &input, code->name, error)
                             : !binary_read(kind, input.data, &choice, code, error))
        return false;
    if (code->executable && choice.relocatable)
        return fail(error, ERR_BAD_ARGUMENT,
                    "the cubin is linked already and cannot be linked again; compile it with "
                    "-rdc=true");
    if (code_is_lto(code) && build->jit.no_lto)
        return fail(error, ERR_BAD_ARGUMENT, "LTO-IR cannot be linked while jit's 'lto' is false");
    bool only_fetched = build->action == ACTION_COMPILE && !build->fields.load;
    return only_fetched || !code->target.number || target_check(code->target, build->target, error);
}

static bool whole_bind(const Build *build, Cubin *cubin, Error *error) {
    for (size_t i = 0; i < build->bound.count; i++) {
        const char *name = build->bound.items[i];
        if (!cubin_bind(cubin, str_from(name), map_u64(build->fields.symbols, name), error))
            return fail_within(error, "symbol '%.200s'", name);
    }
    return true;
}

static bool whole_link(Build *build, Error *error) {
    Linkage link = {build->inputs, build->count, build->target, build->jit.linker, build->bound};
    if (build->action == ACTION_COMPILE)
        words_extend(&link.options, &build->sources[0].options.linker);
    /* An input for sm_90a makes the whole one for sm_90a. */
    for (size_t i = 0; i < build->count; i++)
        if (!link.target.suffix && build->inputs[i].target.number == link.target.number)
            link.target.suffix = build->inputs[i].target.suffix;
    Cubin cubin;
    if (!linker_run(&link, &build->whole, error) ||
        !cubin_open(build->whole.cubin, &cubin, error) || !whole_bind(build, &cubin, error) ||
        (build->count > 1 && !cubin_number_twins(&cubin, error)))
        return false;
    build->whole.cubin = (Str){cubin.data, cubin.size};
    if (build->count == 1 && !build->whole.ptx.size)
        build->whole.ptx = build->inputs[0].ptx;
    return true;
}

/* LTO-IR does not list its symbols, so its source is asked about all that the module has. */
static bool source_find_types(Source *source, const Code *code, const Cubin *whole,
                              const Words *all_globals, Error *error) {
    CLEANUP(ptx_module_free) PtxModule module = {0};
    Words kernels = {0};
    if (!ptx_inspect(code->ptx, &module, error))
        return false;
    for (size_t i = 0; i < module.kernel_count; i++)
        if (module.kernels[i].parameter_count)
            words_add(&kernels, process_copy(module.kernels[i].symbol));
    for (size_t i = 0; !code->ptx.size && i < whole->symbol_count; i++)
        if (cubin_symbol_kind(whole, &whole->symbols[i]) == SYMBOL_KERNEL)
            words_add(&kernels, cubin_symbol_name(whole, &whole->symbols[i]).data);
    Words globals = {0};
    for (size_t i = 0; i < all_globals->count; i++) {
        bool own = !code->ptx.size;
        for (size_t j = 0; j < module.variable_count; j++)
            own |= str_is(module.variables[j].symbol, all_globals->items[i]);
        if (own)
            words_add(&globals, all_globals->items[i]);
    }
    return signatures_complete(source, code->target, &kernels, &globals, error);
}

static bool whole_describe(const Build *build, Pack *artifact, Error *error) {
    Origin origin = {.bound = build->fields.symbols,
                     .sources = build->sources,
                     .count = build->count,
                     .ptx = build->whole.ptx};
    bool ok = ptx_inspect(build->whole.ptx, &origin.declared, error);
    for (size_t i = 0; ok && !build->whole.ptx.size && i < build->count; i++)
        ok = ptx_inspect(build->inputs[i].ptx, &origin.declared, error);
    Cubin cubin;
    ok = ok && cubin_open(build->whole.cubin, &cubin, error);
    Words globals = ok && build_is_typed(build) ? describe_globals(&cubin, &origin) : (Words){0};
    for (size_t i = 0; ok && build_is_typed(build) && i < build->count; i++)
        ok = !build->sources[i].text ||
             source_find_types(&build->sources[i], &build->inputs[i], &cubin, &globals, error);
    ok = ok && describe_module(&cubin, &origin, artifact, error);
    ptx_module_free(&origin.declared);
    return ok;
}

static void artifact_add(Pack *artifact, const char *key, Str bytes) {
    if (bytes.size)
        pack_bin(artifact, key, bytes.data, bytes.size);
}

static void names_pack(const Build *build, Pack *artifact) {
    pack_map(artifact, "names");
    for (const Source *source = build->sources; source < build->sources + build->count; source++)
        for (size_t i = 0; i < source->expressions.count; i++)
            pack_text(artifact, source->expressions.items[i], source->symbols.items[i]);
    pack_end(artifact);
}

static bool artifact_pack(const Build *build, bool host, Pack *artifact, Error *error) {
    /* A compile's cubin stays as NVRTC made it, so that a relocatable one can be linked later. */
    const Code *first = &build->inputs[0];
    Str cubin =
        build->action == ACTION_COMPILE && first->cubin.size ? first->cubin : build->whole.cubin;
    artifact_add(artifact, "cubin", cubin);
    artifact_add(artifact, "ptx", build->whole.ptx);
    if (build->count == 1)
        artifact_add(artifact, "ltoir", first->ltoir);
    names_pack(build, artifact);
    if (!build->fields.load)
        return true;
    Str image = build->whole.cubin;
    if (!whole_describe(build, artifact, error) ||
        (host && !source_build_for_host(&build->sources[0], build->whole.ptx, &image, error)))
        return false;
    if (image.data != cubin.data)
        artifact_add(artifact, "image", image);
    if (host)
        free((void *)image.data);
    return true;
}

static bool build_perform(Build *build, bool host, Pack *artifact, Error *error) {
    if (host && build->fields.load && build->action != ACTION_COMPILE)
        return fail(error, ERR_UNSUPPORTED,
                    "the CPU device runs only what `compile` builds from one source, not PTX, "
                    "cubins or linked code; a `link` with `load: false` can still be fetched");
    for (size_t i = 0; i < build->count; i++)
        if (!input_read(build, i, error))
            return build->action == ACTION_LINK ? fail_within(error, "input %zu", i) : false;
    build->whole = build->inputs[0];
    bool complete =
        build->whole.executable || (build->action == ACTION_COMPILE && !build->fields.load);
    return (complete || whole_link(build, error)) && artifact_pack(build, host, artifact, error);
}

bool build_run(Value fields, Target device, bool host, Pack *artifact, Error *error) {
    Build build = {0};
    pack_map(artifact, NULL);
    if (!build_decode(fields, device, &build, error))
        return false;
    bool built = build_perform(&build, host, artifact, error);
    if (!build.missing.count ||
        (!built && error->code != ERR_COMPILE_FAILED && error->code != ERR_UNSUPPORTED))
        return built;
    /* One of those files may mend the failure. The question is an artifact, so it is cached. */
    if (!built) {
        error_clear(error);
        pack_reset(artifact);
        pack_map(artifact, NULL);
        pack_bool(artifact, "incomplete", true);
    }
    pack_array(artifact, "missing");
    for (size_t i = 0; i < build.missing.count; i++)
        pack_bin(artifact, NULL, build.missing.items[i], strlen(build.missing.items[i]));
    pack_end(artifact);
    return true;
}
