#include "daemon/compiler/binary/jit.h"

#include "daemon/compiler/base/text.h"

// clang-format off
#define JIT_FIELDS(F) \
    F(max_registers, U32, OPTIONAL) F(threads_per_block, U32, OPTIONAL) \
    F(max_threads_per_block, U32, OPTIONAL) F(min_blocks_per_sm, U32, OPTIONAL) \
    F(override_directives, BOOL, OPTIONAL) F(optimization_level, U32, OPTIONAL) \
    F(target, STR, OPTIONAL) F(fallback, STR, OPTIONAL) F(cache_mode, STR, OPTIONAL) \
    F(debug, BOOL, OPTIONAL) F(line_info, BOOL, OPTIONAL) F(verbose, BOOL, OPTIONAL) \
    F(lto, BOOL, OPTIONAL) F(ftz, BOOL, OPTIONAL) F(prec_div, BOOL, OPTIONAL) \
    F(prec_sqrt, BOOL, OPTIONAL) F(fma, BOOL, OPTIONAL) F(position_independent, BOOL, OPTIONAL) \
    F(referenced_kernels, ARRAY, OPTIONAL) F(referenced_variables, ARRAY, OPTIONAL) \
    F(optimize_unused_variables, BOOL, OPTIONAL)
// clang-format on
FIELDS(JitFields, jit_fields, JIT_FIELDS)

/* The same on every architecture that CUDA 13 supports. */
enum { THREADS_MAX = 1024, REGISTERS_MAX = 255, BLOCK_REGISTERS = 65536 };
enum { REGISTER_STEP = 8, THREAD_STEP = 128 };

static void jit_add(Jit *jit, const char *nvrtc, const char *linker) {
    if (nvrtc)
        words_add(&jit->nvrtc, nvrtc);
    words_add(&jit->linker, linker);
}

static void jit_add_ptxas(Jit *jit, const char *option) {
    const char *passed = process_format("-Xptxas=%s", option);
    jit_add(jit, passed, passed);
}

