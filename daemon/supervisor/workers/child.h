/* Starting the daemon's children. */
#pragma once

#include "daemon/supervisor/core.h"

enum { CHILD_FDS_MAX = 3 };

/*
 * Runs arguments[0] from libexec in a session of its own, with `fds` as descriptors 3 and up and
 * only the environment that CUDA needs. Close `process` with uv_close even after a failure.
 */
bool child_spawn(uv_loop_t *loop, uv_process_t *process, const char *const *arguments,
                 const int *fds, size_t fd_count, uv_exit_cb on_exit, Error *error);
/* Kills the child and all that it started. */
void child_kill(const uv_process_t *process);

/* Runs `path` to its end, which blocks the loop, and reads the first line that it prints. */
bool child_read_line(const char *path, const char *const *arguments, bool whole_environment,
                     char *line, size_t capacity, Error *error);
