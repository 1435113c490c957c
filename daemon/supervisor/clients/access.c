#include "daemon/supervisor/clients/access.h"

#include <stdio.h>

#include "daemon/common/confine.h"

enum { OVERFLOW_UID_DEFAULT = 65534 };

/* The sum of the last number of each line; `absent` if the file cannot be read. */
static uint64_t file_sum_last_column(const char *path, uint64_t absent) {
    FILE *file = fopen(path, "re");
    if (!file)
        return absent;
    uint64_t sum = 0;
    for (char line[128]; fgets(line, sizeof line, file);) {
        const char *space = strrchr(line, ' ');
        sum += strtoull(space ? space : line, NULL, 10);
    }
    fclose(file);
    return sum;
}

uid_t access_ambiguous_uid(void) {
    if (file_sum_last_column("/proc/self/uid_map", 0) == UINT32_MAX)
        return (uid_t)-1;
    return (uid_t)file_sum_last_column("/proc/sys/kernel/overflowuid", OVERFLOW_UID_DEFAULT);
}

bool access_check(const Config *config, uid_t uid, Error *error) {
    if (uid == geteuid())
        return true;
    if (config->device.cpu)
        return fail(error, ERR_DENIED,
                    "the CPU device runs clients' code natively, so it serves only uid %u",
                    geteuid());
    if (config->instrumented)
        return fail(error, ERR_DENIED,
                    "this daemon is instrumented and its workers are unconfined, so it serves "
                    "only uid %u",
                    geteuid());
    if (!config->allow_unconfined && !confine_has_landlock())
        return fail(error, ERR_DENIED,
                    "without Landlock the daemon serves only uid %u, unless the operator sets "
                    "allow_unconfined: %s",
                    geteuid(), confine_landlock_obstacle());
    return true;
}
