#include "daemon/compiler/describe.h"

#include "daemon/compiler/base/symbol.h"
#include "daemon/compiler/params.h"
#include "daemon/compiler/source/constants.h"
#include "daemon/compiler/source/signatures.h"

static const PtxKernel *kernel_declared(const PtxModule *ptx, Str symbol) {
    for (size_t i = 0; i < ptx->kernel_count; i++)
        if (str_equal(ptx->kernels[i].symbol, symbol))
            return &ptx->kernels[i];
    return NULL;
}

static const char *type_learned(const Origin *origin, Str symbol) {
    const char *type = NULL;
    for (size_t i = 0; i < origin->count && !type; i++)
        type = signatures_find(&origin->sources[i], symbol);
    return type;
}

/* What NVRTC said is exact. Otherwise a mangled symbol tells the types, in any kind of input. */
static const char *kernel_parameters(const Origin *origin, Str symbol) {
    if (type_learned(origin, symbol))
        return type_learned(origin, symbol);
    CLEANUP(pointer_free) char *signature = symbol_signature(symbol);
    const char *list = signature ? signature_parameters(signature) : NULL;
    return list ? process_copy(str_from(list)) : NULL;
}

/* Leaves the map of an ArtifactSymbol open. */
static void symbol_open(Pack *pack, Str symbol) {
    CLEANUP(pointer_free) char *name = symbol_source_name(symbol);
    pack->failed |= !name;
    pack_map(pack, NULL);
    pack_str(pack, "symbol", symbol);
    pack_text(pack, "name", name);
}

static void kernel_pack(Pack *pack, const Origin *origin, Str symbol) {
    const PtxKernel *declared = kernel_declared(&origin->declared, symbol);
    symbol_open(pack, symbol);
    params_pack(pack, kernel_parameters(origin, symbol), declared);
    pack_end(pack);
}

static void global_pack(Pack *pack, const Origin *origin, Str symbol) {
    const char *type = type_learned(origin, symbol);
    const char *scalar = type ? scalar_name(variable_scalar(type)) : NULL;
    symbol_open(pack, symbol);
    if (scalar)
        pack_text(pack, "scalar", scalar);
    pack_end(pack);
}

static bool kernel_is_unique(const Cubin *cubin, const CubinSymbol *kernel) {
    for (const CubinSymbol *other = cubin->symbols; other < kernel; other++)
        if (cubin_symbol_kind(cubin, other) == SYMBOL_KERNEL &&
            str_equal(cubin_symbol_name(cubin, other), cubin_symbol_name(cubin, kernel)))
            return false;
    return true;
}

static bool symbol_check(const Cubin *cubin, const CubinSymbol *symbol, Error *error) {
    Str name = cubin_symbol_name(cubin, symbol);
    switch (cubin_symbol_kind(cubin, symbol)) {
    case SYMBOL_MANAGED:
        return fail(error, ERR_UNSUPPORTED,
                    "'%.*s' is __managed__, but a module's memory cannot be mapped into a client; "
                    "use __device__ with read_global and write_global, or a host buffer",
                    STR_ARG(name));
    case SYMBOL_TEXTURE:
        return fail(error, ERR_UNSUPPORTED,
                    "'%.*s' is a texture, surface or sampler reference, whose binding every "
                    "client of the module would share; pass a buffer instead",
                    STR_ARG(name));
    case SYMBOL_UNDEFINED:
        return !symbol_is_device_runtime(name) || symbol_refuse_device_runtime(name, error);
    case SYMBOL_KERNEL:
        return ELF64_ST_BIND(symbol->st_info) != STB_LOCAL || kernel_is_unique(cubin, symbol) ||
               fail(
                   error, ERR_UNSUPPORTED,
                   "several inputs define a static kernel '%.*s', and a launch could not say which",
                   STR_ARG(name));
    default:
        return true;
    }
}

static bool symbol_is_global(const Cubin *cubin, const CubinSymbol *symbol, const Origin *origin) {
    Str name = cubin_symbol_name(cubin, symbol);
    return cubin_symbol_kind(cubin, symbol) == SYMBOL_VARIABLE &&
           !symbol_is_compiler_made(name, symbol->st_size) && !map_get(origin->bound, name.data) &&
           !(origin->count == 1 && origin->sources->text &&
             constant_is_folded(origin->sources, origin->ptx, name));
}

Words describe_globals(const Cubin *cubin, const Origin *origin) {
    Words symbols = {0};
    for (size_t i = 0; i < cubin->symbol_count; i++)
        if (symbol_is_global(cubin, &cubin->symbols[i], origin))
            words_add(&symbols, cubin_symbol_name(cubin, &cubin->symbols[i]).data);
    return symbols;
}

bool describe_module(const Cubin *cubin, const Origin *origin, Pack *artifact, Error *error) {
    const CubinSymbol *end = cubin->symbols + cubin->symbol_count;
    bool prints = false;
    pack_array(artifact, "kernels");
    for (const CubinSymbol *symbol = cubin->symbols; symbol < end; symbol++) {
        Str name = cubin_symbol_name(cubin, symbol);
        if (!symbol_check(cubin, symbol, error))
            return false;
        if (cubin_symbol_kind(cubin, symbol) == SYMBOL_KERNEL)
            kernel_pack(artifact, origin, name);
        prints |= str_is(name, "vprintf");
    }
    pack_end(artifact);
    pack_array(artifact, "globals");
    for (const CubinSymbol *symbol = cubin->symbols; symbol < end; symbol++)
        if (symbol_is_global(cubin, symbol, origin))
            global_pack(artifact, origin, cubin_symbol_name(cubin, symbol));
    pack_end(artifact);
    pack_bool(artifact, "prints", prints);
    return true;
}
