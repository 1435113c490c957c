/*
 * The three actions are one pipeline: each input becomes Code, the whole is linked unless it is one
 * cubin that loads as it is, and the result is described. The CPU device's image is built last, so
 * that it accepts and refuses what a GPU would.
 */
#include "daemon/compiler/job.h"

#include "daemon/compiler/binary.h"
#include "daemon/compiler/cubin_edit.h"
#include "daemon/compiler/describe.h"
#include "daemon/compiler/jit.h"
#include "daemon/compiler/linker.h"
#include "daemon/compiler/source.h"
#include "daemon/compiler/text.h"

typedef enum { ACTION_COMPILE, ACTION_LOAD, ACTION_LINK } Action;

enum { INPUTS_MAX = 1024, INPUT_NAME_MAX = 255 };

typedef struct {
    BuildJob fields;
    Action action;
    Jit jit;
    Target target;
    Words bound;
    size_t count;
    Source *sources; /* zero where the input is no source */
    Code *inputs;
    Code whole;
} Job;

static bool symbols_decode(Job *job, Error *error) {
    msgpack_object_map symbols =
        job->fields.symbols ? job->fields.symbols->via.map : (msgpack_object_map){0};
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
        words_add(&job->bound, process_copy(name));
    }
    return true;
}

static bool job_decode(Value fields, Target device, Job *job, Error *error) {
    static const char *const actions[] = {"compile", "load", "link"};
    unsigned action;
    if (!build_job_decode(fields, &job->fields, error) ||
        !value_choose(job->fields.action, "action", actions, COUNT_OF(actions), &action, error) ||
        !jit_parse(job->fields.jit, &job->jit, error) || !symbols_decode(job, error))
        return false;
    job->action = action;
    job->count = job->fields.inputs.size;
    unsigned most = job->action == ACTION_LINK ? INPUTS_MAX : 1;
    if (job->count < 1 || job->count > most)
        return fail(error, job->count ? ERR_LIMIT : ERR_BAD_ARGUMENT,
                    "expected 1 to %u inputs, got %zu", most, job->count);
    job->target = job->jit.target.number ? job->jit.target : device;
    if (job->fields.load && !target_check(job->target, device, error))
        return fail_within(error, "jit: field 'target'");
    job->sources = process_alloc(job->count * sizeof *job->sources);
    job->inputs = process_alloc(job->count * sizeof *job->inputs);
    return true;
}

static bool input_kind(const Job *job, const BuildInput *input, InputKind *kind, Error *error) {
    static const char *const kinds[] = {"source", "ptx", "cubin", "fatbin", "ltoir"};
    unsigned index = INPUT_SOURCE;
    if (job->action == ACTION_LOAD)
        return binary_recognize(input->data, kind, error);
    if (job->action == ACTION_LINK && !input->has.kind)
        return fail(error, ERR_BAD_ARGUMENT, "field 'kind' is missing");
    if (job->action == ACTION_LINK &&
        !value_choose(input->kind, "kind", kinds, COUNT_OF(kinds), &index, error))
        return false;
    *kind = index;
    return true;
}

static bool input_name(const Job *job, const BuildInput *input, size_t index, InputKind kind,
                       const char **name, Error *error) {
    if (input->name.size > INPUT_NAME_MAX || !text_is_one_line(input->name) ||
        text_contains(input->name, "\""))
        return fail(error, ERR_BAD_ARGUMENT,
                    "field 'name' must be one line of at most %d bytes, without quotes",
                    INPUT_NAME_MAX);
    if (input->name.size)
        *name = process_copy(input->name);
    else if (job->action == ACTION_COMPILE)
        *name = "source.cu";
    else
        *name = process_format("input%zu%s", index, kind == INPUT_SOURCE ? ".cu" : "");
    return true;
}

static bool input_compile(Job *job, size_t index, const BuildInput *input, const char *name,
                          Error *error) {
    Source *source = &job->sources[index];
    if (!source_decode(input, name, source, error))
        return false;
    if (job->action == ACTION_LINK) {
        words_extend(&source->options.nvrtc, &job->jit.nvrtc);
        words_add(&source->options.nvrtc, "--relocatable-device-code=true");
        if (job->jit.lto)
            words_add(&source->options.nvrtc, "--dlink-time-opt");
    }
    return source_compile(source, job->target, &job->inputs[index], error);
}

static bool input_read(Job *job, size_t index, Error *error) {
    Code *code = &job->inputs[index];
    Choice choice = {job->target, .relocatable = job->count > 1 || job->bound.count,
                     .prefer_ptx = job->jit.prefer_ptx, .prefer_lto = job->jit.lto};
    BuildInput input;
    InputKind kind;
    if (!build_input_decode(&job->fields.inputs.ptr[index], &input, error) ||
        !input_kind(job, &input, &kind, error) ||
        !input_name(job, &input, index, kind, &code->name, error))
        return false;
    if (kind != INPUT_SOURCE && (input.options.size || input.has.headers || input.names.size))
        return fail(error, ERR_BAD_ARGUMENT, "only a source takes options, headers and names");
    if (kind == INPUT_SOURCE ? !input_compile(job, index, &input, code->name, error)
                             : !binary_read(kind, input.data, &choice, code, error))
        return false;
    if (code->executable && choice.relocatable)
        return fail(error, ERR_BAD_ARGUMENT,
                    "the cubin is linked already and cannot be linked again; compile it with "
                    "-rdc=true");
    if (code_is_lto(code) && job->jit.no_lto)
        return fail(error, ERR_BAD_ARGUMENT, "LTO-IR cannot be linked while jit's 'lto' is false");
    bool only_fetched = job->action == ACTION_COMPILE && !job->fields.load;
    return only_fetched || !code->target.number || target_check(code->target, job->target, error);
}

