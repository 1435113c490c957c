/* The machine that a test or benchmark runs on. Nothing here needs cmocka. */
#pragma once

#include <limits.h>
#include <sys/types.h>

#include "proto/base.h"

/* What to pass as --device: $KILN_TEST_DEVICE, else the first GPU if there is one, else `cpu`. */
const char *test_device(void);
bool test_on_gpu(void);
/* Whether $KILN_TEST_FULL=1 asks for the long form of the long tests. */
bool test_is_full(void);

/* `relative` from the running program's folder, such as "../bin/kiln". */
void program_path(char path[PATH_MAX], const char *relative);
/* `name` in a folder of this process's own, which other users can enter. It is removed at exit. */
void scratch_path(char path[PATH_MAX], const char *name);
void folder_remove(const char *path);
/* A file's bytes and a NUL, from malloc, or NULL. `size` may be NULL. */
char *file_slurp(const char *path, size_t *size);
bool file_put(const char *path, Str bytes);

void sleep_ms(unsigned ms);
/* Whether `condition` turns true within that time. It is evaluated every few milliseconds. */
#define eventually(ms, condition)                            \
    __extension__({                                          \
        uint64_t end_ = now_ns() + (uint64_t)(ms)*NS_PER_MS; \
        bool met_;                                           \
        while (!(met_ = (condition)) && now_ns() < end_)     \
            sleep_ms(3);                                     \
        met_;                                                \
    })

/* Like fork, but the child is killed when the calling thread ends. It must leave by _exit. */
pid_t process_fork(void);
/* Reaps a child: its exit status, 128 + the signal that ended it, or -1 if it is still running. */
int process_wait(pid_t pid, unsigned timeout_ms);
/* False for a zombie. */
bool process_is_running(pid_t pid);
/* How many running children it has. The first `most` go to `children`. */
unsigned process_children(pid_t parent, pid_t *children, unsigned most);
/* Resident bytes; open descriptors; processor time in milliseconds. 0 where unknown. */
uint64_t process_memory(pid_t pid);
unsigned process_fd_count(pid_t pid);
uint64_t process_cpu_ms(pid_t pid);
