/* What kernels ask of the host. It runs on their stacks, so it too is built without sanitizers. */
#include "daemon/device/cpu/cpu.h"

#include <fenv.h>
#include <stdatomic.h>
#include <stdio.h>

/* As on a GPU, what is printed between two synchronisations is bounded. */
enum { PRINTED_MAX = 8 * MIB };
static _Atomic uint64_t printed;

/* Formats first: a wild argument must not fault while stdout is locked. */
PRINTF_LIKE(1, 0) static int service_print(const char *format, va_list arguments) {
    char *text = NULL;
    int size = format ? vasprintf(&text, format, arguments) : -1;
    if (size < 0)
        return -1;
    if (atomic_fetch_add(&printed, (uint64_t)size) < PRINTED_MAX) {
        fwrite(text, 1, (size_t)size, stdout);
        fflush(stdout);
    }
    free(text);
    return size;
}

void services_drain(void) {
    printed = 0;
}

static void service_assertion(const char *text, const char *file, unsigned line,
                              const char *function) {
    KilnCpuPlace at = block_place();
    fprintf(stderr, "%s:%u: %s: block: [%u,%u,%u], thread: [%u,%u,%u] Assertion `%s` failed.\n",
            file, line, function, at.block->x, at.block->y, at.block->z, at.thread->x, at.thread->y,
            at.thread->z, text);
    fflush(stderr);
    fault_raise(CUDA_ERROR_ASSERT);
}

static void service_trap(void) {
    fault_raise(CUDA_ERROR_LAUNCH_FAILED);
}

static long long service_clock(void) {
    return (long long)now_ns();
}

static void service_round(KilnCpuRounding rounding) {
    static const int modes[] = {[KILN_CPU_NEAREST] = FE_TONEAREST,
                                [KILN_CPU_TO_ZERO] = FE_TOWARDZERO,
                                [KILN_CPU_UP] = FE_UPWARD,
                                [KILN_CPU_DOWN] = FE_DOWNWARD};
    fesetround(modes[rounding]);
}

void services_fill(KilnCpuServices *services) {
    *services = (KilnCpuServices){.clock = service_clock,
                                  .round = service_round,
                                  .print = service_print,
                                  .assertion = service_assertion,
                                  .trap = service_trap};
    block_fill(services);
}
