/*
 * Compiles: each runs in a compiler process of its own, at most `compiles` at once for a user and
 * the rest in turn. Identical inputs of one user share a run. An input is hashed here but never
 * parsed.
 */
#pragma once

#include "daemon/supervisor/cache/cache.h"
#include "daemon/supervisor/workers/worker.h"

typedef struct {
    Core *core;
    Cache *cache;
    List list; /* oldest first */
    char compiler_version[256];
} Builds;

/* Asks the compiler for its version, which is part of every key. */
bool builds_open(Builds *builds, Core *core, Cache *cache, Error *error);

/* Serves PACKET_BUILD. Unless this fails, the answer follows now or later. */
bool builds_request(Builds *builds, Worker *worker, const Packet *request, int *input_fd,
                    Error *error);
/* The worker no longer waits for that call or, with 0, for any. Unwanted builds are stopped. */
void builds_abandon(Builds *builds, const Worker *worker, uint32_t call);
/* Acts on deadlines, which do not count the time that a build waits for its turn. */
void builds_tick(Builds *builds);
bool builds_are_running(const Builds *builds);
