/*
 * Linked into kilnd-for-anyone in place of access_check. The CPU device serves only the daemon's
 * own user, so without this nothing between users could be tested where there is no GPU.
 */
#include "daemon/supervisor/config/config.h"

bool __wrap_access_check(const Config *config, uid_t uid, Error *error);

bool __wrap_access_check(const Config *config, uid_t uid, Error *error) {
    (void)config, (void)uid, (void)error;
    return true;
}
