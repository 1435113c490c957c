#include "daemon/supervisor/cache/jit_cache.h"

#include <dirent.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <sys/file.h>

#include "daemon/common/sanitizer.h"
#include "daemon/supervisor/cache/disk.h"

enum { DEPTH_MAX = 16, ATTEMPTS = 3, OWN_DEPTH = 1 };
enum { FOLDER_FLAGS = O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC };

/* Keeps the root and the folders that are in use. Follows no link, as a worker may have made it. */
// NOLINTNEXTLINE(misc-no-recursion): the depth is bounded
static void entry_sweep(int parent, const char *name, unsigned depth) {
    int fd = openat(parent, name, FOLDER_FLAGS);
    if (fd < 0 && depth)
        unlinkat(parent, name, 0);
    bool goes =
        fd >= 0 && depth < DEPTH_MAX && (depth != OWN_DEPTH || flock(fd, LOCK_EX | LOCK_NB) == 0);
    DIR *folder = goes ? fdopendir(fd) : NULL;
    if (!folder) {
        fd_close(&fd);
        return;
    }
    for (struct dirent *item; (item = readdir(folder));)
        if (strcmp(item->d_name, ".") != 0 && strcmp(item->d_name, "..") != 0)
            entry_sweep(fd, item->d_name, depth + 1);
    if (depth)
        unlinkat(parent, name, AT_REMOVEDIR);
    closedir(folder);
}

void jit_root_sweep(const JitRoot *root) {
    entry_sweep(AT_FDCWD, root->path, 0);
}

static void sweep_run(uv_work_t *work) {
    jit_root_sweep(CONTAINER_OF(work, JitRoot, sweep));
}

static void sweep_start(JitRoot *root);

static void sweep_done(uv_work_t *work, int status) {
    (void)status;
    JitRoot *root = CONTAINER_OF(work, JitRoot, sweep);
    root->sweeping = false;
    if (root->sweep_again)
        sweep_start(root);
}

static void sweep_start(JitRoot *root) {
    root->sweep_again = root->sweeping;
    if (root->sweeping)
        return;
    /* libuv's threads start here, and must not take a signal that a restart is holding back. */
    sigset_t all;
    sigset_t old;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, &old);
    root->sweeping = uv_queue_work(root->loop, &root->sweep, sweep_run, sweep_done) == 0;
    pthread_sigmask(SIG_SETMASK, &old, NULL);
}

void jit_root_open(JitRoot *root, const Core *core) {
    const char *cache_dir = core->config.cache_dir;
    *root = (JitRoot){.loop = core->loop};
    if (cache_dir && strlen(cache_dir) <= PATH_MAX / 2)
        snprintf(root->path, sizeof root->path, "%s/jit", cache_dir);
    jit_root_sweep(root);
}

/* A sweep may take a new folder before it is locked. */
void jit_cache_open(JitCache *cache, JitRoot *root) {
    cache->root = root;
    for (unsigned attempt = 0; root->path[0] && attempt < ATTEMPTS; attempt++) {
        char path[PATH_MAX + 8];
        snprintf(path, sizeof path, "%s/XXXXXX", root->path);
        disk_make_folders(path);
        cache->lock = mkdtemp(path) ? open(path, FOLDER_FLAGS) : -1;
        if (cache->lock >= 0 && flock(cache->lock, LOCK_EX | LOCK_NB) == 0 &&
            access(path, F_OK) == 0 && (cache->path = strdup(path)))
            return;
        fd_close(&cache->lock);
    }
}

void jit_cache_close(JitCache *cache) {
    if (!cache->path)
        return;
    /* A child that has not reached its exec still shares the descriptor. */
    flock(cache->lock, LOCK_UN);
    fd_close(&cache->lock);
    free(cache->path);
    cache->path = NULL;
    sweep_start(cache->root);
}

#if THREAD_SANITIZED
/* It sees neither openat nor libuv's close, so it takes a reused descriptor for a shared one. */
__attribute__((visibility("default"))) const char *__tsan_default_suppressions(void) {
    return "race:entry_sweep\n";
}
#endif
