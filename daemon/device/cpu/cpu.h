/* What the parts of the CPU device share. Each part fills its own entries of the Driver table. */
#pragma once

#include <signal.h>

#include "daemon/common/list.h"
#include "daemon/device/cpu/prelude/abi.h"
#include "daemon/device/driver.h"

enum {
    CPU_MULTIPROCESSORS = 4,
    CPU_BLOCK_THREADS = 1024,
    CPU_BLOCK_DEPTH = 64,
    CPU_GRID_HEIGHT = 65535,
    CPU_SHARED_DEFAULT = 48 * 1024,
    CPU_SHARED_RESERVED = 1024, /* by each block */
    CPU_MULTIPROCESSOR_SHARED = KILN_CPU_SHARED_MAX + CPU_SHARED_RESERVED,
    CPU_MULTIPROCESSOR_THREADS = 2048,
    CPU_MULTIPROCESSOR_BLOCKS = 32,
    CPU_ARCHITECTURE = 90,
};

void memory_fill(Driver *driver);
void stream_fill(Driver *driver);
void transfer_fill(Driver *driver);
void module_fill(Driver *driver);
void graph_fill(Driver *driver);
void fft_fill(Driver *driver);

static inline void *pointer_from(CUdeviceptr address) {
    return (void *)(uintptr_t)address; // NOLINT(performance-no-int-to-ptr)
}

/* fault.c */

/* What ended the context, or CUDA_SUCCESS. */
CUresult fault_result(void);
bool fault_install(void);
/* The signals that no fault raises. */
void fault_other_signals(sigset_t *signals);
/* Says whether a signal on this thread would be the device's fault rather than the process's. */
void fault_catch(bool catching);
/* Ends the context, and with it the calling thread's work for good. */
_Noreturn void fault_raise(CUresult result);

/* stream.c */

/* Work on a stream: the start of a block from malloc, which the stream frees. */
typedef struct Command Command;
struct Command {
    void (*run)(Command *command);
    void (*release)(Command *command); /* optional; called whether or not the command ran */
    List link;
};

/* Takes over the command, even on failure. NULL stands for a failed allocation. */
CUresult stream_submit(CUstream stream, Command *command);
/* Accepts NULL. */
void command_free(Command *command);
/* Moves a command that was filled in on the stack to the heap. */
void *command_clone(const Command *command, size_t size);
/* Makes every waiter look at fault_result. */
void streams_wake(void);

/* block.c */

enum { LAUNCH_ALIGNMENT = 128 };

typedef struct {
    Command command;
    CUmodule module;
    KilnCpuPlace (*locate)(void);
    const KilnCpuKernel *kernel;
    KilnCpuIndex grid, block;
    _Alignas(LAUNCH_ALIGNMENT) char parameters[];
} Launch;

void block_fill(KilnCpuServices *services);
/* Runs the blocks of a grid, in order, on the calling thread. */
void block_run_grid(const Launch *launch);
/* Within a kernel. */
KilnCpuPlace block_place(void);
/* Frees what block_run_grid kept for the calling thread. */
void block_forget(void);

/* services.c */

void services_fill(KilnCpuServices *services);
/* Empties printf's buffer, as a synchronisation does on a GPU. */
void services_drain(void);

/* module.c */

/* Checks a launch and copies its parameters. Free it with command_free. */
CUresult launch_create(const CUDA_KERNEL_NODE_PARAMS *from, Launch **launch);
Launch *launch_clone(const Launch *launch);
