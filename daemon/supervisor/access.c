#include "daemon/supervisor/access.h"

#include "daemon/common/confine.h"

bool access_check(const Config *config, uid_t uid, Error *error) {
    if (uid == geteuid())
        return true;
    if (config->device.cpu)
        return fail(error, ERR_DENIED,
                    "the CPU device runs clients' code natively, so it serves only uid %u",
                    geteuid());
    if (!config->allow_unconfined && !confine_has_landlock())
        return fail(error, ERR_DENIED,
                    "this kernel lacks Landlock, so the daemon serves only uid %u unless the "
                    "operator sets allow_unconfined",
                    geteuid());
    return true;
}
