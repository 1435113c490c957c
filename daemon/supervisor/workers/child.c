#include "daemon/supervisor/workers/child.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <sys/wait.h>

#include "daemon/common/instrumented.h"
#include "daemon/common/memfile.h"
#include "daemon/common/paths.h"

enum { ENVIRONMENT_MAX = 64 };

static void environment_select(char *selected[ENVIRONMENT_MAX]) {
    static const char *const prefixes[] = {
        "PATH=", "LD_LIBRARY_PATH=", "TMPDIR=",        "CUDA_",         "NVIDIA_",
        "KILN_", "ASAN_OPTIONS=",    "UBSAN_OPTIONS=", "TSAN_OPTIONS=", "LSAN_OPTIONS="};
    size_t count = 0;
    for (char **entry = environ; *entry; entry++)
        for (size_t i = 0; i < COUNT_OF(prefixes) && count < ENVIRONMENT_MAX - 1; i++)
            if (strncmp(*entry, prefixes[i], strlen(prefixes[i])) == 0)
                selected[count++] = *entry;
    selected[count] = NULL;
}

/* A child can be replaced; the supervisor holds everybody's buffers. */
static void child_expose_to_oom_killer(int pid) {
    char path[64];
    snprintf(path, sizeof path, "/proc/%d/oom_score_adj", pid);
    CLEANUP(fd_close) int fd = open(path, O_WRONLY | O_CLOEXEC);
    if (fd >= 0)
        file_write_at(fd, str_from("500"), 0);
}

bool child_spawn(uv_loop_t *loop, uv_process_t *process, const char *const *arguments,
                 const int *fds, size_t fd_count, uv_exit_cb on_exit, Error *error) {
    char path[PATH_MAX] = "";
    bool found = paths_libexec(arguments[0], path, error);
    char *environment[ENVIRONMENT_MAX];
    environment_select(environment);
    /* A profiler or checker follows the workers by variables of its own. */
    bool followed = is_instrumented() && strcmp(arguments[0], "kiln-worker") == 0;
    uv_stdio_container_t stdio[3 + CHILD_FDS_MAX] = {
        {UV_IGNORE}, {UV_IGNORE}, {UV_INHERIT_FD, {.fd = STDERR_FILENO}}};
    for (size_t i = 0; i < fd_count; i++)
        stdio[3 + i] = (uv_stdio_container_t){UV_INHERIT_FD, {.fd = fds[i]}};
    /* Also when the program is missing, so that the handle is always there to be closed. */
    int result = uv_spawn(loop, process,
                          &(uv_process_options_t){.exit_cb = on_exit,
                                                  .file = path,
                                                  .args = (char **)arguments,
                                                  .env = followed ? environ : environment,
                                                  .flags = UV_PROCESS_DETACHED,
                                                  .stdio_count = 3 + (int)fd_count,
                                                  .stdio = stdio});
    if (result && found)
        error_set(error, result == UV_EMFILE || result == UV_EAGAIN ? ERR_LIMIT : ERR_INTERNAL,
                  "cannot start %s: %s", arguments[0], uv_strerror(result));
    if (!result)
        child_expose_to_oom_killer(process->pid);
    return result == 0;
}

void child_kill(const uv_process_t *process) {
    if (process->pid > 0)
        kill(-process->pid, SIGKILL);
}

bool child_read_line(const char *path, const char *const *arguments, bool whole_environment,
                     char *line, size_t capacity, Error *error) {
    CLEANUP(fd_close) int output = memfile_create("kiln-output", 0, error);
    if (output < 0)
        return false;
    char *environment[ENVIRONMENT_MAX];
    environment_select(environment);
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, output, STDOUT_FILENO);
    posix_spawn_file_actions_adddup2(&actions, output, STDERR_FILENO);
    pid_t pid = 0;
    int status = 0;
    errno = posix_spawn(&pid, path, &actions, NULL, (char *const *)arguments,
                        whole_environment ? environ : environment);
    bool ran = errno == 0 && waitpid(pid, &status, 0) == pid;
    posix_spawn_file_actions_destroy(&actions);
    ssize_t size = ran ? pread(output, line, capacity - 1, 0) : -1;
    if (size < 0)
        return fail(error, ERR_INTERNAL, "cannot run %s: %s", path, strerror(errno));
    line[size] = '\0';
    line[strcspn(line, "\n")] = '\0';
    return (status == 0 && line[0]) ||
           fail(error, ERR_INTERNAL, "%s failed: %s", arguments[0], line);
}
