/* Checked launches. */
#pragma once

#include "daemon/worker/handlers.h"

/* Lays out `args` (NULL for none) in a block of the kernel's parameter_bytes. */
bool arguments_pack(Client *client, const Kernel *kernel, Value args, char *block, Error *error);

/* Checks a request. The launch's parameters are the client's block, until its next launch. */
bool launch_prepare(Client *client, const LaunchRequest *request, Launch *launch, Object **module,
                    Error *error);
/* What must be noted before a launch is queued: it may print, and change its module's globals. */
void launch_announce(Client *client, const Launch *launch, Object *module);