static bool ranges_check(const JitFields *fields, Error *error) {
#define RANGE(name, least, most) \
    { #name, fields->has.name, fields->name, least, most }
    const struct {
        const char *name;
        bool given;
        uint32_t value, least, most;
    } ranges[] = {
        RANGE(max_registers, 1, REGISTERS_MAX),
        RANGE(threads_per_block, 1, THREADS_MAX),
        RANGE(max_threads_per_block, 1, THREADS_MAX),
        RANGE(min_blocks_per_sm, 1, 32),
        RANGE(optimization_level, 0, 4),
    };
    for (size_t i = 0; i < COUNT_OF(ranges); i++)
        if (ranges[i].given &&
            (ranges[i].value < ranges[i].least || ranges[i].value > ranges[i].most))
            return fail(error, ERR_BAD_ARGUMENT, "field '%s': expected %u to %u, got %u",
                        ranges[i].name, ranges[i].least, ranges[i].most, ranges[i].value);
    return true;
}

/* `threads_per_block` asks for so few registers that a block of that size can be launched. */
static uint64_t registers_allowed(const JitFields *fields) {
    uint64_t most = fields->has.max_registers ? fields->max_registers : REGISTERS_MAX;
    if (!fields->has.threads_per_block)
        return most;
    uint64_t each = BLOCK_REGISTERS / round_up(fields->threads_per_block, THREAD_STEP);
    return min_u64(most, each / REGISTER_STEP * REGISTER_STEP);
}

static void numbers_add(const JitFields *fields, Jit *jit) {
    if (fields->has.max_registers || fields->has.threads_per_block) {
        const char *option = process_format("-maxrregcount=%d", (int)registers_allowed(fields));
        jit_add(jit, option, option);
    }
    if (fields->has.max_threads_per_block)
        jit_add_ptxas(jit, process_format("--maxntid=%u", fields->max_threads_per_block));
    if (fields->has.min_blocks_per_sm)
        jit_add_ptxas(jit, process_format("--minnctapersm=%u", fields->min_blocks_per_sm));
    /* The driver's levels 3 and 4 are both ptxas's default. */
    if (fields->has.optimization_level && fields->optimization_level < 3)
        jit_add_ptxas(jit, process_format("--opt-level=%u", fields->optimization_level));
}

static void switches_add(const JitFields *fields, Jit *jit) {
    const struct {
        bool given, value;
        const char *nvrtc, *linker;
    } arithmetic[] = {
        {fields->has.ftz, fields->ftz, "ftz", "ftz"},
        {fields->has.prec_div, fields->prec_div, "prec-div", "prec-div"},
        {fields->has.prec_sqrt, fields->prec_sqrt, "prec-sqrt", "prec-sqrt"},
        {fields->has.fma, fields->fma, "fmad", "fma"},
    };
    for (size_t i = 0; i < COUNT_OF(arithmetic); i++) {
        bool value = arithmetic[i].value;
        if (arithmetic[i].given)
            jit_add(jit, process_format("--%s=%s", arithmetic[i].nvrtc, value ? "true" : "false"),
                    process_format("-%s=%d", arithmetic[i].linker, value));
    }
    if (fields->has.fma && !fields->fma)
        jit_add(jit, NULL, "-Xptxas=--fmad=false");
    if (fields->debug)
        jit_add(jit, "--device-debug", "-g");
    if (fields->line_info)
        jit_add(jit, "--generate-line-info", "-lineinfo");
    if (fields->verbose)
        jit_add(jit, "-Xptxas=--verbose", "-verbose");
    if (fields->optimize_unused_variables)
        jit_add(jit, NULL, "-optimize-unused-variables");
    if (fields->override_directives)
        jit_add_ptxas(jit, "--override-directive-values");
    if (fields->position_independent)
        jit_add_ptxas(jit, "--position-independent-code=true");
}

static bool choices_add(const JitFields *fields, Jit *jit, Error *error) {
    static const char *const fallbacks[] = {"binary", "ptx"};
    static const char *const caches[] = {"none", "cg", "ca"};
    unsigned fallback = 0;
    unsigned cache = 0;
    if ((fields->has.fallback && !value_choose(fields->fallback, "fallback", fallbacks,
                                               COUNT_OF(fallbacks), &fallback, error)) ||
        (fields->has.cache_mode &&
         !value_choose(fields->cache_mode, "cache_mode", caches, COUNT_OF(caches), &cache, error)))
        return false;
    jit->prefer_ptx = fallback == 1;
    if (cache)
        jit_add_ptxas(jit, process_format("--def-load-cache=%s", caches[cache]));
    if (fields->has.target && !target_parse(fields->target, &jit->target, error))
        return fail_within(error, "field 'target'");
    jit->target.virtual = false;
    return true;
}

static bool references_add(msgpack_object_array names, const char *what, Jit *jit, Error *error) {
    for (uint32_t i = 0; i < names.size; i++) {
        Str name;
        if (!value_decode(&names.ptr[i], FIELD_STR, &name, error))
            return fail_within(error, "field 'referenced_%s'", what);
        if (!text_made_of(name, TEXT_IDENTIFIER "*"))
            return fail(error, ERR_BAD_ARGUMENT,
                        "field 'referenced_%s': '%.*s' is not a symbol or a part of one", what,
                        STR_ARG(name));
        jit_add(jit, NULL, process_format("-%s-used=%s", what, process_copy(name)));
    }
    return true;
}

bool jit_parse(Value map, Jit *jit, Error *error) {
    JitFields fields;
    *jit = (Jit){0};
    if (!map)
        return true;
    if (!jit_fields_decode(map, &fields, error) || !ranges_check(&fields, error) ||
        !choices_add(&fields, jit, error) ||
        !references_add(fields.referenced_kernels, "kernels", jit, error) ||
        !references_add(fields.referenced_variables, "variables", jit, error))
        return fail_within(error, "jit");
    numbers_add(&fields, jit);
    switches_add(&fields, jit);
    jit->lto = fields.lto;
    jit->no_lto = fields.has.lto && !fields.lto;
    return true;
}
