/*
 * Collects one client's pipelined launches and replays sequences that repeat as CUDA graphs with
 * patched arguments, which costs a third of launching them one by one. The owner flushes it as soon
 * as no further launch is waiting, so nothing is held back.
 */
#pragma once

#include "daemon/runtime/module.h"

/* A launch that has been checked. */
typedef struct {
    Kernel *kernel;
    uint32_t grid[3], block[3], shared;
    uint32_t cluster[3]; /* zeros: none */
    bool cooperative;
    char *parameters; /* the kernel's parameter_bytes */
} Launch;

typedef struct Batcher Batcher;

/* NULL when memory runs out. */
Batcher *batcher_new(void);
/* Accepts NULL, as do batcher_is_empty, batcher_flush, batcher_drop and batcher_forget. */
void batcher_free(Batcher *batcher);

/* Copies the launch. One that a graph cannot hold is issued at once, after those before it. */
bool batcher_add(Batcher *batcher, const Launch *launch, Stream *stream, Error *error);
/* Issues a launch at once, after those before it, with a deadline of its own. */
bool batcher_issue(Batcher *batcher, const Launch *launch, Stream *stream, uint32_t timeout_ms,
                   Error *error);
/* Issues a launch that the device is waiting for, with its marker. Nothing may be held. */
bool batcher_issue_alone(Batcher *batcher, const Launch *launch, Stream *stream, Error *error);
/* Issues all that is held; `recorded` says that this very sequence will come again. */
bool batcher_flush(Batcher *batcher, bool recorded, Error *error);
/* Forgets the launches that are held. */
void batcher_drop(Batcher *batcher);
bool batcher_is_empty(const Batcher *batcher);
/* Drops the graphs, which must not outlive their kernels' modules. */
void batcher_forget(Batcher *batcher);
