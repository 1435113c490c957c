/*
 * The supervisor: one libuv loop that accepts connections, hands them to workers, and owns all that
 * must outlive a worker. It never loads CUDA and is not on the data path.
 */
#pragma once

#include "daemon/supervisor/state.h"

/* Runs until it is told to stop, and returns the exit status. Only `core.config` must be set. */
int supervisor_run(Supervisor *supervisor, int argc, char **argv);
