/*
 * Compiles: each runs in a compiler process of its own, at most `compiles` at once for a user and
 * the rest in turn. Identical jobs of one user share a run. A job is hashed here but never parsed.
 */
#pragma once

#include "daemon/supervisor/workers/worker.h"

/* Asks the compiler for its version, which is part of every key. */
bool builds_open(Error *error);
const char *builds_compiler_version(void);

/* Serves PACKET_BUILD. Unless this fails, the answer follows now or later. */
bool builds_request(Worker *worker, const Packet *request, int *job_fd, Error *error);
/* A build that nobody waits for any more is stopped. */
void builds_forget(const Worker *worker);
void builds_tick(void);
bool builds_are_running(void);
