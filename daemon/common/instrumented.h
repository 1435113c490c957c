/* The setting `instrumented`, which the supervisor hands to its children in their environment. */
#pragma once

#include <stdbool.h>
#include <stdlib.h>

/* Whether the daemon runs under a profiler or a checker, for one kernel author. */
static inline bool is_instrumented(void) {
    return getenv("KILN_INSTRUMENTED") != NULL;
}

/* Only the setting decides, whatever environment the daemon was started with. */
static inline void instrumented_set(bool on) {
    if (on)
        setenv("KILN_INSTRUMENTED", "1", 1);
    else
        unsetenv("KILN_INSTRUMENTED");
}

/*
 * Whether each device buffer is to be an allocation of its own. compute-sanitizer would take a
 * whole slab for one allocation, and see no overrun within it.
 */
static inline bool wants_exact_buffers(void) {
    const char *value = is_instrumented() ? getenv("KILN_EXACT_BUFFERS") : NULL;
    return value && value[0] == '1';
}
