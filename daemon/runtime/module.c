#include "daemon/runtime/module.h"

#include "daemon/runtime/anchor.h"
#include "daemon/runtime/gate.h"
#include "daemon/runtime/reclaim.h"

static void module_destroy(Warm *warm) {
    Module *module = CONTAINER_OF(warm, Module, warm);
    for (uint32_t i = 0; i < module->kernel_count; i++) {
        free(module->kernels[i].symbol);
        free(module->kernels[i].name);
        free(module->kernels[i].parameters);
    }
    for (uint32_t i = 0; i < module->global_count; i++) {
        free(module->globals[i].symbol);
        free(module->globals[i].name);
        free(module->globals[i].initial);
    }
    if (module->handle)
        cu.cuModuleUnload(module->handle);
    stack_release(&module->stack);
    free(module->kernels);
    free(module->globals);
    artifact_free(module->artifact);
    charge_refund(&module->host_charge);
    free(module);
}

static const WarmKind module_kind = {module_destroy};

static bool symbol_copy(const ArtifactSymbol *entry, char **symbol, char **name, Error *error) {
    *symbol = strndup(entry->symbol.data, entry->symbol.size);
    *name = strndup(entry->name.data, entry->name.size);
    return (*symbol && *name) || fail_memory(error);
}

static bool kernel_read_parameters(Kernel *kernel, msgpack_object_array types, Error *error) {
    size_t offset = 0;
    size_t size = 0;
    uint32_t count = 0;
    while (cu.cuFuncGetParamInfo(kernel->function, count, &offset, &size) == CUDA_SUCCESS)
        count++;
    if (!(kernel->parameters = calloc(count + 1, sizeof *kernel->parameters)))
        return fail_memory(error);
    for (uint32_t i = 0; i < count; i++) {
        cu.cuFuncGetParamInfo(kernel->function, i, &offset, &size);
        if (offset + size > PARAMETER_BYTES_MAX)
            return fail(error, ERR_LIMIT, "its parameters pass %d bytes", PARAMETER_BYTES_MAX);
        Param *param = &kernel->parameters[i];
        *param = param_decode(types.size == count ? &types.ptr[i] : NULL);
        param->offset = (uint32_t)offset;
        param->size = (uint32_t)size;
        kernel->parameter_bytes = (uint32_t)max_u64(kernel->parameter_bytes, offset + size);
    }
    kernel->parameter_count = count;
    return true;
}

static bool kernel_load(Module *module, const ArtifactSymbol *entry, Error *error) {
    Kernel *kernel = &module->kernels[module->kernel_count++];
    kernel->device = module->device;
    kernel->prints = module->artifact->fields.prints;
    if (!symbol_copy(entry, &kernel->symbol, &kernel->name, error))
        return false;
    const struct {
        CUfunction_attribute attribute;
        int *value;
    } wanted[] = {
        {CU_FUNC_ATTRIBUTE_NUM_REGS, &kernel->registers},
        {CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES, &kernel->static_shared},
        {CU_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES, &kernel->local},
        {CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK, &kernel->max_threads},
    };
    CUresult result = cu.cuModuleGetFunction(&kernel->function, module->handle, kernel->symbol);
    if (!result && cu.cuFuncLoad)
        result = cu.cuFuncLoad(kernel->function);
    for (size_t i = 0; i < COUNT_OF(wanted) && !result; i++)
        result = cu.cuFuncGetAttribute(wanted[i].value, wanted[i].attribute, kernel->function);
    return (device_check(result, "load it", error) &&
            kernel_read_parameters(kernel, entry->params, error)) ||
           fail_within(error, "kernel '%s'", kernel->name);
}

static bool kernels_load(Module *module, Error *error) {
    msgpack_object_array list = module->artifact->fields.kernels;
    if (!(module->kernels = calloc(list.size + 1, sizeof *module->kernels)))
        return fail_memory(error);
    for (uint32_t i = 0; i < list.size; i++) {
        ArtifactSymbol entry;
        if (!artifact_symbol_decode(&list.ptr[i], &entry, error) ||
            !kernel_load(module, &entry, error))
            return false;
    }
    return true;
}

static bool globals_load(Module *module, Str image, Stream *stream, Error *error) {
    msgpack_object_array list = module->artifact->fields.globals;
    if (!(module->globals = calloc(list.size + 1, sizeof *module->globals)))
        return fail_memory(error);
    for (uint32_t i = 0; i < list.size; i++) {
        Global *global = &module->globals[module->global_count++];
        ArtifactSymbol entry;
        if (!artifact_symbol_decode(&list.ptr[i], &entry, error) ||
            !symbol_copy(&entry, &global->symbol, &global->name, error))
            return false;
        global->scalar = scalar_parse(entry.scalar);
        if (!device_check(cu.cuModuleGetGlobal(&global->address, &global->size, module->handle,
                                               global->symbol),
                          "find it", error))
            return fail_within(error, "global '%s'", global->name);
        /* Initial values are in the image, so a global larger than that has none. */
        if (global->size > image.size)
            continue;
        if (!(global->initial = malloc(global->size + 1)))
            return fail_memory(error);
        if (!stream_download(stream, global->initial, global->address, global->size, error))
            return false;
    }
    return true;
}

