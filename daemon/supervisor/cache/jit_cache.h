/*
 * Where the driver keeps what it compiles for a worker. cuFFT ships most kernels as PTX, and
 * without this every new plan would compile them again. The driver runs what it finds there, so
 * each worker has a folder of its own, which ends with it.
 */
#pragma once

typedef struct {
    char *path; /* NULL if there is none, which costs only time */
    int lock;   /* tells other daemons with this cache that the folder is in use */
} JitCache;

/* Call once, before the others. Sweeps up after daemons that were killed. */
void jit_caches_open(void);
/* Removes the folders that no daemon is using, before it returns. */
void jit_caches_sweep(void);

void jit_cache_open(JitCache *cache);
/* Has the folder removed in the background. Accepts {0}. */
void jit_cache_close(JitCache *cache);
