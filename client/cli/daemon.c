#include "client/cli/daemon.h"

#include <libgen.h>
#include <limits.h>
#include <stdio.h>

#include "proto/base.h"

const char *const *daemon_command(void) {
    static char sibling[PATH_MAX];
    static const char *words[] = {"kilnd", NULL};
    char self[PATH_MAX];
    if (realpath("/proc/self/exe", self) &&
        snprintf(sibling, sizeof sibling, "%s/kilnd", dirname(self)) < PATH_MAX &&
        access(sibling, X_OK) == 0)
        words[0] = sibling;
    return words;
}

const char *daemon_device(void) {
    const char *device = getenv("KILN_DEVICE");
    return device && *device ? device : "cuda";
}
