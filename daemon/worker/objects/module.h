/* Module handles: loading them and finding their kernels. */
#pragma once

#include "daemon/worker/client.h"

extern const ObjectClass module_class;

/* A module handle, loaded. */
bool client_module(Client *client, uint64_t handle, Object **object, Error *error);
/* A `module` and `kernel` pair. */
bool client_kernel(Client *client, uint64_t module, Value name, Kernel **kernel, Error *error);
/* A `kernel` field: a name or an index. */
bool module_select_kernel(const Module *module, Value name, Kernel **kernel, Error *error);

/* A copy of the artifact that the state holds for the handle. */
bool module_object_artifact(Client *client, const Object *object, Artifact **artifact,
                            Error *error);
/* Takes over the artifact. */
bool module_object_load(Client *client, Object *object, Artifact *artifact, Error *error);
/* Notes that the module's globals, if it has any, may no longer hold their initial values. */
void module_object_touch(Client *client, Object *object);
