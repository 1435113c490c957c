/* Requests about a module's kernels, globals and code. */
#include "daemon/worker/handlers.h"

#include <inttypes.h>

#include "daemon/worker/handlers/transfers.h"

bool handle_fetch(Client *client, const FetchRequest *request, Pack *result, Error *error) {
    static const char *const formats[] = {"ptx", "cubin", "ltoir"};
    Object *object = NULL;
    Artifact *artifact = NULL;
    unsigned format = 0;
    if (!object_find(client, request->module, &module_class, &object, error) ||
        !value_choose(request->format, "format", formats, COUNT_OF(formats), &format, error) ||
        !module_object_artifact(client, object, &artifact, error))
        return false;
    Str code =
        (Str[]){artifact->fields.ptx, artifact->fields.cubin, artifact->fields.ltoir}[format];
    if (code.size && code.size <= DATA_SIZE_MAX)
        pack_bin(result, "data", code.data, code.size);
    artifact_free(artifact);
    if (code.size > DATA_SIZE_MAX)
        return fail(error, ERR_LIMIT, "the %s is larger than one message", formats[format]);
    return code.size || fail(error, ERR_BAD_ARGUMENT, "the module holds no %s%s", formats[format],
                             format == 2 ? "; compile it with -dlto" : "");
}

static bool kernel_pack(const Module *module, Kernel *kernel, uint32_t shared, Pack *pack,
                        Error *error) {
    int min_grid = kernel->device->multiprocessors;
    int block_size = kernel->max_threads;
    if (!kernel_allow_shared(kernel, shared, error) ||
        (cu.cuOccupancyMaxPotentialBlockSize &&
         !device_check(cu.cuOccupancyMaxPotentialBlockSize(&min_grid, &block_size, kernel->function,
                                                           NULL, shared, 0),
                       "suggest a block size", error)))
        return false;
    pack_i64(pack, "index", kernel - module->kernels);
    pack_text(pack, "name", kernel->name);
    pack_text(pack, "symbol", kernel->symbol);
    pack_array(pack, "params");
    for (uint32_t i = 0; i < kernel->parameter_count; i++)
        param_pack(pack, &kernel->parameters[i]);
    pack_end(pack);
    pack_i64(pack, "registers", kernel->registers);
    pack_i64(pack, "shared", kernel->static_shared);
    pack_i64(pack, "local", kernel->local);
    pack_i64(pack, "max_threads", kernel->max_threads);
    pack_i64(pack, "block_size", block_size);
    pack_i64(pack, "min_grid", min_grid);
    return true;
}

bool handle_kernel(Client *client, const KernelRequest *request, Pack *result, Error *error) {
    Object *object = NULL;
    Kernel *kernel = NULL;
    return client_module(client, request->module, &object, error) &&
           module_select_kernel(object->module, request->kernel, &kernel, error) &&
           kernel_pack(object->module, kernel, request->shared, result, error);
}

bool handle_describe(Client *client, const DescribeRequest *request, Pack *result, Error *error) {
    Object *object = NULL;
    if (!client_module(client, request->module, &object, error))
        return false;
    const Module *module = object->module;
    pack_array(result, "kernels");
    for (uint32_t i = 0; i < module->kernel_count; i++) {
        pack_map(result, NULL);
        if (!kernel_pack(module, &module->kernels[i], 0, result, error))
            return false;
        pack_end(result);
    }
    pack_end(result);
    pack_array(result, "globals");
    for (uint32_t i = 0; i < module->global_count; i++) {
        pack_map(result, NULL);
        pack_text(result, "name", module->globals[i].name);
        pack_text(result, "symbol", module->globals[i].symbol);
        pack_u64(result, "size", module->globals[i].size);
        if (module->globals[i].scalar.kind)
            pack_text(result, "scalar", scalar_name(module->globals[i].scalar));
        pack_end(result);
    }
    pack_end(result);
    return true;
}

/* Finds a part of a global, and waits until the first stream is the only one with work. */
static bool global_access(Client *client, const ReadGlobalRequest *request, Object **object,
                          Extent *span, Stream **stream, Error *error) {
    Global *global = NULL;
    if (!client_module(client, request->module, object, error) ||
        !module_find_global((*object)->module, request->name, &global, error))
        return false;
    Extent whole = {global->address, global->size};
    if (request->offset > whole.size || request->size > whole.size - request->offset)
        return fail(error, ERR_BAD_ARGUMENT,
                    "%" PRIu64 " bytes at offset %" PRIu64
                    " do not fit in global '%.*s', which holds %" PRIu64,
                    request->size, request->offset, STR_ARG(request->name), whole.size);
    *span = (Extent){whole.start + request->offset,
                     request->has.size ? request->size : whole.size - request->offset};
    return client_stream(client, false, 0, stream, error) && client_wait(client, *stream, error);
}

bool handle_read_global(Client *client, const ReadGlobalRequest *request, Pack *result,
                        Error *error) {
    Object *object = NULL;
    Stream *stream = NULL;
    Extent span;
    return global_access(client, request, &object, &span, &stream, error) &&
           client_download(client, span, stream, result, error);
}

bool handle_write_global(Client *client, const WriteGlobalRequest *request, Pack *result,
                         Error *error) {
    (void)result;
    ReadGlobalRequest part = {
        request->module, request->name, request->offset, request->data.size, {.size = true}};
    Object *object = NULL;
    Stream *stream = NULL;
    Extent span;
    if (!global_access(client, &part, &object, &span, &stream, error))
        return false;
    module_object_touch(client, object);
    /* The request names no stream, so the value must be there for all of them. */
    return stream_upload(stream, span.start, request->data.data, span.size, error) &&
           (client->has_several_streams ? stream_wait(stream, error)
                                        : client_memory_prepared(client, error));
}
