#include "daemon/worker/objects/module.h"

#include <inttypes.h>

#include "daemon/worker/objects/stream.h"

bool module_object_artifact(Client *client, const Object *object, Artifact **artifact,
                            Error *error) {
    if (object->entry.size < BUILD_KEY_SIZE)
        return fail(error, ERR_INTERNAL, "the session's record of a module is damaged");
    CLEANUP(pointer_free) char *blob = state_get_blob(&client->state, &object->entry, error);
    return blob && artifact_from((const uint8_t *)blob,
                                 (Str){blob + BUILD_KEY_SIZE, object->entry.size - BUILD_KEY_SIZE},
                                 artifact, error);
}

enum { CHUNK_SIZE = 1 << 20 };

static uint64_t globals_size(const Module *module) {
    uint64_t size = 0;
    for (uint32_t i = 0; i < module->global_count; i++)
        size += module->globals[i].size;
    return size;
}

/* Copies all globals, one after another, to or from a blob of the state. */
static bool globals_copy(Client *client, const Module *module, uint64_t offset, bool saving,
                         Stream *stream, Error *error) {
    CLEANUP(pointer_free) char *chunk = malloc(CHUNK_SIZE);
    if (!chunk)
        return fail_memory(error);
    for (uint32_t i = 0; i < module->global_count; i++) {
        const Global *global = &module->globals[i];
        for (size_t done = 0, size = 0; done < global->size; done += size, offset += size) {
            size = min_u64(global->size - done, CHUNK_SIZE);
            CUdeviceptr at = global->address + done;
            bool copied = saving
                              ? stream_download(stream, chunk, at, size, error) &&
                                    state_write(&client->state, offset, (Str){chunk, size}, error)
                              : state_read(&client->state, offset, chunk, size, error) &&
                                    stream_upload(stream, at, chunk, size, error);
            if (!copied)
                return false;
        }
    }
    return true;
}

static bool module_object_save(Client *client, Object *object, Error *error) {
    Stream *stream = NULL;
    if (!object->module || !object->entry.has_state)
        return true;
    Blob blob = state_reserve(&client->state, globals_size(object->module));
    if (!client_stream(client, false, 0, &stream, error) ||
        !globals_copy(client, object->module, blob.offset, true, stream, error)) {
        state_erase(&client->state, blob);
        return false;
    }
    object->entry.carried.offset = blob.offset;
    object_save(client, object);
    object->entry.carried.size = blob.size;
    object_save(client, object);
    return true;
}

/* Once the module is loaded its globals may change, so the saved values no longer count. */
static void module_object_unsave(Client *client, Object *object) {
    Blob blob = object->entry.carried;
    if (!object->module || !blob.size)
        return;
    object->entry.carried.size = 0;
    object_save(client, object);
    state_erase(&client->state, blob);
}

static bool globals_restore(Client *client, const Module *module, Blob blob, Stream *stream,
                            Error *error) {
    if (blob.size && blob.size != globals_size(module))
        return fail(error, ERR_INTERNAL, "the session's record of a module's globals is damaged");
    return !blob.size || globals_copy(client, module, blob.offset, false, stream, error);
}

bool module_object_load(Client *client, Object *object, Artifact *artifact, Error *error) {
    Stream *stream = NULL;
    Module *module = NULL;
    if (!client_prepare_memory(client, &stream, error)) {
        artifact_free(artifact);
        return false;
    }
    if (!module_acquire(artifact, stream, &module, error))
        return false;
    if (!globals_restore(client, module, object->entry.carried, stream, error) ||
        (module->global_count && !client_memory_prepared(client, error))) {
        module_release(module, stream);
        return false;
    }
    object->module = module;
    client->anchored_modules += module->anchored;
    module_object_unsave(client, object);
    return true;
}

static void module_object_release(Client *client, Object *object, Stream *last) {
    if (!object->module)
        return;
    batcher_forget(client->batcher);
    client->anchored_modules -= object->module->anchored;
    module_release(object->module, last);
}

void module_object_touch(Client *client, Object *object) {
    if (object->entry.has_state || !object->module->global_count)
        return;
    object->entry.has_state = true;
    object_save(client, object);
}

/* After a recovery a module is loaded when it is first needed, so that resuming is quick. */
bool client_module(Client *client, uint64_t handle, Object **object, Error *error) {
    if (!object_find(client, handle, &module_class, object, error))
        return false;
    if ((*object)->module)
        return true;
    if (!(*object)->entry.loadable)
        return fail(error, ERR_BAD_ARGUMENT,
                    "the module was built with load: false, so it serves fetch only");
    Artifact *artifact = NULL;
    return module_object_artifact(client, *object, &artifact, error) &&
           module_object_load(client, *object, artifact, error);
}

bool module_select_kernel(const Module *module, Value name, Kernel **kernel, Error *error) {
    if (name->type == MSGPACK_OBJECT_POSITIVE_INTEGER) {
        if (name->via.u64 >= module->kernel_count)
            return fail(error, ERR_BAD_ARGUMENT,
                        "the module has no kernel of index %" PRIu64 "; it has %u", name->via.u64,
                        module->kernel_count);
        *kernel = &module->kernels[name->via.u64];
        return true;
    }
    Str text;
    if (!value_decode(name, FIELD_STR, &text, error))
        return fail_within(error, "field 'kernel'");
    return module_find_kernel(module, text, kernel, error);
}

bool client_kernel(Client *client, uint64_t module, Value name, Kernel **kernel, Error *error) {
    Object *object = NULL;
    return client_module(client, module, &object, error) &&
           module_select_kernel(object->module, name, kernel, error);
}

const ObjectClass module_class = {
    OBJECT_MODULE,      "a module",          true, NULL, module_object_release,
    module_object_save, module_object_unsave};
