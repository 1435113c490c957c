/*
 * Where the driver keeps what it compiles for a worker. cuFFT ships most kernels as PTX, and
 * without this every new plan would compile them again. The driver runs what it finds there, so
 * each worker has a folder of its own, which ends with it.
 */
#pragma once

#include <limits.h>

#include "daemon/supervisor/core.h"

/* The folder that holds all workers' folders. */
typedef struct {
    uv_loop_t *loop;
    char path[PATH_MAX]; /* a copy that a thread may read; empty for none */
    uv_work_t sweep;
    bool sweeping, sweep_again;
} JitRoot;

typedef struct {
    JitRoot *root;
    char *path; /* NULL if there is none, which costs only time */
    int lock;   /* tells other daemons with this cache that the folder is in use */
} JitCache;

/* Also sweeps up after daemons that were killed. */
void jit_root_open(JitRoot *root, const Core *core);
/* Removes the folders that no daemon is using, before it returns. */
void jit_root_sweep(const JitRoot *root);

void jit_cache_open(JitCache *cache, JitRoot *root);
/* Has the folder removed in the background. Accepts {0}. */
void jit_cache_close(JitCache *cache);