static bool globals_reset(const Module *module, Stream *stream, Error *error) {
    for (uint32_t i = 0; i < module->global_count; i++) {
        const Global *global = &module->globals[i];
        if (global->initial
                ? !stream_upload(stream, global->address, global->initial, global->size, error)
                : !stream_fill(stream, global->address, global->size, (Str){"", 1}, error))
            return false;
    }
    return true;
}

static bool module_load(Module *module, Stream *stream, Error *error) {
    const ArtifactFields *fields = &module->artifact->fields;
    Str image = fields->has.image ? fields->image : fields->cubin;
    if (!image.size)
        return fail(error, ERR_BAD_ARGUMENT, "the module holds no code that can be loaded");
    /* The driver wants the image aligned, and text terminated. */
    CLEANUP(pointer_free) char *copy = calloc(image.size + 1, 1);
    if (!copy)
        return fail_memory(error);
    memcpy(copy, image.data, image.size);
    for (unsigned attempt = 0;
         !device_check(cu.cuModuleLoadData(&module->handle, copy), "load the module", error);)
        if (!reclaim_memory(stream_task(stream), &attempt, error))
            return false;
    if (!kernels_load(module, error) || !globals_load(module, image, stream, error))
        return false;
    uint64_t bytes = image.size;
    size_t stack = 0;
    for (uint32_t i = 0; i < module->global_count; i++)
        bytes += module->globals[i].size;
    for (uint32_t i = 0; i < module->kernel_count; i++)
        stack = max_u64(stack, (size_t)module->kernels[i].local);
    return charge_host(stream_task(stream), &module->host_charge, module->artifact->bytes.size,
                       error) &&
           charge_resize(stream_task(stream), &module->warm.charge, RESOURCE_DEVICE_MEMORY, bytes,
                         error) &&
           stack_require(stream_task(stream), &module->stack, stack, error);
}

/* Inside the gate. Takes over the artifact. */
static bool module_create(Artifact *artifact, Stream *stream, Module **created, Error *error) {
    Module *module = calloc(1, sizeof *module);
    if (!module) {
        artifact_free(artifact);
        return fail_memory(error);
    }
    module->artifact = artifact;
    module->anchored = artifact_is_anchored(&artifact->fields);
    module->device = stream_device(stream);
    if (!module_load(module, stream, error)) {
        charge_refund(&module->warm.charge);
        module_destroy(&module->warm);
        return false;
    }
    warm_insert(&module->warm, &module_kind, artifact->key, sizeof artifact->key,
                !module->global_count, stream);
    task_count(stream_task(stream), COUNTER_MODULE_LOADS);
    *created = module;
    return true;
}

bool module_acquire(Artifact *artifact, Stream *stream, Module **module, Error *error) {
    Warm *warm = warm_take(&module_kind, artifact->key, sizeof artifact->key, stream);
    if (!warm && gate_acquire(stream_task(stream), error)) {
        /* Another client may have loaded it while this one waited. */
        warm = warm_take(&module_kind, artifact->key, sizeof artifact->key, stream);
        bool created = !warm && module_create(artifact, stream, module, error);
        gate_release(stream_task(stream));
        if (!warm)
            return created;
    }
    artifact_free(artifact);
    if (!warm)
        return false;
    task_count(stream_task(stream), COUNTER_MODULE_HITS);
    Module *found = CONTAINER_OF(warm, Module, warm);
    if (!globals_reset(found, stream, error)) {
        module_release(found, stream);
        return false;
    }
    *module = found;
    return true;
}

void module_release(Module *module, Stream *stream) {
    if (module)
        warm_put(&module->warm, stream);
}

bool kernel_allow_shared(Kernel *kernel, uint32_t bytes, Error *error) {
    int most = kernel->device->shared_max - kernel->static_shared;
    if (bytes > (uint32_t)most)
        return fail(error, ERR_BAD_ARGUMENT,
                    "shared: expected at most %d bytes of dynamic shared memory, got %u", most,
                    bytes);
    if ((int)bytes + kernel->static_shared <= kernel->device->shared_default ||
        atomic_load(&kernel->shared_raised))
        return true;
    if (!device_check(cu.cuFuncSetAttribute(kernel->function,
                                            CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, most),
                      "raise the shared-memory limit", error))
        return false;
    atomic_store(&kernel->shared_raised, true);
    return true;
}
