#include "daemon/common/paths.h"

#include <dlfcn.h>
#include <stdio.h>

static bool path_join(char path[PATH_MAX], const char *folder, const char *name) {
    return snprintf(path, PATH_MAX, "%s/%s", folder, name) < PATH_MAX;
}

bool paths_libexec(const char *name, char path[PATH_MAX], Error *error) {
    static const char *const places[] = {"", "../libexec/kiln/"};
    char folder[PATH_MAX];
    ssize_t size = readlink("/proc/self/exe", folder, sizeof folder);
    char *slash = size > 0 ? memrchr(folder, '/', (size_t)size) : NULL;
    if (!slash)
        return fail_errno(error, "find the running program");
    *slash = '\0';
    for (size_t i = 0; i < COUNT_OF(places); i++) {
        char candidate[PATH_MAX];
        if (snprintf(candidate, PATH_MAX, "%s/%s%s", folder, places[i], name) < PATH_MAX &&
            realpath(candidate, path))
            return true;
    }
    return fail(error, ERR_INTERNAL, "%s is missing from %s/../libexec/kiln", name, folder);
}

/* Finds the folder below `root` that holds `file`. */
static bool folder_find(const char *root, const char *const *folders, const char *file,
                        char found[PATH_MAX]) {
    for (; *folders; folders++) {
        char folder[PATH_MAX];
        char path[PATH_MAX];
        if (path_join(folder, root, *folders) && path_join(path, folder, file) &&
            access(path, R_OK) == 0 && realpath(folder, found))
            return true;
    }
    return false;
}

static bool toolkit_find(const char *root, Toolkit *toolkit) {
    static const char *const includes[] = {"include", "targets/x86_64-linux/include", NULL};
    static const char *const libs[] = {"lib64", "lib", "targets/x86_64-linux/lib",
                                       "lib/x86_64-linux-gnu", NULL};
    return *root && folder_find(root, includes, "cuda_fp16.h", toolkit->include) &&
           folder_find(root, libs, "libnvrtc.so.13", toolkit->lib);
}

bool paths_toolkit(Toolkit *toolkit, Error *error) {
    static const char *const variables[] = {"CUDA_HOME", "CUDA_PATH"};
    for (size_t i = 0; i < COUNT_OF(variables); i++) {
        const char *root = getenv(variables[i]);
        if (root && *root)
            return toolkit_find(root, toolkit) ||
                   fail(error, ERR_NO_DEVICE,
                        "%s, which cuda_home or $%s names, is no CUDA 13 toolkit: it lacks a "
                        "readable libnvrtc.so.13 or cuda_fp16.h",
                        root, variables[i]);
    }
    static const char *const unnamed[] = {KILN_DEFAULT_TOOLKIT, "/usr/local/cuda"};
    for (size_t i = 0; i < COUNT_OF(unnamed); i++)
        if (toolkit_find(unnamed[i], toolkit))
            return true;
    return fail(error, ERR_NO_DEVICE,
                "no CUDA 13 toolkit was found; run \"pip install 'kiln-gpu[cuda]'\", install one "
                "in /usr/local/cuda, or name one with cuda_home");
}

void *paths_open_library(const Toolkit *toolkit, const char *soname, Error *error) {
    char path[PATH_MAX];
    if (!path_join(path, toolkit->lib, soname)) {
        error_set(error, ERR_NO_DEVICE, "the toolkit's path is too long");
        return NULL;
    }
    void *library = dlopen(path, RTLD_NOW);
    if (!library)
        error_set(error, ERR_NO_DEVICE, "%s", dlerror());
    return library;
}
