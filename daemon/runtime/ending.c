#include "daemon/runtime/ending.h"

#include <sys/eventfd.h>

static End cause;
static atomic_bool claimed, begun;
static int wake_fd = -1;

int ending_open(void) {
    wake_fd = eventfd(0, EFD_CLOEXEC);
    return wake_fd;
}

void ending_begin(const End *end) {
    if (!atomic_exchange(&claimed, true)) {
        cause = *end;
        atomic_store(&begun, true);
        eventfd_write(wake_fd, 1);
    }
    while (!atomic_load(&begun))
        cpu_relax();
}

const End *ending_cause(void) {
    return atomic_load(&begun) ? &cause : NULL;
}

bool ending_check(Error *error) {
    return !atomic_load(&begun) || fail(error, ERR_INTERRUPTED, "%s", cause.reason);
}

void ending_park(void) {
    for (;;)
        pause();
}
