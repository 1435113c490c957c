#include "daemon/compiler/source/nvrtc_files.h"

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>

#include "daemon/compiler/base/text.h"
#include "daemon/compiler/source/headers.h"

/* Each is exported under the C library's name. NVRTC's `stat` is that of glibc before 2.33. */
#define EXPORTED_AS(name) __asm__(name) __attribute__((visibility("default")))
FILE *nvrtc_fopen(const char *path, const char *mode) EXPORTED_AS("fopen");
int nvrtc_stat(int version, const char *path, struct stat *status) EXPORTED_AS("__xstat");

static const Files *shown;

void nvrtc_files_show(const Files *files) {
    shown = files;
}

static bool file_find(const char *path, OverlayFile *file) {
    const OverlayFile *given = overlay_find(&shown->given, path);
    Str name = str_from(path);
    if (given) {
        *file = *given;
        return true;
    }
    if (!text_take(&name, OVERLAY_OWN "/"))
        return false;
    for (unsigned i = 0; builtin_headers[i].name; i++)
        if (str_is(name, builtin_headers[i].name)) {
            *file = (OverlayFile){path, builtin_headers[i].text, INT_MAX - i};
            return true;
        }
    return false;
}

static bool is_on_disk(const char *path) {
    Str rest = str_from(path);
    return !shown || (text_take(&rest, process_toolkit()->include) && text_begins(rest, "/"));
}

FILE *nvrtc_fopen(const char *path, const char *mode) {
    if (is_on_disk(path))
        return ((__typeof__(fopen) *)dlsym(RTLD_NEXT, "fopen"))(path, mode);
    OverlayFile file;
    if (!file_find(path, &file)) {
        files_miss(shown, path);
        errno = ENOENT;
        return NULL;
    }
    CLEANUP(fd_close) int fd = overlay_open(&file);
    FILE *stream = fd < 0 ? NULL : fdopen(fd, mode);
    if (stream)
        fd_take(&fd);
    return stream;
}

int nvrtc_stat(int version, const char *path, struct stat *status) {
    (void)version;
    if (is_on_disk(path))
        return fstatat(AT_FDCWD, path, status, 0);
    OverlayFile file;
    if (!file_find(path, &file)) {
        errno = ENOENT;
        return -1;
    }
    overlay_stat(&file, status);
    return 0;
}
