#include "daemon/runtime/ending.h"

#include <stdio.h>
#include <sys/eventfd.h>

bool ending_open(Ending *ending, Error *error) {
    ending->wake_fd = eventfd(0, EFD_CLOEXEC);
    return ending->wake_fd >= 0 || fail_errno(error, "create an eventfd");
}

void ending_begin(Ending *ending, const End *end) {
    if (!atomic_exchange(&ending->claimed, true)) {
        ending->cause = *end;
        atomic_store(&ending->begun, true);
        eventfd_write(ending->wake_fd, 1);
    }
    while (!atomic_load(&ending->begun))
        cpu_relax();
}

void ending_notice(Ending *ending, const Error *error) {
    if (error->code != ERR_DEVICE_FAULT)
        return;
    /* The driver's own words follow the last colon. */
    const char *colon = strrchr(error->message, ':');
    End end = {.kind = END_FAULT};
    snprintf(end.reason, sizeof end.reason, "%.255s", colon ? colon + 2 : error->message);
    ending_begin(ending, &end);
}

const End *ending_cause(const Ending *ending) {
    return atomic_load(&ending->begun) ? &ending->cause : NULL;
}

bool ending_check(const Ending *ending, Error *error) {
    return !atomic_load(&ending->begun) || fail(error, ERR_INTERRUPTED, "%s", ending->cause.reason);
}

void ending_park(void) {
    for (;;)
        pause();
}