static bool whole_bind(const Job *job, Cubin *cubin, Error *error) {
    for (size_t i = 0; i < job->bound.count; i++) {
        const char *name = job->bound.items[i];
        if (!cubin_bind(cubin, str_from(name), map_u64(job->fields.symbols, name), error))
            return fail_within(error, "symbol '%.200s'", name);
    }
    return true;
}

static bool whole_link(Job *job, Error *error) {
    LinkJob link = {job->inputs, job->count, job->target, job->jit.linker, job->bound};
    if (job->action == ACTION_COMPILE)
        words_extend(&link.options, &job->sources[0].options.linker);
    /* An input for sm_90a makes the whole one for sm_90a. */
    for (size_t i = 0; i < job->count; i++)
        if (!link.target.suffix && job->inputs[i].target.number == link.target.number)
            link.target.suffix = job->inputs[i].target.suffix;
    Cubin cubin;
    if (!linker_run(&link, &job->whole, error) || !cubin_open(job->whole.cubin, &cubin, error) ||
        !whole_bind(job, &cubin, error) || (job->count > 1 && !cubin_number_twins(&cubin, error)))
        return false;
    job->whole.cubin = (Str){cubin.data, cubin.size};
    if (job->count == 1 && !job->whole.ptx.size)
        job->whole.ptx = job->inputs[0].ptx;
    return true;
}

static bool whole_describe(const Job *job, Pack *artifact, Error *error) {
    Origin origin = {.bound = job->fields.symbols, .ptx = job->whole.ptx};
    if (job->count == 1 && job->sources[0].text)
        origin.source = &job->sources[0];
    bool ok = ptx_inspect(job->whole.ptx, &origin.declared, error);
    for (size_t i = 0; ok && !job->whole.ptx.size && i < job->count; i++)
        ok = ptx_inspect(job->inputs[i].ptx, &origin.declared, error);
    Cubin cubin;
    ok = ok && cubin_open(job->whole.cubin, &cubin, error) &&
         describe_module(&cubin, &origin, artifact, error);
    ptx_module_free(&origin.declared);
    return ok;
}

static void artifact_add(Pack *artifact, const char *key, Str bytes) {
    if (bytes.size)
        pack_bin(artifact, key, bytes.data, bytes.size);
}

static void names_pack(const Job *job, Pack *artifact) {
    pack_map(artifact, "names");
    for (const Source *source = job->sources; source < job->sources + job->count; source++)
        for (size_t i = 0; i < source->expressions.count; i++)
            pack_text(artifact, source->expressions.items[i], source->symbols.items[i]);
    pack_end(artifact);
}

static bool artifact_pack(const Job *job, bool host, Pack *artifact, Error *error) {
    /* A compile's cubin stays as NVRTC made it, so that a relocatable one can be linked later. */
    const Code *first = &job->inputs[0];
    Str cubin =
        job->action == ACTION_COMPILE && first->cubin.size ? first->cubin : job->whole.cubin;
    artifact_add(artifact, "cubin", cubin);
    artifact_add(artifact, "ptx", job->whole.ptx);
    if (job->count == 1)
        artifact_add(artifact, "ltoir", first->ltoir);
    names_pack(job, artifact);
    if (!job->fields.load)
        return true;
    Str image = job->whole.cubin;
    if (!whole_describe(job, artifact, error) ||
        (host && !source_build_for_host(&job->sources[0], job->whole.ptx, &image, error)))
        return false;
    if (image.data != cubin.data)
        artifact_add(artifact, "image", image);
    if (host)
        free((void *)image.data);
    return true;
}

bool job_run(Value fields, Target device, bool host, Pack *artifact, Error *error) {
    Job job = {0};
    if (!job_decode(fields, device, &job, error))
        return false;
    if (host && job.fields.load && job.action != ACTION_COMPILE)
        return fail(error, ERR_UNSUPPORTED,
                    "the CPU device runs only what `compile` builds from one source, not PTX, "
                    "cubins or linked code; a `link` with `load: false` can still be fetched");
    for (size_t i = 0; i < job.count; i++)
        if (!input_read(&job, i, error))
            return job.action == ACTION_LINK ? fail_within(error, "input %zu", i) : false;
    job.whole = job.inputs[0];
    bool complete = job.whole.executable || (job.action == ACTION_COMPILE && !job.fields.load);
    return (complete || whole_link(&job, error)) && artifact_pack(&job, host, artifact, error);
}
