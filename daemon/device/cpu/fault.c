/*
 * Faults. As on a GPU they are final, so the thread that meets one has nothing to unwind: it tells
 * everyone and sleeps until the process ends.
 */
#include "daemon/device/cpu/cpu.h"

#include <signal.h>
#include <stdatomic.h>

static struct {
    int signal;
    CUresult result;
    struct sigaction previous;
} traps[] = {
    {SIGSEGV, CUDA_ERROR_ILLEGAL_ADDRESS},
    {SIGBUS, CUDA_ERROR_ILLEGAL_ADDRESS},
    {SIGILL, CUDA_ERROR_ILLEGAL_INSTRUCTION},
    {SIGFPE, CUDA_ERROR_LAUNCH_FAILED},
};

static _Atomic CUresult ended;
/* Initial-exec, because the other models may allocate on a first use within the handler. */
static _Thread_local volatile bool in_device_work __attribute__((tls_model("initial-exec")));

CUresult fault_result(void) {
    return ended;
}

void fault_catch(bool catching) {
    in_device_work = catching;
}

void fault_raise(CUresult result) {
    CUresult none = CUDA_SUCCESS;
    atomic_compare_exchange_strong(&ended, &none, result);
    streams_wake();
    for (;;)
        pause();
}

static void fault_handle(int signal, siginfo_t *info, void *context) {
    size_t i = 0;
    while (traps[i].signal != signal)
        i++;
    bool sent = info->si_code <= 0;
    if (in_device_work && !sent)
        fault_raise(traps[i].result);
    /* The process's own: on return the instruction faults again, as if we had never been here. */
    sigaction(signal, &traps[i].previous, NULL);
    if (sent)
        raise(signal);
}

bool fault_install(void) {
    static atomic_bool installed;
    if (atomic_exchange(&installed, true))
        return true;
    struct sigaction action = {.sa_sigaction = fault_handle, .sa_flags = SA_SIGINFO | SA_ONSTACK};
    for (size_t i = 0; i < COUNT_OF(traps); i++)
        if (sigaction(traps[i].signal, &action, &traps[i].previous) < 0)
            return false;
    return true;
}

void fault_other_signals(sigset_t *signals) {
    sigfillset(signals);
    for (size_t i = 0; i < COUNT_OF(traps); i++)
        sigdelset(signals, traps[i].signal);
}
