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

bool module_object_load(Client *client, Object *object, Artifact *artifact, Error *error) {
    Stream *stream = NULL;
    if (!client_prepare_memory(client, &stream, error)) {
        artifact_free(artifact);
        return false;
    }
    return module_acquire(artifact, stream, &object->module, error) &&
           (!object->module->global_count || client_memory_prepared(client, error));
}

static void module_object_release(Client *client, Object *object, Stream *last) {
    if (object->module)
        batcher_forget(client->batcher);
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

const ObjectClass module_class = {OBJECT_MODULE, "a module", true, NULL, module_object_release};
